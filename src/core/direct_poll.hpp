#pragma once

#include "core/peer.hpp"

/// The fast path of a poll, for a caller who is about to read a completion queue. The entries of short messages from
/// shared memory go straight to its `Reader`, and never into the queue. Any other frame goes the general way.
///
/// A Reader has `bool take(const Completion&)`, which may decline, and `bool is_full()`. Both run under the worker's
/// lock.
namespace weft::core {

/// False if the ring needs an ordinary poll. This is a function of its own so that its values stay in registers.
template <typename Reader>
[[gnu::noinline, gnu::flatten]] bool deliver_directly(link::shm::ShmLink& ring, link::shm::Stamp first,
                                                      const CompletionQueue& queue, Reader& reader) {
  auto& peer = static_cast<Peer&>(ring.receiver());
  MessageReceiver& receiver = peer.receiver();
  const auto report = [&](const Completion& entry) { return reader.take(entry); };
  // An entry must not overtake one that is in the queue.
  return queue.size() == 0 && !reader.is_full() && receiver.reports_only_to(&queue) && peer.is_between_requests() &&
         ring.take_lines(
             first, [&](Bytes frame) { return receiver.try_deliver(frame, report); }, [&] { return reader.is_full(); });
}

/// As Worker::progress().
template <typename Reader>
[[gnu::always_inline]] inline bool poll_directly(Worker& worker, const CompletionQueue& queue, Reader& reader) {
  os::BiasedLock& lock = *worker.lock();
  if (worker.is_inherited() || !lock.try_lock()) [[unlikely]] {
    return false;
  }
  const std::lock_guard held(lock, std::adopt_lock);
  if (!worker.try_skip_to_active()) [[unlikely]] {
    return worker.poll();
  }
  bool worked = false;
  for (link::Link& link : worker.scheduler().active()) {
    if (link.path() == link::Path::shm) [[likely]] {
      auto& ring = static_cast<link::shm::ShmLink&>(link);
      link::shm::Stamp stamp;
      if (!ring.begin_poll(stamp)) {
        continue;
      }
      if (stamp.is_line() && wire::is_message(ring.line()) && deliver_directly(ring, stamp, queue, reader)) {
        worked = true;
        continue;
      }
    }
    worked |= worker.poll_link(link);
  }
  return worker.is_in_poll() ? worker.finish_poll() || worked : worked;
}

}  // namespace weft::core
