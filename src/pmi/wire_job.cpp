// A job joined over the wire protocols: PMI-1, which every known server speaks, or else PMI-2.

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "os/environment.hpp"
#include "os/parse.hpp"
#include "pmi/connection.hpp"
#include "pmi/job.hpp"

namespace weft::pmi {
namespace {

// Servers bound the whole PMI-1 line by the same 1024 bytes as a value, so leave room for the name and the key.
constexpr size_t chunk_bytes = 320;

os::Descriptor launcher_socket() {
  if (const auto fd = os::number_from_environment("PMI_FD")) {
    fcntl(*fd, F_SETFD, FD_CLOEXEC);
    return os::Descriptor(*fd);
  }
  const auto address = os::from_environment("PMI_PORT");
  auto socket = dial(address);
  if (!socket) {
    throw Error("cannot reach the launcher at PMI_PORT=" + address);
  }
  return socket;
}

// Hydra 4 leaves rc out of some good replies.
bool succeeded(const Message& reply) { return reply.find("rc").value_or("0") == "0"; }

class WireJob final : public Job {
 public:
  WireJob() {
    place_.rank = os::number_from_environment("PMI_RANK").value_or(-1);
    place_.size = os::number_from_environment("PMI_SIZE").value_or(-1);
    if (!os::number_from_environment("PMI_FD")) {
      introduce_by_id();
    }
    const auto reply = std::getenv(joined_variable) != nullptr
                           ? Message{"response_to_init"}
                           : server_.ask({"init", {{"pmi_version", "1"}, {"pmi_subversion", "1"}}});
    unsetenv(joined_variable);
    if (succeeded(reply) && reply.find("pmi_version").value_or("1") == "1") {
      start_pmi1();
    } else {
      start_pmi2();
    }
    if (rank() < 0 || rank() >= size()) {
      throw Error("the launcher gave no valid rank and size in PMI_RANK and PMI_SIZE");
    }
    // Either is -1 where the launcher has no opinion.
    place_.application = std::max(place_.application, 0);
    place_.universe_size = std::max(place_.universe_size, size());
  }

  // Bytes travel as numbered chunks of hex, the last of which is the first that is not full.
  std::vector<std::string> allgather(std::string_view bytes) override {
    ++round_;
    for (size_t chunk = 0; chunk * chunk_bytes <= bytes.size(); ++chunk) {
      put(key(rank(), chunk), std::string("x").append(to_hex(bytes.substr(chunk * chunk_bytes, chunk_bytes))));
    }
    demand({is_pmi1() ? "barrier_in" : "kvs-fence"});
    std::vector<std::string> all(static_cast<size_t>(size()));
    for (int owner = 0; owner < size(); ++owner) {
      auto& gathered = all[static_cast<size_t>(owner)];
      for (size_t chunk = 0; gathered.size() == chunk * chunk_bytes; ++chunk) {
        gathered += get(owner, chunk);
      }
    }
    return all;
  }

  void send_abort(int status, const std::string& reason) override {
    if (is_pmi1()) {
      server_.send({"abort", {{"exitcode", std::to_string(status)}}});
    } else {
      server_.send({"abort", {{"isworld", "TRUE"}, {"exitcode", std::to_string(status)}, {"msg", reason}}});
    }
  }

  void finalize() override { server_.ask({"finalize"}); }

  Connection* pmi1_server() override { return is_pmi1() ? &server_ : nullptr; }

 private:
  bool is_pmi1() const { return server_.wire() == Wire::pmi1; }

  Message demand(const Message& request) {
    auto reply = server_.ask(request);
    if (!succeeded(reply)) {
      throw Error("the launcher refused the PMI request \"" + request.command +
                  "\": " + std::string(reply.find(is_pmi1() ? "msg" : "errmsg").value_or("no reason given")));
    }
    return reply;
  }

  void introduce_by_id() {
    demand({"initack", {{"pmiid", std::to_string(os::number_from_environment("PMI_ID").value_or(0))}}});
    place_.size = server_.next_reply().number("size");
    place_.rank = server_.next_reply().number("rank");
    server_.next_reply();  // The debug level.
  }

  void start_pmi1() {
    place_.id = demand({"get_my_kvsname"}).text("kvsname");
    place_.application = demand({"get_appnum"}).number("appnum");
    place_.universe_size = demand({"get_universe_size"}).number("size");
  }

  void start_pmi2() {
    demand({"init", {{"pmi_version", "2"}, {"pmi_subversion", "0"}}});
    server_.switch_to(Wire::pmi2);
    const auto reply = demand({"fullinit", {{"pmirank", std::to_string(rank())}, {"threaded", "FALSE"}}});
    place_.rank = reply.number("rank");
    place_.size = reply.number("size");
    place_.application = reply.number("appnum");
    place_.id = demand({"job-getid"}).text("jobid");
  }

  std::string key(int owner, size_t chunk) const {
    return fmt::format("weft{}-{}-{}-{}", depth_, round_, owner, chunk);
  }

  void put(const std::string& key, const std::string& value) {
    demand(is_pmi1() ? Message{"put", {{"kvsname", place_.id}, {"key", key}, {"value", value}}}
                     : Message{"kvs-put", {{"key", key}, {"value", value}}});
  }

  std::string get(int owner, size_t chunk) {
    const auto name = key(owner, chunk);
    const auto reply = server_.ask(
        is_pmi1() ? Message{"get", {{"kvsname", place_.id}, {"key", name}}}
                  : Message{"kvs-get", {{"jobid", place_.id}, {"srcid", std::to_string(owner)}, {"key", name}}});
    auto value = reply.find("value").value_or("");
    if (!succeeded(reply) || !value.starts_with('x')) {
      missing_contribution(owner);
    }
    // Hydra 5 puts another field after the value.
    return from_hex(os::take_until(value, ' ').substr(1));
  }

  Connection server_{launcher_socket(), Wire::pmi1};
  const std::string depth_ = os::from_environment(depth_variable);
  unsigned round_ = 0;
};

}  // namespace

std::unique_ptr<Job> join_by_wire() { return std::make_unique<WireJob>(); }

}  // namespace weft::pmi
