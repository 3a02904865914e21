#pragma once

#include <map>
#include <memory>

#include "link/handshake/dial.hpp"
#include "link/session/session.hpp"

namespace weft::link {

class SessionTable;

/// Tells peers that completed sends were lost, once they can be reached again. A peer that only receives from any
/// source would otherwise wait for those messages for ever. A notice is a handshake whose statement says so.
class LossNotices final : public Task, private Dial::Client {
 public:
  LossNotices(Service& service, SessionTable& table) : Task(service), table_(table) {}

  /// Under the worker's lock. It never throws.
  void send(Session& session);

 private:
  void run(Time now) override;
  static PeerKey peer_of(const Dial& dial) { return {dial.hello().to, dial.hello().to_context}; }

  std::optional<int> identified(Dial& dial, Handshake& handshake) override;
  void connected(Dial& /*dial*/, Handshake& /*handshake*/, const Route& /*route*/) override {}
  void failed(Dial& dial, const Dial::Verdict& verdict) override;
  void finish(Dial& dial) override { dials_.erase(peer_of(dial)); }

  SessionTable& table_;
  List<Session, ToNotify> waiting_;  ///< Belongs to the worker's lock.
  std::map<PeerKey, std::unique_ptr<Dial>> dials_;
};

}  // namespace weft::link
