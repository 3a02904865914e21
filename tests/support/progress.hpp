#pragma once

#include <chrono>
#include <iosfwd>
#include <optional>
#include <string>

#include "support/fabric.hpp"

/// Repeats a call, with progress, while it answers -FI_EAGAIN. Throws on any other error, or when patience runs out.
#define WEFT_POST(call) ::weft::test::post([&] { return (call); }, #call)
/// Progresses until the condition holds. Throws when patience runs out.
#define WEFT_AWAIT(condition) ::weft::test::await([&] { return (condition); }, #condition)

namespace weft::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Line counters slow the provider as much as a sanitizer does.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(WEFT_COVERAGE)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

/// A count of repetitions, cut to a tenth under a sanitizer.
constexpr size_t scaled(size_t count) { return sanitized ? count / 10 : count; }

/// How long any one wait may take before it counts as a hang.
inline constexpr Clock::duration patience = sanitized ? 30s : 10s;

/// Drives every Queue that this thread opened, and takes no entry from any.
void progress();
/// Does so for a while, for tests that something does not happen.
void progress_for(Clock::duration duration = 10ms);
/// In a forked child: leaves the parent's queues alone from now on.
void forget_inherited_queues();

/// Bounds one wait.
class Deadline {
 public:
  explicit Deadline(const char* what, Clock::duration limit = patience) : what_(what), end_(Clock::now() + limit) {}
  /// Throws once the time is up.
  void check() const;

 private:
  const char* what_;
  Clock::time_point end_;
};

template <typename Condition>
void await(Condition condition, const char* what, Clock::duration limit = patience) {
  if (condition()) {
    return;
  }
  const Deadline deadline(what, limit);
  do {
    deadline.check();
    progress();
  } while (!condition());
}

template <typename Call>
void post(Call call, const char* what) {
  ssize_t result = 0;
  await([&] { return (result = call()) != -FI_EAGAIN; }, what);
  check(result, what);
}

/// One entry of a completion queue, good or bad. Fields beyond the queue's format are zero.
struct Completion : fi_cq_tagged_entry {
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  int error = 0;
  size_t overflow = 0;
  /// What fi_cq_strerror says of an error.
  std::string cause;
  std::string error_data;
};
std::ostream& operator<<(std::ostream& out, const Completion& completion);

/// A completion queue. It belongs to the thread that opened it, whose waits all progress it.
class Queue {
 public:
  explicit Queue(fid_domain* domain, fi_cq_attr attr = {.format = FI_CQ_FORMAT_TAGGED});
  Queue(const Queue&) = delete;
  ~Queue();

  operator fid_cq*() const { return queue_.get(); }
  fid* id() const { return &queue_->fid; }

  /// Reads once, and progresses no other queue.
  std::optional<Completion> poll() const;
  /// Waits for the next entry, good or bad.
  Completion any(Clock::duration limit = patience) const;
  /// Waits for the next entry, and throws if it is an error.
  Completion next() const;
  /// Waits for the next entry, and throws unless it is an error.
  Completion next_error(Clock::duration limit = patience) const;
  /// Waits for `count` good entries.
  void drain(size_t count) const;
  /// Whether no entry comes during a short spell of progress.
  bool stays_empty() const;

 private:
  Owned<fid_cq> queue_;
};

}  // namespace weft::test
