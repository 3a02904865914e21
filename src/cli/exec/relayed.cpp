#include "cli/exec/relayed.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <thread>

#include "cli/message.hpp"
#include "os/environment.hpp"
#include "pmi/mixed_job.hpp"
#include "pmi/servers.hpp"

namespace weft::cli::exec {

RelayedEnding run_relayed(Supervisor& supervisor, const std::vector<std::string>& command, const pmi::Relay& relay,
                          bool may_meet_bridge) {
  pmi::Connection server(os::Descriptor(os::number_from_environment("PMI_FD").value_or(-1)), pmi::Wire::pmi1);
  fcntl(server.socket(), F_SETFD, FD_CLOEXEC);
  auto sockets = pmi::WireSockets::make();
  supervisor.start(command, false, [&] {
    fcntl(sockets.program.get(), F_SETFD, 0);
    setenv("PMI_FD", std::to_string(sockets.program.get()).c_str(), 1);
  });
  sockets.program.close();
  pmi::Connection program(std::move(sockets.server), pmi::Wire::pmi1);
  using Phase = pmi::Session::Phase;
  auto phase = Phase::unstarted;
  const auto keeps = [&](const pmi::Message& request) {
    phase = request.command == "finalize" ? Phase::finalized : Phase::running;
    return may_meet_bridge && request.command == "barrier_in" && request.fields.empty();
  };
  std::thread relaying([&] {
    try {
      while (const auto barrier = relay.run(program, server, keeps)) {
        may_meet_bridge = false;
        leave_mark(server, pmi::RankKind::direct);
        const pmi::Message reply = server.ask(*barrier);
        program.send(finds_mark(server, pmi::RankKind::bridged) ? server.ask(*barrier) : reply);
      }
    } catch (const std::exception& error) {
      say(error.what());
    }
    shutdown(program.socket(), SHUT_RDWR);
  });
  const auto ending = supervisor.wait();
  // The program's last request may be an abort, which has to reach the launcher.
  shutdown(program.socket(), SHUT_RD);
  relaying.join();
  if (relay.launcher == pmi::Launcher::Kind::hydra && phase == Phase::running && ending.signal == 0 &&
      ending.status != 0) {
    try {
      server.send_text(pmi::format_message(program.wire(), {"abort", {{"exitcode", std::to_string(ending.status)}}}));
    } catch (const pmi::Error&) {
      // The program's own abort has ended the launcher.
    }
  }
  return {ending, phase};
}

}  // namespace weft::cli::exec
