#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

namespace weft::test {

/// Sets an environment variable, or unsets it for a null value, and puts the old state back.
class Setting {
 public:
  Setting(const char* name, const char* value);
  Setting(const Setting&) = delete;
  ~Setting();

 private:
  std::string name_;
  std::optional<std::string> previous_;
};

/// Collects what this process, and children started meanwhile, write to standard error.
class StderrCapture {
 public:
  StderrCapture();
  StderrCapture(const StderrCapture&) = delete;
  ~StderrCapture();
  std::string text() const;

 private:
  int original_;
  int file_;
};

/// Collects what providers log through fi_log at warn level, whatever FI_LOG_LEVEL says. One at a time.
class LogCapture {
 public:
  LogCapture();
  LogCapture(const LogCapture&) = delete;
  ~LogCapture();
  std::string text() const;
};

/// Makes the system calls (SYS_...) fail with `error` in all threads, as a container's seccomp profile does.
/// That cannot be undone, so call it in a Child.
void refuse_system_calls(std::initializer_list<long> numbers, int error);

size_t open_descriptors();
size_t resident_bytes();
/// The processor time that all threads of this process have used.
std::chrono::nanoseconds processor_time();

/// The letter that ps shows for a thread, or for a process's first one.
char thread_state(pid_t thread);
/// Whether it sleeps in the kernel or has ended.
bool is_asleep(pid_t thread);
/// Returns once it does, and makes no libfabric call meanwhile. Throws when patience runs out.
void await_sleep(pid_t thread);
/// Repeats `idle`, a wait of some 100 ms, until this process uses under 1% of a core during one. Throws when patience
/// runs out.
void await_rest(const std::function<void()>& idle);

}  // namespace weft::test
