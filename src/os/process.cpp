#include "os/process.hpp"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <system_error>
#include <thread>

#include "os/error.hpp"

namespace weft::os {
namespace {

/// A new thread inherits its creator's mask, which is the only way for it to be deaf from its first instruction.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

Text process_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string_view full(host.data());
  return Text(full.substr(0, std::min<size_t>(full.find('.'), 48)), "[", getpid(), "]");
}

size_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

size_t descriptors_left() {
  std::error_code error;
  const std::filesystem::directory_iterator listing("/proc/self/fd", error);
  if (error == std::errc::too_many_files_open) {
    return 0;
  }
  const auto open = static_cast<size_t>(std::distance(listing, {}));
  return descriptor_limit() - std::min(open, descriptor_limit());
}

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    throw Error(ENOMEM, "cannot start a thread: ", error.what(), "; raise the limit with ulimit -u or ulimit -v");
  }
}

}  // namespace weft::os
