#pragma once

#include "link/cipher.hpp"
#include "link/link.hpp"
#include "link/tcp/damage_watch.hpp"
#include "link/tcp/frame_reader.hpp"
#include "link/tcp/inbound_lanes.hpp"
#include "link/tcp/send_queue.hpp"
#include "link/tcp/silence_watch.hpp"
#include "link/tcp/striper.hpp"

namespace weft::link::tcp {

/// A link to a context on another node. It counts bytes in both directions, and so outlives its socket.
class TcpLink final : public Link, private Lane::Owner {
 public:
  /// How the peer can be dialled from here.
  enum class Reach : uint8_t { never, one_address, several_addresses };

  /// A socket that has passed its handshake.
  struct Socket {
    std::unique_ptr<Stream> stream;
    std::optional<TrafficSecrets> secrets;  ///< None if it goes unencrypted.
  };

  /// The link starts out broken, until it has a stream.
  TcpLink(PollScheduler& scheduler, Receiver& receiver, RailTable& rails, Reach reach);
  /// Null for any other kind of link.
  static TcpLink* of(Link* link) {
    return link != nullptr && link->path() == Path::tcp ? static_cast<TcpLink*>(link) : nullptr;
  }
  ~TcpLink() override;

  Room reserve(size_t bytes, uintptr_t origin) override;
  void commit(size_t bytes, Commit how) override;
  void send_held() override { write(); }
  size_t commit_lending(size_t bytes, Bytes body, Commit how) override;
  bool has_returned(uint64_t mark) const override { return queue_.acknowledged() >= mark; }
  uint64_t mark() const override { return queue_.end(); }
  bool return_loans() override;
  bool is_encrypted() const override { return is_encrypted_; }
  void close(Farewell farewell) override;
  bool owes() const override { return delivered() < last_owed_end_; }
  uint64_t delivered() const override { return queue_.acknowledged(); }
  Unconfirmed unconfirmed() const override { return queue_.marks_past(read_by_peer_); }
  bool has_unproven() const override { return queue_.marks_past(0).sends != 0; }

  /// Gives the link its main connection, and what the peer has stated with that.
  void resume(Socket socket, const Resumption& theirs);
  /// Whether the main connection keeps failing on a route that still passes handshakes.
  bool distrusts_route() const { return is_back_on_failed_rail_ || damage_.is_repeated(); }
  bool has_received() const { return reader_.taken() != 0; }
  DamageWatch& damage() { return damage_; }
  /// Lets go of the socket, if there is one, and returns what to tell the peer.
  Resumption suspend(BreakCause cause = BreakCause::hang_up);
  /// Suspends, and asks for a new socket.
  void break_off(BreakCause cause, Duration silence = {});
  /// While broken: for how long the peer's host had been silent at the break.
  Duration silence() const { return silence_; }

  /// Null until the link has had much to send.
  Striper* striper() const { return striper_.get(); }
  void add_outbound_lane(Socket socket, Striper::Order order);
  bool takes_inbound_lane(Time now) const {
    return !damage_.is_recent(now) && (!inbound_ || inbound_->size() < InboundLanes::lanes_max);
  }
  /// Throws if there is no memory.
  void add_inbound_lane(Socket socket, LaneBudget::Permit permit);

 private:
  void on_stream(uint64_t peer_received) override;
  bool may_go_unwatched() const override { return !blocked_; }
  bool poll() override;
  bool on_event(uint32_t events) override;
  void flush() override;
  bool tick(Time now) override;
  void check_health(Time now) override;

  std::unique_ptr<Stream> stream_of(Socket socket);
  RailCounts& count_connection(const Stream& stream);
  void update_counts();
  void count_break(const RailCounts& successor, BreakCause peers_cause);
  void append(Prefix::Kind kind, size_t frame_bytes, Bytes body);
  /// False if there is no memory.
  bool send_control(Prefix::Kind kind);
  void dispatch(bool more);
  void write();
  void on_write_error(os::Io io);
  void say_farewell();
  void expose_loss();

  bool leaves_body();
  size_t read_once();
  void deliver();
  bool deliver_frame();
  void on_control(Prefix::Kind kind);
  void on_read_error(os::Io io);
  os::Io read_next(std::span<const iovec> parts);
  os::Io read_main(std::span<const iovec> parts);
  /// Whether there are bytes to read that no event will tell of.
  bool holds_input() const { return (stream_ && stream_->holds_input()) || (inbound_ && inbound_->holds(read_bytes_)); }
  bool owes_prompt_acknowledgement() const;
  void owe_acknowledgement() { ticks_owing_ = std::max(ticks_owing_, 1); }

  // Lanes.
  bool on_lane_readable() override;
  bool on_lane_writable() override;
  bool has_stripes_under_way() const { return striper_ && striper_->outbound.is_under_way(); }
  void write_stripes();
  void close_spent_lanes();
  void ask_for_acknowledgement(Time now);
  /// These return true if ticks must go on.
  bool tend_lanes(Time now);
  bool watch_for_stall(Time now);

  // Sending. Positions are those of the queue.
  SendQueue queue_;
  std::byte* reserved_ = nullptr;
  uint64_t last_frame_end_ = 0;
  uint64_t last_owed_end_ = 0;
  uint64_t changeable_end_ = 0;
  uint64_t farewell_end_ = UINT64_MAX;
  uint64_t read_by_peer_ = 0;  ///< As its kernel tells, which counts only once the peer is found dead.
  bool in_burst_ = false;
  bool copies_text_ = false;            ///< See RecordStream.
  bool blocked_ = false;                ///< The socket is full.
  bool write_failed_ = false;           ///< The socket is of no more use, once what it holds has been read.
  bool write_put_off_ = false;          ///< The kernel lacked something, and each tick tries again.
  Farewell farewell_ = Farewell::none;  ///< Has yet to be said.
  ErrorRun write_errors_;

  // Receiving.
  FrameReader reader_;
  uint64_t read_bytes_ = 0;  ///< Of the session's, whether or not they have been taken.
  uint64_t acknowledged_to_peer_ = 0;
  int ticks_owing_ = 0;   ///< For how long a frame has gone unacknowledged; 0 if none has.
  bool stalled_ = false;  ///< The receiver has put off a frame.
  ErrorRun read_errors_;

  std::unique_ptr<Striper> striper_;
  std::unique_ptr<InboundLanes> inbound_;
  uint64_t written_at_tick_ = 0;
  Time next_query_{};
  RailTable& rails_;
  RailCounts* rail_ = nullptr;     ///< Of the main connection, or of the last one.
  RailCounts* suspect_ = nullptr;  ///< Where that break showed.
  uint32_t retransmissions_ = 0;   ///< Of the main connection, as far as they are counted there.
  Reach reach_;
  BreakCause cause_ = BreakCause::choice;  ///< Of the last break.
  bool is_back_on_failed_rail_ = false;
  bool is_encrypted_ = false;

  StallWatch stall_watch_;
  SilenceWatch silence_watch_;
  DamageWatch damage_;
  Duration silence_{};
  uint64_t waiting_at_last_check_ = UINT64_MAX;  ///< The first byte of a frame that was unacknowledged then.
  uint64_t end_at_last_check_ = 0;
};

}  // namespace weft::link::tcp
