#include "os/exit_status.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>

namespace weft::os {
namespace {

std::atomic<Time> failed_exit_at = never;

void note_exit(int status, void* /*argument*/) {
  if ((status & 0xff) != 0) {
    failed_exit_at = std::min(failed_exit_at.load(), Clock::now());
  }
}

// A handler cannot be taken back, so they are registered ever more rarely. The provider is never unloaded, so none
// outlives it.
void register_handler(bool is_needed) {
  static std::atomic<uint64_t> calls = 0;
  static std::atomic<pid_t> counted_in = 0;
  if (const pid_t self = getpid(); counted_in.exchange(self) != self) {
    calls = 0;  // A forked child registers exit handlers of its own, however many connections its parent made.
  }
  if (const uint64_t call = ++calls; is_needed || call <= 32 || std::has_single_bit(call)) {
    on_exit(note_exit, nullptr);
  }
}

// exit() destroys its thread's objects before it runs any handler, so one that is registered then runs first of all.
struct ThreadEnd {
  ~ThreadEnd() { register_handler(syscall(SYS_gettid) == getpid()); }
};

}  // namespace

void watch_exit_status() {
  thread_local const ThreadEnd thread_end;
  renew_exit_watch();
}

void renew_exit_watch() { register_handler(false); }

Time failed_exit_time() { return failed_exit_at.load(); }

}  // namespace weft::os
