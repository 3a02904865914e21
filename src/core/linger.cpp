#include "core/linger.hpp"

#include "os/log.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration standstill_max = 15min;
constexpr os::Duration long_wait = 5s;
// A farewell that is not acknowledged by then is in the peer's socket all the same.
constexpr os::Duration farewell_wait = 250ms;

}  // namespace

Linger::Linger(link::SessionTable& sessions, Completions& completions, std::optional<os::Duration> limit)
    : sessions_(sessions), completions_(completions), limit_(limit), began_(sessions.scheduler().network().now()) {}

Linger::Debt Linger::debt() const {
  Debt debt;
  for_each_peer(sessions_, [&](Peer& peer) {
    const link::Link* const link = peer.link();
    // fi_close waits for the farewell to be sent. fi_shutdown waits for it only if a transfer still uses one of the
    // application's buffers, which is free once the link has ended.
    const bool awaits_farewell = link != nullptr && (completions_.is_closed() || peer.needs_buffers());
    const Debt::Kind kind = peer.is_owed()    ? Debt::Kind::frames
                            : awaits_farewell ? Debt::Kind::farewells
                                              : Debt::Kind::none;
    if (kind > debt.kind) {
      debt = {.kind = kind, .first = &peer};
    }
    if (kind == debt.kind) {
      ++debt.peers;
      debt.delivered += link != nullptr ? link->delivered() : 0;
    }
  });
  return debt;
}

// A peer's write into this process cannot be called back, so no limit ends this wait. Ending the link would wait too,
// but under the lock, which would hold up the other contexts of the worker.
bool Linger::awaits_writer(os::Time now) {
  const Peer* writer = nullptr;
  for_each_peer(sessions_, [&](Peer& peer) {
    link::Bulk* const bulk = peer.link() != nullptr ? peer.link()->bulk() : nullptr;
    writer = bulk != nullptr && bulk->is_being_written() ? &peer : writer;
  });
  if (writer != nullptr && now - began_ >= long_wait && !std::exchange(has_told_, true)) {
    os::alert("closing waits for ", writer->name(),
              ", which is copying data into this process; if it is stopped, continue or kill it");
  }
  return writer != nullptr;
}

bool Linger::goes_on() {
  const os::Time now = sessions_.scheduler().network().now();
  if (awaits_writer(now)) {
    return true;
  }
  const Debt owed = debt();
  if (owed.kind != kind_ || owed.delivered != delivered_) {
    kind_ = owed.kind;
    delivered_ = owed.delivered;
    moved_ = now;
  }
  has_run_out_ = limit_ ? now - began_ >= *limit_ : now - moved_ >= standstill_max;
  if (has_run_out_ || owed.kind != Debt::Kind::frames) {
    return !has_run_out_ && owed.kind == Debt::Kind::farewells && now - moved_ < farewell_wait;
  }
  if (now - began_ >= long_wait && !std::exchange(has_told_, true)) {
    os::alert("closing waits for ", owed.first->name(),
              owed.peers > 1 ? os::Text(" and ", owed.peers - 1, " more") : os::Text(),
              " to take what was sent; FI_WEFT_LINGER limits the wait");
  }
  return true;
}

os::Text Linger::excuse() const {
  if (!has_run_out_) {
    return os::Text("this process is exiting after a failure, and waits no longer");
  }
  return limit_ ? os::Text("it has not taken everything in ", os::milliseconds(*limit_), " ms (FI_WEFT_LINGER)")
                : os::Text("it has taken nothing for ", standstill_max / 1min, " minutes (FI_WEFT_LINGER)");
}

link::Failure Linger::conclude() {
  for_each_peer(sessions_, [&](Peer& peer) {
    if (peer.is_owed()) {
      sessions_.fail(peer, link::Failure::of(FI_ETIMEDOUT, excuse()));
    } else if (!completions_.is_closed() && peer.needs_buffers()) {
      sessions_.fail(peer, link::Failure::of(FI_ECANCELED, "the endpoint was shut down with transfers under way"));
    }
  });
  sessions_.scheduler().settle();
  const Completions::Loss loss = completions_.take_loss();
  if (loss.sends != 0) {
    os::alert(describe_loss(loss.sends), ": ", link::Failure::explain(loss.cause.detail));
  }
  return loss.cause;
}

}  // namespace weft::core
