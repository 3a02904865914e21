#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/address.hpp"
#include "link/handshake/handshake.hpp"
#include "link/link.hpp"
#include "link/session/session_state.hpp"

namespace weft::link {

/// A context, as others name it.
struct PeerKey {
  Identity identity = 0;
  uint8_t context = 0;

  auto operator<=>(const PeerKey&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this.
};

/// What a handshake has settled, and a later one needs in order to resume the link.
struct Terms {
  SessionId id{};
  bool dialled = false;
  bool by_place = false;
  bool stated = false;  ///< This side's dial has gone far enough for the peer to have acted on it.
  uint64_t peer_serial = 0;
  IdentityProof peer_proof;
  std::optional<Route> route;  ///< How the peer's listener was last known to be reachable.
  uint8_t proven_bits = 0;     ///< Bit n is set if a connection has found the peer at candidate n of its address.
  Secret session_key{};        ///< From the first handshake.
  Secret lane_key{};           ///< From the handshake of the present socket.

  /// The route that a dialler has failed over from.
  struct Home {
    Route route;
    Time next_scout;
    uint64_t mark = 0;  ///< The link's, at the last scout.
  };
  std::unique_ptr<Home> home;
  Duration scout_pause = 500ms;

  /// A public name for the present socket.
  uint64_t epoch() const { return identity_of(lane_key); }
};

/// How a link or a dial has ended.
struct Ending {
  Failure failure;  ///< None if it ended in good order.
  Unconfirmed unconfirmed;
  std::optional<Path> path;  ///< None for a dial.
  SessionState from{};
  bool counts_as_dead = false;  ///< The peer's process has ended, or its host refuses connections for it.
  bool lost_input = false;      ///< Sends that were complete to the peer have not all arrived here.
  Bytes data;                   ///< What the peer's application rejected a connection with.
};

/// What the two sides know of lost sends.
struct LossHistory {
  Failure cause;               ///< Of this side's loss, in the severed states.
  bool is_unreported = false;  ///< The application has not heard of that loss, since the peer seemed to be dead.
  bool is_unproven = false;    ///< Sends count as delivered only because the peer's stream ended after them.
  bool told_peer = false;      ///< The peer has had this side's notice.
  bool heard_peer = false;     ///< This side has had the peer's notice. The peer then refuses every dial.
};

struct ToDial;
struct ToNotify;
struct ToWiden;
struct Unused;

/// One context's dealings with one peer: the state, and the link while there is one. The protocol derives from this.
/// Only the calls under "Events" change the state, and they do so by the table in session_state.hpp.
class Session : public Receiver, public Hook<ToDial>, public Hook<ToNotify>, public Hook<ToWiden>, public Hook<Unused> {
 public:
  class Supervisor {
   public:
    /// The session's link has broken, has ended or wants lanes.
    virtual void on_trouble(Session& session) = 0;

   protected:
    ~Supervisor() = default;
  };

  Session(Supervisor& supervisor, PeerKey key) : key_(key), supervisor_(supervisor) {}
  virtual ~Session() = default;

  const PeerKey& key() const { return key_; }
  SessionState state() const { return state_; }
  Link* link() const { return link_.get(); }
  bool can_write() const { return link_ != nullptr && !has_said_farewell_; }
  bool is_dialling() const { return has_dial(state_); }
  bool is_hanging_up() const { return state_ == SessionState::closing || state_ == SessionState::closing_resuming; }
  bool is_severed() const { return state_ == SessionState::severed || state_ == SessionState::severed_dialling; }
  /// Whether either side has lost completed sends.
  bool has_loss() const { return is_severed() || losses.heard_peer; }

  // Events.
  /// `ticket` names the one dial that may act for this session from now on.
  void dial(uint64_t ticket);
  void call_off() { apply(SessionEvent::call_off); }
  /// Null for a link that has been mended.
  void link_up(std::unique_ptr<Link> link);
  void link_broke() { apply(SessionEvent::link_broke); }
  void hang_up() { apply(SessionEvent::hang_up); }
  /// Destroys the link, if there is one.
  void end(bool peer_closed);
  void sever(Failure cause);
  /// Sets the state directly, bypassing the table of transitions, to move a peer's history from one session to another.
  /// Neither the old nor the new state may have a link or a dial.
  void restore(SessionState state);

  /// While hanging up: nothing more is written after this.
  void say_farewell(Farewell farewell);
  /// For the dial that is to mend a broken link.
  void issue(uint64_t ticket);
  uint64_t ticket() const { return is_dialling() ? ticket_ : 0; }

  // Who the peer is.
  /// How to dial it. The kind is `none` if the application has not said.
  const Address& address() const { return address_; }
  /// `is_placeholder` if the key stands for a host and port at which nobody has answered yet.
  void set_address(const Address& address, bool is_placeholder);
  bool has_secret() const { return address_.kind == Address::Kind::closed; }
  bool is_placeholder() const { return is_placeholder_; }
  /// The hosts and ports by which an address vector may know this peer.
  const std::vector<Identity>& aliases() const { return aliases_; }
  void add_alias(Identity alias);
  /// Records the peer's process name and the address at which it listens, from its statement in the handshake.
  void introduce(std::string_view process, const Address& listens_at, int rank);
  /// In this process's job. Negative if it is not known, or the peer is of no job or another.
  int rank() const { return rank_; }
  const Address& listens_at() const { return listens_at_; }
  /// A connection has proved that the peer is at this address.
  void note_found_at(const os::Ip& ip);
  std::vector<os::Ip> proven_ips() const;
  bool is_named() const { return !process_.empty(); }
  /// "host[pid]" once a handshake has told it.
  os::Text name() const;
  /// The address to give the application for a peer that it has not inserted.
  Address introduction() const;

  // For the protocol to define.
  /// A link has come up. `data` is what the peer's application sent with its accept.
  virtual void on_connected(Bytes data) = 0;
  /// The link is gone, or a dial has failed. Returns whether sends that counted as complete were lost with it.
  virtual bool on_ended(const Ending& ending) = 0;
  /// The peer has had the notice of a loss, and so is alive.
  virtual void on_peer_told() = 0;
  /// `other`, which has no link, has turned out to be this peer.
  virtual void take_over(Session& other) = 0;
  /// Whether anything still points to this session.
  virtual bool is_needed() const = 0;

  Terms terms;
  LossHistory losses;

 private:
  void on_trouble() final { supervisor_.on_trouble(*this); }
  void apply(SessionEvent event);

  std::unique_ptr<Link> link_;
  PeerKey key_;
  SessionState state_ = SessionState::idle;
  bool has_said_farewell_ = false;
  bool is_placeholder_ = false;
  int rank_ = -1;
  uint64_t ticket_ = 0;
  Supervisor& supervisor_;
  Address address_;
  Address listens_at_;
  std::vector<Identity> aliases_;
  std::string process_;
};

}  // namespace weft::link
