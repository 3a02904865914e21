#include <fmt/core.h>
#include <netdb.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cli/child.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/doctor/words.hpp"
#include "cli/limits.hpp"
#include "os/error.hpp"
#include "os/interfaces.hpp"
#include "os/memory_access.hpp"
#include "pmi/job.hpp"

namespace weft::cli::doctor {
namespace {

namespace fs = std::filesystem;

// Linux's default is 8 MiB since 5.16, and 64 KiB before. RDMA providers pin whole buffers, far past either.
constexpr uint64_t least_locked_bytes = uint64_t{1} << 20;
constexpr uint64_t least_locked_bytes_with_rdma = uint64_t{1} << 30;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code missing;
  std::vector<fs::path> entries(fs::directory_iterator(folder, missing), {});
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::vector<std::string> find_rdma_devices() {
  std::vector<std::string> devices;
  for (const auto& device : entries_of("/sys/class/infiniband")) {
    // rxe and siw are software over an ordinary interface, which they name as their parent.
    std::error_code unreadable;
    const bool hardware = fs::exists(device / "device", unreadable) && !fs::exists(device / "parent", unreadable);
    for (const auto& port : entries_of(device / "ports")) {
      if (hardware && first_line(port / "state").ends_with("ACTIVE")) {
        devices.push_back(fmt::format("{}:{} at {}", device.filename().string(), port.filename().string(),
                                      first_line(port / "rate")));
      }
    }
  }
  for (const auto& device : entries_of("/sys/class/cxi")) {
    devices.push_back(device.filename().string());
  }
  return devices;
}

Limit limit_of(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return {limit.rlim_cur, limit.rlim_max};
}

void check_locked_memory(Survey& survey) {
  const auto& limit = survey.locked_memory_bytes;
  const auto least = survey.rdma_devices.empty() ? least_locked_bytes : least_locked_bytes_with_rdma;
  if (limit.soft >= least) {
    return;
  }
  survey.findings.push_back(
      {Severity::warning, "locked-memory-low",
       fmt::format("The locked-memory limit is {}. weft locks nothing and is not affected, but the verbs, psm2, psm3, "
                   "efa and cxi providers then fail in mmap or memory registration.",
                   describe_locked_memory(limit)),
       limit.hard >= least
           ? "Start the program through weft exec, which raises the limit to the hard one, also with --keep-provider."
           : "Raise it for the daemon that starts the ranks, since they inherit its limit and not your shell's: "
             "LimitMEMLOCK=infinity in the unit of slurmd or sshd, and PropagateResourceLimitsExcept=MEMLOCK in "
             "slurm.conf. With no daemon, set memlock in /etc/security/limits.conf."});
}

/// Empty, or why not. A child may copy from its parent just where one rank may from another, since Yama favours only
/// ancestors. A seccomp filter may answer by killing it.
std::string try_cross_memory() {
  int word = 0;
  const iovec here_and_there{&word, sizeof word};
  try {
    return Errand([&] {
             const int error = os::read_process(getppid(), {&here_and_there, 1}, {&here_and_there, 1});
             return std::string(error == 0 ? "" : os::describe_errno(error).c_str());
           })
        .answer();
  } catch (const Errand::Failed& failure) {
    return failure.what();
  }
}

void check_cross_memory(Survey& survey) {
  const auto refusal = try_cross_memory();
  survey.cross_memory = refusal.empty();
  if (!survey.cross_memory) {
    survey.findings.push_back(
        {Severity::note, "no-cross-memory",
         fmt::format(
             "One process may not copy from another (process_vm_readv: {}), so weft copies large messages "
             "twice inside a node. If the cause is Yama at scope 1, ranks that `weft exec` starts are spared this.",
             refusal),
         "Set the sysctl kernel.yama.ptrace_scope=0; in a container, add the capability SYS_PTRACE."});
  }
}

}  // namespace

void check_host(Survey& survey) {
  for (const auto& interface : os::list_interfaces()) {
    if (interface.running && !interface.ip.is_loopback() && !interface.ip.needs_scope()) {
      survey.interfaces.push_back(
          {interface.name, interface.ip.text().c_str(), interface.megabits_per_second, interface.mtu_bytes});
    }
  }

  survey.rdma_devices = find_rdma_devices();
  if (!survey.rdma_devices.empty()) {
    survey.findings.push_back(
        {Severity::note, "rdma-hardware",
         fmt::format("There is RDMA hardware, {}, whose own provider is faster between nodes than weft's TCP.",
                     list_briefly(survey.rdma_devices)),
         "Run weft exec --keep-provider, which joins program and launcher and leaves the network to the MPI."});
  }

  check_cross_memory(survey);
  survey.locked_memory_bytes = limit_of(RLIMIT_MEMLOCK);
  check_locked_memory(survey);
  survey.descriptors = limit_of(RLIMIT_NOFILE);
  raise_to_hard_limit(RLIMIT_NOFILE);
}

void check_host_name(Survey& survey, Seconds patience) {
  const auto status = within(patience, [] {
    addrinfo* found = nullptr;
    const int error = getaddrinfo(pmi::host_name().c_str(), nullptr, nullptr, &found);
    if (error == 0) {
      freeaddrinfo(found);
    }
    return error;
  });
  if (status != 0) {
    // The name is left out so that the findings of many hosts merge into one.
    survey.findings.push_back(
        {Severity::warning, "host-name-unresolved",
         fmt::format("The host's own name does not resolve ({}). weft looks up no names, but a launcher does, and may "
                     "stall or fail before any rank starts.",
                     status ? gai_strerror(*status) : fmt::format("no answer in {:.3g} s", patience.count())),
         "Add the name that `hostname` prints to /etc/hosts, or mend the name server in /etc/resolv.conf."});
  }
}

}  // namespace weft::cli::doctor
