// Answers a program's PMI-1 and PMI-2 requests from a session.

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "os/environment.hpp"
#include "os/parse.hpp"
#include "pmi/connection.hpp"
#include "pmi/servers.hpp"

namespace weft::pmi {
namespace {

using Fields = decltype(Message::fields);

/// In Slurm's form: "(n1,(eth0,IP_V4,10.0.0.1),(eth0,IP_V6,fe80::1%eth0))".
std::string describe_interfaces() {
  std::string text = "(" + host_name();
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const auto* each = first; each != nullptr; each = each->ifa_next) {
    std::array<char, NI_MAXHOST> address{};
    if (each->ifa_addr != nullptr && (each->ifa_flags & IFF_LOOPBACK) == 0 &&
        getnameinfo(each->ifa_addr, sizeof(sockaddr_in6), address.data(), address.size(), nullptr, 0, NI_NUMERICHOST) ==
            0) {
      const auto entry =
          fmt::format(",({},IP_V{},{})", each->ifa_name, each->ifa_addr->sa_family == AF_INET ? 4 : 6, address.data());
      text += text.size() + entry.size() + 1 < max_value_bytes ? entry : "";
    }
  }
  return text + ")";
}

class WireServer {
 public:
  WireServer(Session& session, os::Descriptor socket, Relay relay)
      : session_(session), client_(std::move(socket), Wire::pmi1), relay_(std::move(relay)) {}

  void serve() {
    while (const auto request = next_request()) {
      if (request->command == "abort") {
        // PMI-2 has no exit code.
        session_.abort_for(session_.place().rank,
                           os::to_number(request->find("exitcode").value_or("")).value_or(EXIT_FAILURE),
                           std::string(request->find("msg").value_or("the program called abort")));
      }
      if (client_.wire() == Wire::pmi1) {
        answer_pmi1(*request);
      } else {
        answer_pmi2(*request);
      }
    }
  }

 private:
  // The launcher keeps keys for the whole job, so a script's later programs would find those of its first.
  std::optional<Message> next_request() {
    auto request = client_.receive();
    if (request && request->command == "init" && std::exchange(is_first_program_, false) &&
        request->number("pmi_version") == 1) {
      session_.lend_launcher([&](Connection& server) {
        // Hydra answers a second init, and its answer tells which extensions it has. Slurm would not.
        if (relay_.launcher == Launcher::Kind::hydra) {
          session_.note_init(place().rank);
          server.send(*request);
        } else {
          greet(*request);
        }
        request = relay_.run(client_, server, [](const Message& next) {
          return os::is_one_of(next.command, {"init", "abort", "finalize"});
        });
      });
    }
    return request;
  }

  void reply(const std::string& command, Fields fields = {}) {
    fields.insert(fields.begin(), {"rc", "0"});
    client_.send({command, std::move(fields)});
  }

  void greet(const Message& request) {
    const bool second = request.number("pmi_version") >= 2;
    session_.note_init(place().rank);
    // Offering 1.1 keeps MPICH 5 from asking for barriers among some of the ranks.
    reply("response_to_init", {{"pmi_version", second ? "2" : "1"}, {"pmi_subversion", second ? "0" : "1"}});
    client_.switch_to(second ? Wire::pmi2 : Wire::pmi1);
  }

  void answer_pmi1(const Message& request) {
    const auto& command = request.command;
    if (command == "init") {
      greet(request);
    } else if (command == "get_maxes") {
      reply("maxes", {{"kvsname_max", std::to_string(max_name_bytes)},
                      {"keylen_max", std::to_string(max_key_bytes)},
                      {"vallen_max", std::to_string(max_value_bytes)}});
    } else if (command == "get_appnum") {
      reply("appnum", {{"appnum", std::to_string(place().application)}});
    } else if (command == "get_universe_size") {
      reply("universe_size", {{"size", std::to_string(place().universe_size)}});
    } else if (command == "get_my_kvsname") {
      reply("my_kvsname", {{"kvsname", session_.name()}});
    } else if (command == "put") {
      session_.put(request.text("key"), request.text("value"));
      reply("put_result", {{"msg", "success"}});
    } else if (command == "get") {
      answer_get(request.text("key"));
    } else if (command == "barrier_in") {
      session_.barrier();
      reply("barrier_out");
    } else if (command == "finalize") {
      session_.note_finalize(place().rank);
      reply("finalize_ack");
    } else {
      refuse_pmi1(request);
    }
  }

  void answer_get(const std::string& key) {
    const auto value = key == mapping_key ? session_.nodes().process_mapping() : session_.get(key);
    if (value) {
      reply("get_result", {{"msg", "success"}, {"value", *value}});
    } else {
      client_.send({"get_result", {{"rc", "-1"}, {"msg", "key_not_found"}, {"value", "unknown"}}});
    }
  }

  void refuse_pmi1(const Message& request) {
    refuse(request.command);
    // The replies to publish_name and its like are publish_result and so on.
    std::string_view command = request.command;
    client_.send({std::string(os::take_until(command, '_')) + "_result", {{"rc", "-1"}, {"msg", "not_bridged"}}});
  }

  void refuse(const std::string& command) const {
    if (command == "spawn") {
      session_.refuse_and_end(Session::spawning);
    } else if (command.starts_with("name-") || command.ends_with("_name")) {
      session_.refuse(Session::name_service);
    } else {
      session_.refuse("the PMI request \"" + command + "\"");
    }
  }

  void answer_pmi2(const Message& request) {
    Message response{request.command + "-response"};
    if (const auto thread = request.find("thrid")) {
      response.fields.emplace_back("thrid", *thread);
    }
    const auto fields = perform_pmi2(request);
    const auto outcome = fields.value_or(Fields{{"errmsg", "not bridged"}});
    response.fields.emplace_back("rc", fields ? "0" : "-1");
    response.fields.insert(response.fields.end(), outcome.begin(), outcome.end());
    client_.send(response);
    if (request.command == "finalize") {
      // The next program of a script starts afresh.
      client_.switch_to(Wire::pmi1);
    }
  }

  std::optional<Fields> perform_pmi2(const Message& request) {
    const auto& command = request.command;
    if (command == "fullinit") {
      return Fields{{"pmi-version", "2"},
                    {"pmi-subversion", "0"},
                    {"rank", std::to_string(place().rank)},
                    {"size", std::to_string(place().size)},
                    {"appnum", std::to_string(place().application)},
                    {"debugged", "FALSE"},
                    {"pmiverbose", "FALSE"}};
    }
    if (command == "job-getid") {
      return Fields{{"jobid", session_.name()}};
    }
    if (command == "kvs-get") {
      return found(session_.get(request.text("key")));
    }
    if (command == "info-getjobattr") {
      return found(job_attribute(request.text("key")));
    }
    if (command == "info-getnodeattr") {
      return found(session_.node_attribute(request.text("key"), request.find("wait") == "TRUE"));
    }
    if (command == "ring") {
      return join_ring(request);
    }
    if (command == "kvs-put") {
      session_.put(request.text("key"), request.text("value"));
    } else if (command == "info-putnodeattr") {
      session_.put_node_attribute(request.text("key"), request.text("value"));
    } else if (command == "kvs-fence") {
      session_.barrier();
    } else if (command == "finalize") {
      session_.note_finalize(place().rank);
    } else {
      refuse(command);
      return std::nullopt;
    }
    return Fields{};
  }

  // Slurm's PMIX_Ring gives each rank the values of its two neighbours.
  Fields join_ring(const Message& request) {
    const auto values = session_.exchange(request.text("ring-left"));
    const auto rank = static_cast<size_t>(place().rank);
    return {{"ring-count", std::to_string(rank)},
            {"ring-left", values.at((rank + values.size() - 1) % values.size())},
            {"ring-right", values.at((rank + 1) % values.size())}};
  }

  std::optional<std::string> job_attribute(const std::string& key) const {
    if (key == "universeSize") {
      return std::to_string(place().universe_size);
    }
    if (key.starts_with("PMI_netinfo_of_task")) {
      return describe_interfaces();
    }
    return key == mapping_key ? session_.nodes().process_mapping() : std::nullopt;
  }

  static Fields found(const std::optional<std::string>& value) {
    return value ? Fields{{"found", "TRUE"}, {"value", *value}} : Fields{{"found", "FALSE"}};
  }

  const Job::Place& place() const { return session_.place(); }

  static constexpr std::string_view mapping_key = "PMI_process_mapping";
  Session& session_;
  Connection client_;
  const Relay relay_;
  bool is_first_program_ = true;
};

}  // namespace

WireSockets WireSockets::make() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot make a socket for PMI: " + std::generic_category().message(errno));
  }
  return {os::Descriptor(ends[0]), os::Descriptor(ends[1])};
}

Environment WireSockets::environment(int rank, int size) const {
  const int depth = os::number_from_environment(depth_variable).value_or(0) + 1;
  return {"PMI_FD=" + std::to_string(program.get()), "PMI_RANK=" + std::to_string(rank),
          "PMI_SIZE=" + std::to_string(size), std::string(depth_variable) + "=" + std::to_string(depth)};
}

void serve_wire(Session& session, os::Descriptor socket, const Relay& relay) {
  session.start_thread([server = std::make_shared<WireServer>(session, std::move(socket), relay)] { server->serve(); });
}

}  // namespace weft::pmi
