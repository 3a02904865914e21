#include "cli/exec/relayed.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <thread>

#include "cli/message.hpp"
#include "os/environment.hpp"
#include "os/socket.hpp"
#include "pmi/servers.hpp"
#include "runtime/alerts.hpp"

namespace weft::cli::exec {

RelayedEnding run_relayed(Supervisor& supervisor, const std::vector<std::string>& command, const pmi::Relay& relay,
                          bool has_joined) {
  pmi::Connection server(os::Descriptor(os::number_from_environment("PMI_FD").value_or(-1)), pmi::Wire::pmi1);
  fcntl(server.socket(), F_SETFD, FD_CLOEXEC);
  auto sockets = pmi::WireSockets::make();
  const std::string listener_name = "weft-relay-" + pmi::bridge_mark(sockets.server.get());
  const os::Socket failures = os::Socket::listen_local(listener_name);
  supervisor.start(command, false, [&] {
    setenv(runtime::failure_listener_variable, listener_name.c_str(), 1);
    fcntl(sockets.program.get(), F_SETFD, 0);
    setenv("PMI_FD", std::to_string(sockets.program.get()).c_str(), 1);
  });
  sockets.program.close();
  pmi::Connection program(std::move(sockets.server), pmi::Wire::pmi1);
  using Phase = pmi::Session::Phase;
  auto phase = Phase::unstarted;
  const auto note_phase = [&](const pmi::Message& request) {
    phase = request.command == "finalize" ? Phase::finalized : Phase::running;
    return false;
  };
  std::thread relaying([&] {
    try {
      relay.run(program, server, note_phase);
    } catch (const std::exception& error) {
      say(error.what());
    }
    shutdown(program.socket(), SHUT_RDWR);
  });
  const auto ending = supervisor.wait();
  // The program's last request may be an abort, which has to reach the launcher.
  shutdown(program.socket(), SHUT_RD);
  relaying.join();
  if (has_joined && phase == Phase::unstarted) {
    server.send({"finalize"});
    server.receive();
  } else if (relay.launcher == pmi::Launcher::Kind::hydra && phase == Phase::running && ending.signal == 0 &&
             ending.status != 0 && failures.accept()) {
    server.send_text(pmi::format_message(program.wire(), {"abort", {{"exitcode", std::to_string(ending.status)}}}));
  }
  return {ending, phase};
}

}  // namespace weft::cli::exec
