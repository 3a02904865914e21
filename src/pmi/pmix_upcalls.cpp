#include "pmi/pmix_upcalls.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <span>

#include "os/parse.hpp"
#include "pmi/direct_modex.hpp"
#include "pmi/pmix_groups.hpp"

namespace weft::pmi {
namespace {

// Upcalls carry no pointer to their host. They run on libpmix's one thread, which must never wait for other nodes.
struct Host {
  Session& session;
  /// Whether a get goes to the node that has the data. From the first fence on, that data is here.
  std::atomic<bool> asks_nodes;
  PmixGroups groups{session};
  std::mutex mutex;
  /// What the ranks of this node have committed, and those of other nodes, in libpmix's own packing.
  std::map<pmix_rank_t, std::string> local_data;
  std::map<pmix_rank_t, std::string> remote_data;
};
Host* host = nullptr;

void deliver(pmix_modex_cbfunc_t done, void* context, std::string bytes) {
  auto* const owned = new std::string(std::move(bytes));
  done(
      PMIX_SUCCESS, owned->data(), owned->size(), context, [](void* data) { delete static_cast<std::string*>(data); },
      owned);
}

pmix_status_t connected(const pmix_proc_t* process, void* /*object*/, pmix_op_cbfunc_t /*done*/, void* /*context*/) {
  host->session.note_init(static_cast<int>(process->rank));
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t finalized(const pmix_proc_t* process, void* /*object*/, pmix_op_cbfunc_t /*done*/, void* /*context*/) {
  host->session.note_finalize(static_cast<int>(process->rank));
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t aborted(const pmix_proc_t* process, void* /*object*/, int status, const char* reason,
                      pmix_proc_t* /*targets*/, size_t /*count*/, pmix_op_cbfunc_t /*done*/, void* /*context*/) {
  host->session.abort_for(static_cast<int>(process->rank), status,
                          reason != nullptr ? reason : "the program called abort");
}

// Open MPI 5 prints its error messages this way.
void print_log(const pmix_proc_t* /*process*/, const pmix_info_t* entries, size_t count,
               const pmix_info_t* /*directives*/, size_t /*directive_count*/, pmix_op_cbfunc_t done, void* context) {
  pmix_status_t status = PMIX_ERR_NOT_SUPPORTED;
  for (const auto& entry : std::span(entries, count)) {
    const std::string_view channel = entry.key;
    if ((channel == PMIX_LOG_STDERR || channel == PMIX_LOG_STDOUT) && entry.value.type == PMIX_STRING &&
        entry.value.data.string != nullptr) {
      auto* const stream = channel == PMIX_LOG_STDERR ? stderr : stdout;
      std::fputs(entry.value.data.string, stream);
      std::fflush(stream);
      status = PMIX_SUCCESS;
    }
  }
  // libpmix holds a lock during this call that `done` takes.
  if (done != nullptr) {
    host->session.start_thread([=] { done(status, context); });
  }
}

/// The data of this node's ranks, as lines of "rank hex".
std::string pack_local_data() {
  const auto& pmix = Pmix::library();
  const auto keep = [](pmix_status_t status, char* data, size_t size, void* rank) {
    const std::lock_guard lock(host->mutex);
    if (status == PMIX_SUCCESS) {
      host->local_data[static_cast<pmix_rank_t>(reinterpret_cast<uintptr_t>(rank))].assign(data, size);
    }
  };
  for (const int rank : host->session.local_ranks()) {
    const auto process = make_process(host->session.name(), static_cast<pmix_rank_t>(rank));
    pmix.dmodex_request(&process, keep, reinterpret_cast<void*>(static_cast<uintptr_t>(rank)));
  }
  // libpmix answers in order, but not for a rank that has committed nothing. It always answers for the job as a whole.
  std::promise<void> answered;
  const auto job = make_process(host->session.name(), PMIX_RANK_WILDCARD);
  const auto wake = [](pmix_status_t, char*, size_t, void* promise) {
    std::promise<void>(std::move(*static_cast<std::promise<void>*>(promise))).set_value();
  };
  const auto answer = answered.get_future();
  pmix.check(pmix.dmodex_request(&job, wake, &answered), "read the ranks' data");
  answer.wait();

  const std::lock_guard lock(host->mutex);
  std::string packed;
  for (const auto& [rank, data] : host->local_data) {
    packed += std::to_string(rank) + " " + to_hex(data) + "\n";
  }
  return packed;
}

// After a fence that collects nothing, a client may still ask for any rank's data, and the other nodes need not have
// a DirectModex. So such a fence brings the data along, and it is kept here for fetch().
void fence_and_keep_data() {
  for (const auto& packed : host->session.gather_nodes(pack_local_data())) {
    const std::lock_guard lock(host->mutex);
    for (std::string_view rest = packed; !rest.empty();) {
      const auto rank = static_cast<pmix_rank_t>(os::to_number(os::take_until(rest, ' ')).value_or(0));
      host->remote_data[rank] = from_hex(os::take_until(rest, '\n'));
    }
  }
}

std::string fence_and_collect(const std::string& local) {
  std::string collected;
  for (const auto& part : host->session.gather_nodes(local)) {
    collected += part;
  }
  return collected;
}

pmix_status_t fence(const pmix_proc_t* processes, size_t count, const pmix_info_t* directives, size_t directive_count,
                    char* data, size_t size, pmix_modex_cbfunc_t done, void* context) {
  auto& session = host->session;
  const auto reach = reach_of(session, {processes, count});
  std::string local(data, size);
  std::free(data);  // It is the host's from this call on.
  if (reach == Reach::some_ranks) {
    session.refuse("a PMIx fence among some of the ranks of several nodes");
    return PMIX_ERR_NOT_SUPPORTED;
  }
  if (reach == Reach::this_node) {
    deliver(done, context, std::move(local));
    return PMIX_SUCCESS;
  }
  const bool collect = std::any_of(directives, directives + directive_count, [](const pmix_info_t& directive) {
    return std::string_view(directive.key) == PMIX_COLLECT_DATA &&
           (directive.value.type == PMIX_UNDEF || directive.value.data.flag);
  });
  session.start_thread([=] {
    if (!collect) {
      fence_and_keep_data();
    }
    std::string collected = collect ? fence_and_collect(local) : "";
    host->asks_nodes = false;
    deliver(done, context, std::move(collected));
  });
  return PMIX_SUCCESS;
}

pmix_status_t fetch(const pmix_proc_t* process, const pmix_info_t* /*directives*/, size_t /*count*/,
                    pmix_modex_cbfunc_t done, void* context) {
  auto& session = host->session;
  if (process->nspace != session.name() || process->rank >= static_cast<pmix_rank_t>(session.place().size)) {
    return PMIX_ERR_NOT_FOUND;
  }
  if (const auto rank = static_cast<int>(process->rank); host->asks_nodes && !session.contact_for(rank).empty()) {
    session.start_thread([=] { deliver(done, context, DirectModex::fetch(host->session.contact_for(rank), rank)); });
    return PMIX_SUCCESS;
  }
  const std::lock_guard lock(host->mutex);
  const auto found = host->remote_data.find(process->rank);
  if (found == host->remote_data.end()) {
    return PMIX_ERR_NOT_FOUND;
  }
  deliver(done, context, found->second);
  return PMIX_SUCCESS;
}

pmix_status_t change_group(pmix_group_operation_t operation, char* name, const pmix_proc_t* members, size_t count,
                           const pmix_info_t* directives, size_t directive_count, pmix_info_cbfunc_t done,
                           void* context) {
  return host->groups.change(operation, name, {members, count}, {directives, directive_count}, done, context);
}

constexpr std::string_view connecting = "connecting to another job (MPI_Comm_connect, MPI_Comm_accept)";

pmix_status_t refuse_name_service() {
  host->session.refuse(Session::name_service);
  return PMIX_ERR_NOT_SUPPORTED;
}

// Open MPI begins a connection by publishing a key with one of these endings.
pmix_status_t publish(const pmix_proc_t* /*process*/, const pmix_info_t* entries, size_t count,
                      pmix_op_cbfunc_t /*done*/, void* /*context*/) {
  const bool connects = std::any_of(entries, entries + count, [](const pmix_info_t& entry) {
    return std::string_view(entry.key).ends_with(":connect") || std::string_view(entry.key).ends_with(":accept");
  });
  if (connects) {
    host->session.refuse_and_end(connecting);
  }
  return refuse_name_service();
}

}  // namespace

pmix_server_module_t pmix_upcalls(Session& session, bool asks_nodes) {
  host = new Host{session, asks_nodes};
  pmix_server_module_t upcalls{.client_connected = connected,
                               .client_finalized = finalized,
                               .abort = aborted,
                               .fence_nb = fence,
                               .direct_modex = fetch,
                               .log = print_log};
  upcalls.group = change_group;
  upcalls.publish = publish;
  upcalls.lookup = [](auto...) { return refuse_name_service(); };
  upcalls.spawn = [](auto...) -> pmix_status_t { host->session.refuse_and_end(Session::spawning); };
  upcalls.connect = [](auto...) -> pmix_status_t { host->session.refuse_and_end(connecting); };
  // libpmix removes a client's temporary files by itself, but only for a host that has this upcall.
  upcalls.job_control = [](auto...) { return PMIX_ERR_NOT_SUPPORTED; };
  return upcalls;
}

}  // namespace weft::pmi
