#pragma once

#include <vector>

#include "link/link.hpp"
#include "link/network.hpp"
#include "link/tcp/send_queue.hpp"

namespace weft::link::tcp {

/// Comes before each frame on the wire.
struct Prefix {
  enum class Kind : uint16_t {
    frame = 1,
    acknowledgement,
    query,    ///< Acknowledge at once.
    goodbye,  ///< Farewell::closed.
    exit,     ///< Farewell::exited.
  };
  static constexpr size_t frame_bytes_max = (size_t{32} << 10) + 256;

  Kind kind;
  uint16_t frame_bytes;
  uint32_t body_bytes;
  uint32_t received;  ///< The low bits of how many of the session's bytes the sender has received.
};
static_assert(sizeof(Prefix) == 12);

/// A session with a worker on another node. It counts bytes in both directions, and so outlives its socket.
class TcpLink final : public Link {
 public:
  /// The link starts out broken, until it has a stream.
  TcpLink(Rota& rota, Receiver& receiver, const Network& network, bool can_probe);

  Room reserve(size_t bytes, uintptr_t origin) override;
  void commit(size_t bytes, Commit how) override;
  size_t commit_lending(size_t bytes, Bytes body) override;
  bool has_returned(uint64_t mark) const override { return queue_.acknowledged() >= mark; }
  uint64_t mark() const override { return queue_.end(); }
  bool return_loans() override { return queue_.copy_loans(); }
  void close(Farewell farewell) override;
  bool owes() const override { return delivered() < last_owed_end_; }
  uint64_t delivered() const override { return std::max(queue_.acknowledged(), read_by_peer_); }
  Unconfirmed unconfirmed() const override { return queue_.marks_past(read_by_peer_); }
  bool has_unread() const override { return stalled_ || dropped_input_; }

  /// Lets go of the socket, if there is one, and returns how many bytes came through so far.
  uint64_t suspend();
  /// Suspends, and asks for a new socket.
  void break_off(Duration silence = {});
  /// While broken: for how long the peer's host had been silent at the break.
  Duration silence() const { return silence_; }

 private:
  void on_stream(uint64_t peer_received) override;
  bool may_go_unwatched() const override { return !blocked_; }
  bool poll() override;
  bool on_event(uint32_t events) override;
  void flush() override;
  bool tick(Time now) override;
  void check_health(Time now) override;

  void append(Prefix::Kind kind, size_t frame_bytes, size_t body_bytes);
  /// False if there is no memory.
  bool send_control(Prefix::Kind kind);
  void dispatch(bool more);
  void write();
  size_t read_once();
  void parse(Bytes bytes);
  size_t parse_frame(Bytes bytes);
  void say_farewell();
  void on_read_error(os::Io io);
  void on_write_error(os::Io io);

  const Network& network_;
  Room staging_;  ///< Shared by the worker's sockets: nothing stays in it between polls.

  SendQueue queue_;
  std::byte* reserved_ = nullptr;
  uint64_t last_frame_end_ = 0;
  uint64_t last_owed_end_ = 0;
  uint64_t goodbye_end_ = UINT64_MAX;
  uint64_t read_by_peer_ = 0;
  bool in_burst_ = false;
  bool blocked_ = false;        ///< The socket is full.
  bool write_failed_ = false;   ///< The socket is of no more use, once what it holds has been read.
  bool write_put_off_ = false;  ///< The kernel lacked something, and each tick tries again.
  bool can_probe_;
  Farewell farewell_ = Farewell::none;  ///< Has yet to be said.
  ErrorRun write_errors_;
  ErrorRun read_errors_;

  std::vector<std::byte> unparsed_;
  size_t body_left_ = 0;
  uint64_t received_ = 0;
  uint64_t received_told_ = 0;
  int frames_since_body_ = INT32_MAX;
  int ticks_owing_ = 0;  ///< For how long a frame has gone unacknowledged; 0 if none has.
  bool stalled_ = false;
  bool dropped_input_ = false;  ///< The session ended with bytes read and not delivered.

  Time waiting_since_ = os::never;  ///< Since when the peer has owed an acknowledgement of `waited_for_`.
  uint64_t waited_for_ = 0;
  Duration silence_{};
  Time last_check_ = network_.now();
  Time excused_until_{};  ///< Silence before this says nothing about the peer.
  uint64_t end_at_last_check_ = 0;
};

}  // namespace weft::link::tcp
