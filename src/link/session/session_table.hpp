#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "link/poll_scheduler.hpp"
#include "link/session/connection_manager.hpp"
#include "link/session/departed_peers.hpp"
#include "link/session/lane_dialler.hpp"
#include "link/session/loss_notices.hpp"
#include "os/biased_lock.hpp"

namespace weft::link {

/// One context's sessions, from their first use until they are forgotten. Links end in end(), or all at once in
/// abort_all(). The table is made and destroyed under the service's mutex, and used under the worker's lock.
class SessionTable final : private Session::Supervisor, private Chore {
 public:
  /// The protocol above.
  class Owner {
   public:
    virtual std::unique_ptr<Session> make_session(Session::Supervisor& supervisor, PeerKey key) = 0;
    /// What was known as `before`, a host and port or an endpoint that listened there, is now `after`.
    virtual void on_renamed(Identity before, Identity after) = 0;
    /// The peers that posted receives are directed at.
    virtual std::unordered_set<Identity> awaited_sources() = 0;

   protected:
    ~Owner() = default;
  };
  using Sessions = std::map<PeerKey, std::unique_ptr<Session>>;

  SessionTable(Owner& owner, PollScheduler& scheduler, os::BiasedLock& lock, RailTable& rails,
               const std::shared_ptr<Port>& port, uint8_t context);

  /// The session for an address that the application has given. Nothing is dialled yet.
  Session& session(const Address& address, uint8_t context);
  Session& session(PeerKey key);
  Session* find(PeerKey key) const;
  const Sessions& sessions() const { return sessions_; }
  /// The endpoint last found at a host and port. Any other name stands for itself.
  Identity resolve(Identity name) const;

  /// Brings about on_connected or on_ended, unless there is a link or a dial already. It never throws.
  void connect(Session& session);
  /// Ends the session's link, when the scheduler next settles, or its dial.
  void fail(Session& session, Failure failure);
  /// The session may be freed, if it is no longer needed.
  void release(Session& session);

  /// From now on only peers that this context is dialling get a new link. `farewell` is what the context is going to
  /// say: none for a connected endpoint, which is not leaving but has its one peer.
  void refuse_newcomers(Farewell farewell) { farewell_ = farewell; }
  std::optional<Farewell> farewell() const { return farewell_; }
  /// Ends every link and dial without a word to the peers.
  void abort_all();

  ConnectionManager& connections() { return connections_; }
  LaneDialler& lanes() { return lanes_; }
  RailTable& rails() const { return rails_; }
  PollScheduler& scheduler() const { return scheduler_; }
  os::BiasedLock& lock() const { return lock_; }

  // What handshakes find out.
  void on_dial_failed(Session& session, const Dial::Verdict& verdict);
  bool is_severed(PeerKey key) const;
  /// Fails the work of a severed session.
  void refuse_severed(Session& session);
  /// The peer has proved to be alive. Severs the session, and returns true, if LossHistory::is_unproven.
  bool sever_if_unproven(Session& session);
  void rename(Identity before, Identity after);
  /// An open endpoint has said at which hosts and ports it listens.
  void learn_places(Identity identity, const Address& name);

 private:
  void on_trouble(Session& session) override;
  void end(Session& session, Ending ending, bool peer_closed = false);
  void sever(Session& session, Failure cause);
  /// The sessions with all contexts of one endpoint.
  auto sessions_with(Identity identity) const {
    return std::pair(sessions_.lower_bound({identity, 0}), sessions_.upper_bound({identity, UINT8_MAX}));
  }
  void do_chore() override;
  void forget_aliases();

  Owner& owner_;
  PollScheduler& scheduler_;
  os::BiasedLock& lock_;
  RailTable& rails_;
  Sessions sessions_;
  std::unordered_map<Identity, Identity> aliases_;  ///< From a host and port to the endpoint last found there.
  size_t aliases_kept_ = 0;                         ///< By the last forget_aliases().
  DepartedPeers departed_;
  List<Session, Unused> unused_;
  ConnectionManager connections_;
  LaneDialler lanes_;
  LossNotices notices_;
  std::optional<Farewell> farewell_;
  bool has_told_of_damage_ = false;
};

}  // namespace weft::link
