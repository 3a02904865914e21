#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/address.hpp"
#include "link/link.hpp"
#include "link/setup/handshake.hpp"

namespace weft::link {

/// A worker, as others name it.
struct PeerKey {
  Identity identity = 0;
  uint8_t context = 0;

  auto operator<=>(const PeerKey&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this.
};

/// What the handshake settled, and a later one needs in order to resume.
struct Session {
  SessionId id{};
  bool dialled = false;
  bool by_place = false;
  bool stated = false;  ///< This side's dial has gone far enough for the peer to have acted on it.
  uint64_t peer_serial = 0;
  IdentityProof peer_proof;
  std::optional<os::SocketAddress> route;  ///< Where the peer's listener is known to be reachable.
};

/// How a session or a dial ended.
struct Ending {
  Failure failure;  ///< None if it ended in good order.
  Unconfirmed unconfirmed;
  bool lost_input = false;  ///< Sends that were complete to the peer have not all arrived here.
  Bytes data;               ///< What the peer's application rejected a connection with.
};

struct Wishing;
struct Notifying;
struct Unused;

/// A peer of one worker, and the link to it while there is one. The protocol derives from this.
class Contact : public Receiver, public Hook<Wishing>, public Hook<Notifying>, public Hook<Unused> {
 public:
  explicit Contact(PeerKey key) : key_(key) {}
  virtual ~Contact() = default;

  const PeerKey& key() const { return key_; }
  Link* link() const { return link_.get(); }
  bool is_dialling() const { return dial_ticket_ != 0; }
  /// Whether the last session or dial ended badly.
  bool has_failed() const { return failed_; }
  /// Whether the peer has closed its endpoint in good order, so that what it never took is no loss.
  bool has_closed() const { return history_.closed; }
  /// Whether either side has lost completed sends. Nothing passes between the two endpoints from then on.
  bool is_severed() const { return history_.loss || history_.heard_of_loss; }
  bool has_secret() const { return address_.kind == Address::Kind::closed; }
  /// The hosts and ports by which an address vector may know this peer.
  const std::vector<Identity>& aliases() const { return aliases_; }
  /// The address to give the application for a peer that it has not inserted.
  Address introduction() const {
    return listens_at_.kind == Address::Kind::open ? listens_at_ : Address::naming(key_.identity);
  }
  const std::optional<os::SocketAddress>& route() const { return session_.route; }
  bool is_named() const { return !process_.empty(); }
  /// "host[pid]" once a handshake has told it.
  os::Text name() const {
    return process_.empty() ? os::Text("endpoint ", abbreviate(key_.identity)) : os::Text(process_);
  }

  /// A link has come up. `data` is what the peer's application sent with its accept.
  virtual void on_connected(Bytes data) = 0;
  /// The link is gone, or a dial has failed. Returns whether sends that counted as complete were lost with it.
  virtual bool on_ended(const Ending& ending) = 0;
  /// `other`, which has no link, has turned out to be this peer.
  virtual void take_over(Contact& other) = 0;
  /// Whether anything still points to this contact.
  virtual bool is_needed() const = 0;

 private:
  friend class Hub;
  friend class LossNotices;
  friend class Switchboard;

  /// What has to be remembered of a peer that has departed.
  struct History {
    Failure loss;                ///< Why this side lost completed sends, if it did.
    bool told_of_loss = false;   ///< The peer has had this side's notice.
    bool heard_of_loss = false;  ///< This side has had the peer's.
    bool closed = false;
  };

  std::unique_ptr<Link> link_;
  PeerKey key_;
  uint64_t dial_ticket_ = 0;  ///< Names the one dial that may act for this contact.
  bool failed_ = false;
  bool is_placeholder_ = false;  ///< It stands for a host and port at which nobody has answered yet.
  History history_;
  Address address_;  ///< How to dial it, if the application has said.
  Address listens_at_;
  Session session_;
  std::vector<Identity> aliases_;
  std::string process_;
};

}  // namespace weft::link
