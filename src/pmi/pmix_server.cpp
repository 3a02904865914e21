// Starts a node's PMIx server and describes the job to it.

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <deque>

#include "os/parse.hpp"
#include "pmi/pmix_upcalls.hpp"
#include "pmi/servers.hpp"

namespace weft::pmi {
namespace {

constexpr const char* environment_attribute = "weft.pmix-environment";

template <typename Part>
std::string joined(const std::vector<Part>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

/// What a client may ask about one rank. It points into itself, so it stays where it was made.
class RankDescription {
 public:
  RankDescription(const Session& session, int rank, uint16_t local_rank, const std::string& host)
      : attributes_{make_attribute(PMIX_RANK, {PMIX_PROC_RANK, {.rank = static_cast<pmix_rank_t>(rank)}}),
                    make_attribute(PMIX_LOCAL_RANK, {PMIX_UINT16, {.uint16 = local_rank}}),
                    make_attribute(PMIX_NODE_RANK, {PMIX_UINT16, {.uint16 = local_rank}}),
                    make_count(PMIX_APPNUM, session.application_of(rank)),
                    make_count(PMIX_NODEID, session.nodes().node_of(rank)),
                    make_text(PMIX_HOSTNAME, host.c_str())} {}
  RankDescription(const RankDescription&) = delete;

  pmix_info_t attribute() { return make_attribute(PMIX_PROC_DATA, {PMIX_DATA_ARRAY, {.darray = &array_}}); }

 private:
  std::array<pmix_info_t, 6> attributes_;
  pmix_data_array_t array_{PMIX_INFO, attributes_.size(), attributes_.data()};
};

void register_job(const Pmix& pmix, const Session& session) {
  std::vector<std::string> ranks_by_node(static_cast<size_t>(session.nodes().node_count()));
  for (size_t node = 0; node < ranks_by_node.size(); ++node) {
    ranks_by_node[node] = joined(session.nodes().ranks_on(static_cast<int>(node)), ",");
  }
  const auto hosts = session.node_names();
  char* node_map = nullptr;
  char* process_map = nullptr;
  pmix.check(pmix.generate_regex(joined(hosts, ",").c_str(), &node_map), "describe the nodes");
  pmix.check(pmix.generate_ppn(joined(ranks_by_node, ";").c_str(), &process_map), "describe the ranks");

  const auto& place = session.place();
  const auto peers = joined(session.local_ranks(), ",");
  const auto local_size = static_cast<int>(session.local_ranks().size());
  std::vector attributes = {
      make_text(PMIX_JOBID, session.name().c_str()),
      make_count(PMIX_JOB_SIZE, place.size),
      make_count(PMIX_UNIV_SIZE, place.universe_size),
      make_count(PMIX_MAX_PROCS, place.universe_size),
      make_count(PMIX_LOCAL_SIZE, local_size),
      make_text(PMIX_LOCAL_PEERS, peers.c_str()),
      make_text(PMIX_NODE_MAP, node_map),
      make_text(PMIX_PROC_MAP, process_map),
  };
  std::deque<RankDescription> ranks;
  for (size_t node = 0; node < hosts.size(); ++node) {
    uint16_t local_rank = 0;
    for (const int rank : session.nodes().ranks_on(static_cast<int>(node))) {
      attributes.push_back(ranks.emplace_back(session, rank, local_rank++, hosts[node]).attribute());
    }
  }
  const auto job = make_process(session.name(), PMIX_RANK_WILDCARD);
  pmix.check(pmix.register_nspace(job.nspace, local_size, attributes.data(), attributes.size(), nullptr, nullptr),
             "describe the job");
  std::free(node_map);
  std::free(process_map);

  for (const int rank : session.local_ranks()) {
    const auto client = make_process(session.name(), static_cast<pmix_rank_t>(rank));
    pmix.check(pmix.register_client(&client, geteuid(), getegid(), nullptr, nullptr, nullptr), "admit a rank");
  }
}

/// Returns the clients' environment, a variable a line.
std::string start_server(Session& session, bool asks_nodes) {
  const auto& pmix = Pmix::library();
  // A later libpmix copies its own, longer table from here, and must find the upcalls that it has added to be null.
  std::array<pmix_server_module_t, 4> upcalls{pmix_upcalls(session, asks_nodes)};
  const auto host = session.node_names().at(static_cast<size_t>(session.node()));
  std::array settings = {make_text(PMIX_HOSTNAME, host.c_str())};
  pmix.check(pmix.server_init(upcalls.data(), settings.data(), settings.size()), "start a PMIx server");
  register_job(pmix, session);

  char** variables = nullptr;
  const auto client = make_process(session.name(), static_cast<pmix_rank_t>(session.place().rank));
  pmix.check(pmix.setup_fork(&client, &variables), "prepare the program's environment");
  std::string lines;
  for (char** variable = variables; *variable != nullptr; ++variable) {
    lines.append(*variable).append("\n");
    std::free(*variable);
  }
  std::free(variables);
  return lines;
}

}  // namespace

// The loader answers a later request for libpmix.so.2 with the one that it has.
void prefer_pmix_library(const std::filesystem::path& library) { dlopen(library.c_str(), RTLD_LAZY | RTLD_GLOBAL); }

bool can_serve_pmix() {
  try {
    Pmix::library();
    return true;
  } catch (const Error&) {
    return false;
  }
}

Environment serve_pmix(Session& session, bool asks_nodes) {
  if (session.leads_node()) {
    // The other stores keep data in files, which a container may not see and which differ between versions.
    setenv("PMIX_MCA_gds", "hash", 1);
    session.put_node_attribute(environment_attribute, start_server(session, asks_nodes));
  }
  const auto lines = session.node_attribute(environment_attribute, true);
  if (!lines) {
    throw Error("the first rank of this node ended before it had started the PMIx server");
  }
  Environment environment;
  for (std::string_view rest = *lines; !rest.empty();) {
    environment.emplace_back(os::take_until(rest, '\n'));
  }
  environment.insert(environment.end(), {"PMIX_RANK=" + std::to_string(session.place().rank), "PMIX_MCA_gds=hash"});
  return environment;
}

}  // namespace weft::pmi
