#include "os/process.hpp"

#include <dirent.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <memory>
#include <system_error>
#include <thread>

#include "os/error.hpp"
#include "os/signals.hpp"

namespace weft::os {
namespace {

uid_t overflow_uid() {
  static const uid_t overflow = [] {
    uid_t uid = 65534;
    std::ifstream("/proc/sys/kernel/overflowuid") >> uid;
    return uid;
  }();
  return overflow;
}

}  // namespace

Text process_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string_view full(host.data());
  return Text(full.substr(0, std::min<size_t>(full.find('.'), 48)), "[", getpid(), "]");
}

// A user namespace shows every user that it does not map as the overflow uid. The right to signal still tells them
// apart.
bool is_own_user(uid_t uid, pid_t pid) {
  return uid == geteuid() && (uid != overflow_uid() || (pid > 0 && kill(pid, 0) == 0));
}

bool has_exited(pid_t pid) { return pid > 0 && kill(pid, 0) != 0 && errno == ESRCH; }

size_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

size_t descriptors_left() {
  DIR* const listing = opendir("/proc/self/fd");
  if (listing == nullptr) {
    return errno == EMFILE ? 0 : descriptor_limit();
  }
  size_t entries = 0;
  while (readdir(listing) != nullptr) {
    ++entries;
  }
  closedir(listing);
  return descriptor_limit() - std::min(entries - 2, descriptor_limit());  // Two are "." and "..".
}

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsHeld held;  // A new thread inherits the mask, and so is deaf from its first instruction.
  try {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    throw Error(ENOMEM, "cannot start a thread: ", error.what(), "; raise the limit with ulimit -u or ulimit -v");
  }
}

}  // namespace weft::os
