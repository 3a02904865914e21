#include "cli/exec/spawn.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <thread>

#include "cli/components.hpp"
#include "cli/exec/spawn_hook.hpp"
#include "cli/exec/supervisor.hpp"
#include "cli/imports.hpp"
#include "cli/installation.hpp"
#include "cli/message.hpp"
#include "os/environment.hpp"
#include "pmi/servers.hpp"

namespace weft::cli::exec {

bool may_spawn(const Program& program) {
  if (program.runtime == Program::Runtime::unknown) {
    return true;
  }
  const MpiImports imports(program);
  return imports.has("comm_spawn") || imports.has("comm_spawn_multiple");
}

std::vector<std::string> spawn_prefix(const Selection& selection) {
  std::vector<std::string> words = {own_executable(), "exec"};
  if (selection.all_traffic) {
    words.emplace_back("--all-traffic");
  }
  if (selection.explain) {
    words.emplace_back("--explain");
  }
  if (!selection.alias.empty()) {
    words.insert(words.end(), {"--as", selection.alias});
  }
  words.emplace_back("--");
  return words;
}

void run_relayed(const std::vector<std::string>& command, const pmi::Launcher& launcher, const pmi::Relay& relay) {
  pmi::Connection server(os::Descriptor(os::number_from_environment("PMI_FD").value_or(-1)), pmi::Wire::pmi1);
  fcntl(server.socket(), F_SETFD, FD_CLOEXEC);
  auto sockets = pmi::WireSockets::make();
  Supervisor supervisor(launcher);
  supervisor.start(command, false, [&] {
    fcntl(sockets.program.get(), F_SETFD, 0);
    setenv("PMI_FD", std::to_string(sockets.program.get()).c_str(), 1);
  });
  sockets.program.close();
  pmi::Connection program(std::move(sockets.server), pmi::Wire::pmi1);
  std::thread relaying([&] {
    try {
      relay.run(program, server);
    } catch (const std::exception& error) {
      say(error.what());
    }
    shutdown(program.socket(), SHUT_RDWR);
  });
  const auto ending = supervisor.wait();
  // The program's last request may be an abort, which has to reach the launcher.
  shutdown(program.socket(), SHUT_RD);
  relaying.join();
  ending.imitate();
}

void bequeath_to_open_mpi(const std::vector<Setting>& settings) {
  // Open MPI could not search a folder whose name has a colon.
  if (const auto folder = open_mpi_hook().parent_path();
      !exists(folder) || folder.string().find(':') != std::string::npos) {
    return;
  }
  apply_settings(hook_path_settings());
  for (const auto& setting : settings) {
    if (setting.name.starts_with("FI_")) {
      apply_settings({{std::string(bequest_prefix) + setting.name, setting.value}});
    }
  }
}

}  // namespace weft::cli::exec
