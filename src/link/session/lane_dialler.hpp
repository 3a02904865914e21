#pragma once

#include <map>
#include <memory>

#include "link/handshake/dial.hpp"
#include "link/session/session.hpp"
#include "link/tcp/tcp_link.hpp"

namespace weft::link {

class SessionTable;

/// Makes the connections that a working session can do without: the lanes that its link asks for, and the scouts that
/// find out whether a session that has failed over can go home. Each dial has one try.
class LaneDialler final : public Task, private Dial::Client {
 public:
  LaneDialler(Service& service, SessionTable& table) : Task(service), table_(table) {}

  /// Under the worker's lock: the session's link wants lanes, or its main connection has left its home.
  void attend(Session& session);

 private:
  struct Errand {
    PeerKey peer;
    uint64_t epoch;
    std::optional<tcp::Striper::Order> order;  ///< None for a scout.
    std::unique_ptr<Dial> dial;
  };

  void run(Time now) override;
  void order_lanes(Session& session, Time now);
  /// Returns when to look again.
  Time scout(Session& session, Time now);
  void dial(Session& session, const Route& route, std::optional<tcp::Striper::Order> order, Time now);
  /// Null if the session has broken since the dial began.
  Session* session_of(const Errand& errand) const;

  std::optional<int> identified(Dial& dial, Handshake& handshake) override;
  void connected(Dial& dial, Handshake& handshake, const Route& route) override;
  void failed(Dial& dial, const Dial::Verdict& verdict) override;
  void finish(Dial& dial) override { errands_.erase(&dial); }

  SessionTable& table_;
  List<Session, ToWiden> attended_;  ///< It belongs to the worker's lock.
  std::map<const Dial*, Errand> errands_;
};

}  // namespace weft::link
