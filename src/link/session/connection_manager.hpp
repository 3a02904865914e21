#pragma once

#include <map>
#include <memory>
#include <vector>

#include "link/handshake/dial.hpp"
#include "link/handshake/port.hpp"
#include "link/session/session.hpp"

namespace weft::link {

class SessionTable;

/// Turns handshakes into one context's links, and sees to it that a pair has one link at most. It works on the
/// service's thread, so that a connection comes up while the application computes.
class ConnectionManager final : public Task, public Acceptor, private Dial::Client {
 public:
  ConnectionManager(SessionTable& table, std::shared_ptr<Port> port, uint8_t context);
  ~ConnectionManager() override;

  /// Under the worker's lock: has the session dialled, or its broken link mended. Returns the dial's ticket.
  uint64_t request(Session& session);

  // Under the service's mutex, and without the worker's lock.
  bool admit(Handshake& handshake) override;
  bool on_probe(const Hello& hello) override;
  std::optional<Secret> lane_key(const Hello& hello) override;
  /// What goes with a connection request or its acceptance.
  void set_application_data(Bytes data) { application_data_.assign(data.begin(), data.end()); }
  /// What this context says in every handshake.
  Statement statement() const;

  /// Where a peer that has a TCP link can be dialled.
  std::vector<os::SocketAddress> places_of(const Session& session) const;

  const std::shared_ptr<Port>& port() const { return port_; }
  PeerKey own_key() const { return {port_->credentials().identity, context_}; }

 private:
  struct PendingDial {
    PeerKey peer;
    uint64_t ticket;
    std::unique_ptr<Dial> dial;
  };

  void run(Time now) override;
  Dial::Plan plan_for(Session& session, Time now);
  std::vector<Route> routes_to_resume(const Session& session) const;
  void note_route(Session& session, const Route& route);
  std::unique_ptr<Link> make_tcp_link(Session& session, const std::optional<Route>& route, const Address& name) const;
  Session* session_of(const Dial& dial);
  void drop_dials(const Session& session);

  std::optional<int> identified(Dial& dial, Handshake& handshake) override;
  void connected(Dial& dial, Handshake& handshake, const Route& route) override;
  void failed(Dial& dial, const Dial::Verdict& verdict) override;
  void on_overdue(Dial& dial, const os::Text& why) override;
  void finish(Dial& dial) override { dials_.erase(&dial); }

  Status judge(const Session* session, const Handshake& handshake) const;
  /// These return nothing if they could not answer.
  std::optional<Status> answer(Session* known, Handshake& handshake);
  std::optional<Status> accept_new(Session& session, Handshake& handshake);
  std::optional<Status> accept_resumed(Session& session, Handshake& handshake);
  std::optional<Status> accept_lane(Session* session, Handshake& handshake);
  void attach(Session& session, std::unique_ptr<Link> link, Handshake& handshake);
  static void give_stream(Session& session, Handshake& handshake);

  SessionTable& table_;
  std::shared_ptr<Port> port_;
  uint8_t context_;
  std::vector<std::byte> application_data_;
  std::map<const Dial*, PendingDial> dials_;
  Time next_complaint_{};
  // These two belong to the worker's lock.
  List<Session, ToDial> to_dial_;
  uint64_t last_ticket_ = 0;
};

}  // namespace weft::link
