#pragma once

#include <atomic>
#include <memory>

#include "link/cipher.hpp"
#include "link/link.hpp"
#include "link/network.hpp"

namespace weft::link {

/// Shared memory's own poller: a peer rings a link's bell to say that the link, which was dozing, has a frame.
class Doorbells {
 public:
  virtual ~Doorbells() = default;

  /// Not 0 while some bell has rung.
  virtual const std::atomic<uint64_t>& rung() const = 0;
  /// Activates each link whose bell has rung.
  virtual void answer(PollScheduler& scheduler) = 0;
  /// While nobody polls, a peer that rings has to write to its socket as well.
  virtual void set_asleep(bool asleep) = 0;
};

struct Deferred;

/// Work that must not run in the middle of a call or a poll, such as freeing peers.
class Chore : public Hook<Deferred> {
 public:
  virtual void do_chore() = 0;

 protected:
  ~Chore() = default;
};

/// Decides which of a worker's links to look at, so that a poll costs the same with two peers or two thousand.
///
/// Busy rings are polled each time, and quiet ones doze behind a doorbell. The socket that was used last is read
/// directly, and epoll is asked about the others less and less often while it has nothing to tell. A socket that stays
/// hot leaves epoll, whose bookkeeping would add to the time of each arrival.
class PollScheduler {
 public:
  /// Makes sure that the links are looked after even if the application never calls again.
  class Ticker {
   public:
    /// A tick has to come within some milliseconds.
    virtual void want_slow_ticks() = 0;
    /// A tick has to come within 2 ms.
    virtual void want_ticks() = 0;
    virtual void watch(Poller& poller) = 0;

   protected:
    ~Ticker() = default;
  };

  PollScheduler(Network& network, const Options& options, Ticker& ticker)
      : network_(network), options_(options), ticker_(ticker) {}

  /// Delivers what has arrived. True if there was anything.
  bool poll() {
    bool worked = false;
    if (rung_->load() != 0) [[unlikely]] {
      doorbells_->answer(*this);
    }
    for (Link& link : active_) {
      worked |= poll_active(link);
    }
    if (hot_ != nullptr) {
      worked |= poll_hot();
    }
    if (--polls_until_rare_ <= 0) [[unlikely]] {
      worked |= poll_rarely();
    }
    return worked;
  }

  /// Whether flush(), poll() and settle() would do nothing now but poll the active() links. If so, this counts as a
  /// poll.
  bool try_skip_to_active() {
    return hot_ == nullptr && is_empty(held_) && is_empty(troubled_) && rung_->load() == 0 && --polls_until_rare_ > 0;
  }
  List<Link, Active>& active() { return active_; }
  static bool poll_active(Link& link) {
    const bool worked = link.poll();
    if (worked) {
      link.idle_ = false;
    }
    return worked;
  }

  /// Sends what the links have held back.
  void flush() {
    while (Link* link = take_first(held_)) {
      link->flush();
    }
  }

  /// Sends what was held back, and tells the owners of the links that have broken or ended.
  void settle() {
    flush();
    while (Link* link = take_first(troubled_)) {
      link->receiver().on_trouble();
    }
  }
  /// Has the next tick do it.
  void defer(Chore& chore) { enlist<Deferred>(chores_, chore); }

  /// Has the next poll ask about every socket.
  void suspect_sockets() {
    epoll_wanted_ = true;
    polls_until_rare_ = 0;
    next_hot_read_ = {};
  }
  /// Runs the timers. True while ticks must go on: a link is warm, or the hot socket is unwatched and could wake
  /// nobody.
  bool tick(Time now);
  /// When tick() is next needed, if it has returned false.
  Time deadline() const { return socket_count_ != 0 ? next_health_check_ : os::never; }

  /// Prepares for nobody polling: any arrival now makes the poller readable. True if a frame may have slipped past, in
  /// which case the caller has to poll again a little later.
  bool arm(Time now);
  void disarm();
  /// Makes sure that the poller tells of every socket, also of the hot one.
  void watch_all();

  /// Between these two, a large payload that has no receive yet stays in its socket. The second tells if any has.
  void begin_leaving_payloads() { leaves_payloads_ = true; }
  bool end_leaving_payloads() {
    leaves_payloads_ = false;
    return std::exchange(has_left_payload_, false);
  }

  // For links.
  /// Asked when the next bytes are of such a payload.
  bool leaves_payload() { return has_left_payload_ = leaves_payloads_; }
  void add(Link& link);
  void remove(Link& link);
  void activate(Link& link);
  void heat(Link& link);
  void hold(Link& link) { enlist<Held>(held_, link); }
  void keep_warm(Link& link);
  /// Bytes are held, which only a tick may send.
  void hurry() { ticker_.want_ticks(); }
  void report(Link& link);
  void on_socket_event(const Link& link) { quiet_polls_ = &link != hot_ ? 0 : quiet_polls_; }
  /// Socket readiness is about to matter.
  void expect_events() { quiet_polls_ = polls_until_rare_ = 0; }

  const Options& options() const { return options_; }
  Network& network() const { return network_; }
  /// Null until a link in shared memory has brought them.
  Doorbells* doorbells() const { return doorbells_.get(); }
  void adopt(std::unique_ptr<Doorbells> doorbells);
  /// These are made on first use, and throw if they cannot be.
  Poller& poller();
  Room staging();
  RecordWorkspace& record_workspace();

 private:
  /// Some processors copy ten times slower to a place just past the source's offset in a page. The kernel's packets
  /// often start a page, and a plain allocation of this size starts 16 bytes into one.
  struct alignas(4096) Staging : std::array<std::byte, size_t{128} << 10> {};

  static inline const std::atomic<uint64_t> never_rung = 0;

  bool poll_hot();
  bool poll_rarely();
  bool poll_sockets();
  bool poll_one_dozing();
  void retire_dozing();

  List<Link, Active> active_;
  const std::atomic<uint64_t>* rung_ = &never_rung;
  Link* hot_ = nullptr;
  int polls_until_rare_ = 0;
  List<Link, Held> held_;
  List<Link, Troubled> troubled_;

  int polls_until_sweep_ = 0;
  int rare_interval_ = 0;
  int quiet_polls_ = 0;
  int empty_hot_reads_ = 0;
  Time next_hot_read_{};
  int full_hot_reads_ = 0;  ///< Since the socket was last sure to be watched.
  size_t socket_count_ = 0;
  bool epoll_wanted_ = false;
  bool dozed_in_sweep_ = false;
  bool leaves_payloads_ = false;
  bool has_left_payload_ = false;
  List<Link, Known> known_;
  List<Link, Warm> warm_;
  List<Chore, Deferred> chores_;
  Time next_health_check_{};
  Time armed_at_{};

  Network& network_;
  const Options& options_;
  Ticker& ticker_;
  std::unique_ptr<Doorbells> doorbells_;
  std::unique_ptr<Poller> poller_;
  std::unique_ptr<Staging> staging_;
  std::unique_ptr<RecordWorkspace> record_workspace_;
};

}  // namespace weft::link
