#pragma once

#include <memory>
#include <optional>

#include "ofi/object.hpp"
#include "os/alarm.hpp"
#include "os/signals.hpp"

namespace weft::ofi {

class WaitSet;

/// Something that can be slept on: a completion queue, counter, event queue or wait set.
class Waitable {
 public:
  Waitable(const Waitable&) = delete;

  /// Null if `object` is none of those.
  static Waitable* from(fid* object);

  /// Makes progress. True if anything happened.
  virtual bool progress() { return false; }
  /// Follows a progress() after which there is still nothing.
  virtual void idle() {}
  /// Has the service make the progress, as the caller is going to sleep.
  virtual void hand_over() {}
  /// Whether there is something that the application has not seen. If this returns false after arm(), the next such
  /// event rings the alarm.
  virtual bool has_news() = 0;

  const std::shared_ptr<os::Alarm>& alarm() const { return alarm_; }
  /// FI_GETWAIT and FI_GETWAITOBJ.
  int control_wait(int command, void* argument) const;

  /// Whether a wait ends, as at its timeout, once a signal handler has run on its thread.
  enum class OnSignal { go_on, give_up };

  /// Spins for a moment and then sleeps, until `is_done` or for `timeout_ms`; a negative one never ends. `is_done`
  /// must take the lock under which the alarm is rung.
  template <typename IsDone>
  bool wait(int timeout_ms, OnSignal on_signal, IsDone is_done) {
    using namespace std::chrono_literals;
    // Several times what it costs to sleep and be woken through the service.
    constexpr os::Duration spin = 100us;
    os::Time now = os::Clock::now();
    const os::Time deadline = timeout_ms < 0 ? os::never : now + std::chrono::milliseconds(timeout_ms);
    // Traffic that completes nothing can keep the spin going for ever. No system call would then show a signal.
    std::optional<os::SignalsHeld> held;
    os::Time look_for_signals_at = on_signal == OnSignal::give_up ? now + 2 * spin : os::never;
    for (os::Time spin_until = now + spin; now < spin_until; now = os::Clock::now()) {
      spin_until = progress() ? now + spin : spin_until;
      if (is_done()) {
        return true;
      }
      idle();
      if (now >= deadline) {
        return false;
      }
      if (now >= look_for_signals_at) [[unlikely]] {
        look_for_signals_at = now + spin;
        if ((held ? *held : held.emplace()).deliver()) {
          return false;
        }
      }
    }
    hand_over();
    if (held && held->deliver()) {
      return false;
    }
    held.reset();
    return sleep(deadline, on_signal, is_done);
  }

 protected:
  /// Throws if weft does not offer that kind of wait object.
  Waitable(fi_wait_obj kind, fid_wait* set);
  virtual ~Waitable();
  /// Come last in the constructor and first in the destructor, since another thread may be waiting on the set.
  void join_set();
  void leave_set();

 private:
  template <typename IsDone>
  bool sleep(os::Time deadline, OnSignal on_signal, IsDone is_done) {
    for (;;) {
      const uint64_t ticket = alarm_->arm();
      if (is_done()) {
        return true;
      }
      const os::Alarm::Waking waking = alarm_->sleep(ticket, deadline);
      if (waking == os::Alarm::Waking::deadline ||
          (waking == os::Alarm::Waking::signal && on_signal == OnSignal::give_up)) {
        return is_done();
      }
    }
  }

  fi_wait_obj kind_;
  WaitSet* set_ = nullptr;
  std::shared_ptr<os::Alarm> alarm_;
};

/// What fi_cq_strerror and fi_eq_strerror say.
const char* explain_error(int detail, char* buffer, size_t size);

/// Gives an error entry its err_data: in the caller's buffer if it has offered one, and else in `storage`.
template <typename Entry, typename Storage>
void set_error_data(Entry& entry, uint32_t version, Storage data, Storage& storage) {
  if (version < FI_VERSION(1, 5)) {
    storage = std::move(data);
    entry.err_data = storage.empty() ? nullptr : storage.data();
  } else if (entry.err_data != nullptr && entry.err_data_size != 0) {
    entry.err_data_size = std::min(entry.err_data_size, data.size());
    std::copy_n(data.begin(), entry.err_data_size, static_cast<std::byte*>(entry.err_data));
  } else {
    storage = std::move(data);
    entry.err_data = storage.empty() ? nullptr : storage.data();
    entry.err_data_size = storage.size();
  }
}

}  // namespace weft::ofi
