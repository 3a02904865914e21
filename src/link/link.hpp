#pragma once

#include <cstdint>
#include <memory>

#include "link/buffers.hpp"
#include "link/bulk.hpp"
#include "link/error_run.hpp"
#include "link/failure.hpp"
#include "link/list.hpp"
#include "link/network.hpp"

namespace weft::link {

class PollScheduler;

enum class Path : uint8_t { self, shm, tcp };
inline constexpr size_t path_count = 3;

constexpr const char* name_of(Path path) { return std::array{"self", "shm", "tcp"}[static_cast<size_t>(path)]; }

/// Where arriving bytes go. It is asked afresh for each piece, so the destination may change in between.
class Sink {
 public:
  /// The next contiguous destination. Without one, bytes go to spill(), which may drop them.
  virtual Room room() = 0;
  virtual void spill(Bytes /*bytes*/) {}
  virtual void advance(size_t bytes) = 0;
  /// Whether the bytes would only be stored until their real destination is known.
  virtual bool is_temporary() const { return false; }

  void absorb(Bytes bytes) {
    while (!bytes.empty()) {
      const Room to = room();
      const size_t size = to.empty() ? bytes.size() : std::min(to.size(), bytes.size());
      to.empty() ? spill(bytes) : copy_bytes(to.data(), bytes.data(), size);
      advance(size);
      bytes = bytes.subspan(size);
    }
  }

 protected:
  ~Sink() = default;
};

/// Takes what a link delivers.
class Receiver {
 public:
  /// One frame, which may lie in memory that the peer can still change. The `body_bytes` that follow it go to body().
  /// False means "not now": the same frame is offered again later.
  virtual bool on_frame(Bytes frame, size_t body_bytes) = 0;
  virtual Sink& body() = 0;
  /// The link has broken, has ended or wants lanes. This comes between polls, so it may destroy the link.
  virtual void on_trouble() = 0;

 protected:
  ~Receiver() = default;
};

/// What is at stake if a frame never reaches the peer's weft.
enum class Stake : uint8_t {
  none,       ///< Nothing that closing has to wait for.
  owed,       ///< Closing waits for it: an answer, or a small operation that has not completed.
  completed,  ///< Also, the application has been told that this send is complete.
  unwatched,  ///< Also, it was an inject or asked for no completion, so its loss gets an error entry of its own.
};

/// Completed sends that may not have reached the peer.
struct Unconfirmed {
  size_t sends = 0;
  size_t unwatched = 0;  ///< Of those.

  void add(Stake stake) {
    sends += stake >= Stake::completed ? 1 : 0;
    unwatched += stake == Stake::unwatched ? 1 : 0;
  }
};

/// The last thing that an endpoint says.
enum class Farewell : uint8_t {
  none,
  closed,
  exited,  ///< Its process ended with the endpoint open, and counts as dead.
};

/// Why one side has dropped a session's TCP connections.
enum class BreakCause : uint32_t {
  hang_up,  ///< The other side or the network has reset one of them.
  main,     ///< The main connection has failed.
  lane,
  choice,  ///< Nothing has failed.
};

/// What each side tells the other when a session resumes.
struct Resumption {
  uint64_t received = 0;    ///< How many of the session's bytes have come through.
  uint32_t damage_run = 0;  ///< See tcp::DamageWatch.
  BreakCause cause = BreakCause::hang_up;
};

/// What the scheduler's poller tells of a socket.
class Watcher {
 public:
  /// True if anything happened.
  virtual bool on_event(uint32_t /*events*/) { return false; }
  uint64_t key() { return reinterpret_cast<uintptr_t>(this); }

 protected:
  ~Watcher() = default;
};

struct Known;
struct Active;
struct Held;
struct Warm;
struct Troubled;

/// An ordered, reliable stream of frames to and from one peer.
class Link : public Watcher,
             public Hook<Known>,
             public Hook<Active>,
             public Hook<Held>,
             public Hook<Warm>,
             public Hook<Troubled> {
 public:
  enum class State : uint8_t {
    open,
    broken,  ///< The session has lost its socket, and takes frames all the same.
    ended,
  };
  struct Commit {
    Stake stake = Stake::none;
    bool more = false;        ///< Another frame follows at once.
    bool may_change = false;  ///< The lent bytes are of a region, which anyone may write meanwhile.
  };

  /// A frame of up to this size always gets its room in one piece.
  static constexpr size_t whole_frame_bytes = 2296;

  Link(const Link&) = delete;
  virtual ~Link();

  /// Room for a frame of this size, or for its first whole_frame_bytes at least; none if the writer has to wait.
  /// `origin` is where the frame would start if it lay around the payload that is to be copied in. Copies are up to
  /// twice as fast between buffers that are aligned alike.
  virtual Room reserve(size_t bytes, uintptr_t origin) = 0;
  virtual void commit(size_t bytes, Commit how) = 0;
  /// Sends the frames that have been held back for more to join them.
  virtual void send_held() {}
  /// Whether a payload of this size is better lent than copied.
  bool borrows(size_t bytes) const { return bytes >= borrow_bytes_; }
  /// Commits a frame, followed by the front of `body`, and returns how much of that it took. Those bytes must stay as
  /// they are until the peer has answered them or the link is gone.
  virtual size_t commit_lending(size_t /*bytes*/, Bytes /*body*/, Commit /*how*/) { return 0; }
  /// Whether every byte that was lent, up to a mark(), has come back.
  virtual bool has_returned(uint64_t /*mark*/) const { return true; }
  virtual uint64_t mark() const { return 0; }
  /// Stops using the lent bytes, by copying or delivering them, so that their buffers are free. False without memory;
  /// the caller then has to end the link.
  virtual bool return_loans() { return true; }
  /// Whether its present connection, or its last one, is encrypted.
  virtual bool is_encrypted() const { return false; }
  /// Null where the peers cannot copy each other's memory.
  virtual Bulk* bulk() { return nullptr; }

  /// Gives the link its socket, after a handshake in which the peer said how many of the session's bytes it has.
  void take_stream(std::unique_ptr<Stream> stream, uint64_t peer_received);
  /// Says goodbye after the frames so far. The link ends once they are safe with the peer.
  virtual void close(Farewell farewell) = 0;
  /// Whether a frame with something at stake would be lost if the link were destroyed now.
  virtual bool owes() const { return false; }
  /// Rises as the peer takes frames.
  virtual uint64_t delivered() const { return 0; }
  /// What would be lost if the link were destroyed now. unconfirmed() counts this side's completed sends. has_unread()
  /// says whether any of the peer's completed sends has yet to be read here.
  virtual Unconfirmed unconfirmed() const { return {}; }
  virtual bool has_unread() const { return false; }
  /// Whether the peer has left completed sends unacknowledged, though there may be other signs that it has them.
  virtual bool has_unproven() const { return false; }
  /// Comes before those three when the link ends, and shows the peer that nothing more is read. So if both sides give
  /// up at once, at least one of them sees a frame that was on its way.
  virtual void seal() {}
  /// Has the peer look at the frames so far, even if its application is computing.
  virtual void wake_peer() {}
  /// Ends the session. No failure means that it ended in good order. Only the first call counts.
  void end(Failure failure);

  Path path() const { return path_; }
  State state() const { return state_; }
  Failure failure() const { return failure_; }
  /// Whether the peer's process is known for certain to have ended.
  bool is_peer_dead() const { return is_peer_dead_; }
  Receiver& receiver() const { return receiver_; }

 protected:
  Link(PollScheduler& scheduler, Receiver& receiver, Path path, size_t borrow_bytes);

  /// A read or write has failed, and is going to be tried again. If that has gone on for the timeout, the session ends.
  void note_error(ErrorRun& run, const char* action, int error);
  /// Ends the session as the peer's last word says; without one, its process has died.
  void on_farewell(Farewell farewell);

  // The rest is the scheduler's.
  friend class PollScheduler;
  /// Has the scheduler's poller tell of the socket, unless it does. If that cannot be, the session ends.
  void watch_stream();
  /// Whether only arrivals are awaited, so that reading the socket does all that the poller would.
  virtual bool may_go_unwatched() const { return false; }
  virtual void on_stream(uint64_t /*peer_received*/) {}
  /// Delivers what has arrived. True if there was anything.
  virtual bool poll() = 0;
  virtual void flush() {}
  /// Runs every few milliseconds while it returns true, after PollScheduler::keep_warm.
  virtual bool tick(Time /*now*/) { return false; }
  virtual void check_health(Time /*now*/) {}
  /// Asks the peer to ring the doorbell with its next frame. True if it had not been asked already.
  virtual bool doze() { return false; }
  /// Whether the link can go unpolled.
  virtual bool is_dozing() const { return true; }

  PollScheduler& scheduler_;
  Receiver& receiver_;
  State state_ = State::open;
  std::unique_ptr<Stream> stream_;
  Watch watch_;
  bool idle_ = false;  ///< Nothing has arrived since the scheduler's last sweep.

 private:
  Path path_;
  bool is_peer_dead_ = false;
  size_t borrow_bytes_;
  Failure failure_;
};

}  // namespace weft::link
