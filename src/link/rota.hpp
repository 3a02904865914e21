#pragma once

#include <memory>

#include "link/link.hpp"
#include "link/network.hpp"
#include "link/shm/commons.hpp"

namespace weft::link {

/// Decides which of a worker's links to look at, so that a poll costs the same with two peers or two thousand.
///
/// Busy rings are polled each time, and quiet ones doze behind a doorbell. The socket that was used last is read
/// directly, and epoll is asked about the others less and less often while it has nothing to tell. A socket that stays
/// hot leaves epoll, whose bookkeeping would add to the time of each arrival.
class Rota {
 public:
  /// Makes sure that the links are looked after even if the application never calls again.
  class Keeper {
   public:
    /// Within some milliseconds; or within two.
    virtual void want_slow_ticks() = 0;
    virtual void want_ticks() = 0;
    virtual void watch(Poller& poller) = 0;

   protected:
    ~Keeper() = default;
  };

  Rota(Network& network, const Options& options, Keeper& keeper)
      : network_(network), options_(options), keeper_(keeper) {}

  /// Delivers what has arrived. True if there was anything.
  bool poll() {
    bool worked = false;
    if (commons_ && commons_->is_rung()) [[unlikely]] {
      commons_->answer([this](Link& link) { activate(link); });
    }
    for (Link& link : active_) {
      if (link.poll()) {
        link.idle_ = false;
        worked = true;
      }
    }
    if (hot_ != nullptr) {
      worked |= poll_hot();
    }
    if (--polls_until_chores_ <= 0) [[unlikely]] {
      worked |= do_chores();
    }
    return worked;
  }

  /// Sends what the links have held back.
  void flush() {
    while (Link* link = take_first(held_)) {
      link->flush();
    }
  }

  /// The next link that has broken or ended, or null.
  Link* take_troubled() { return take_first(troubled_); }

  /// Has the next poll ask about every socket.
  void suspect_sockets() {
    epoll_wanted_ = true;
    polls_until_chores_ = 0;
  }
  /// Runs the timers. True while ticks must go on: a link is warm, or the hot socket is unwatched and could wake
  /// nobody.
  bool tick(Time now);
  /// When tick() is needed next, otherwise.
  Time deadline() const { return socket_count_ != 0 ? next_health_check_ : os::never; }

  /// Prepares for nobody polling: any arrival now makes the poller readable. True if a frame may have slipped past, in
  /// which case the caller has to poll again a little later.
  bool arm(Time now);
  void disarm();
  /// Makes sure that the poller tells of every socket, also of the hot one.
  void watch_all();

  // For links.
  void add(Link& link);
  void remove(Link& link);
  void activate(Link& link);
  void heat(Link& link);
  void hold(Link& link) { enlist<Held>(held_, link); }
  void keep_warm(Link& link);
  /// Bytes are held, which only a tick may send.
  void hurry() { keeper_.want_ticks(); }
  void report(Link& link);
  /// Socket readiness is about to matter.
  void expect_events() { quiet_polls_ = polls_until_chores_ = 0; }

  const Options& options() const { return options_; }
  /// These are made on first use, and throw if they cannot be.
  Poller& poller();
  shm::Commons& commons();
  Room staging();

 private:
  /// Some processors copy ten times slower to a place just past the source's offset in a page. The kernel's packets
  /// often start a page, and a plain allocation of this size starts 16 bytes into one.
  struct alignas(4096) Staging : std::array<std::byte, size_t{128} << 10> {};

  bool poll_hot();
  bool do_chores();
  bool poll_sockets();
  bool poll_one_dozing();
  void retire_dozing();

  List<Link, Active> active_;
  std::unique_ptr<shm::Commons> commons_;
  Link* hot_ = nullptr;
  int polls_until_chores_ = 0;
  List<Link, Held> held_;
  List<Link, Troubled> troubled_;

  int polls_until_sweep_ = 0;
  int chore_interval_ = 0;
  int quiet_polls_ = 0;
  int empty_hot_reads_ = 0;
  int full_hot_reads_ = 0;  ///< Since the socket was last sure to be watched.
  size_t socket_count_ = 0;
  bool epoll_wanted_ = false;
  bool dozed_in_sweep_ = false;
  List<Link, Known> known_;
  List<Link, Warm> warm_;
  Time next_health_check_{};
  Time armed_at_{};

  Network& network_;
  const Options& options_;
  Keeper& keeper_;
  std::unique_ptr<Poller> poller_;
  std::unique_ptr<Staging> staging_;
};

}  // namespace weft::link
