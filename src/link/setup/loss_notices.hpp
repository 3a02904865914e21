#pragma once

#include <map>
#include <memory>

#include "link/contact.hpp"
#include "link/setup/dial.hpp"

namespace weft::link {

class Hub;

/// Tells peers that completed sends were lost, once they can be reached again. A peer that only receives from any
/// source would otherwise wait for those messages for ever. A notice is a handshake whose statement says so.
class LossNotices final : public Task, private Dial::Client {
 public:
  LossNotices(Service& service, Hub& hub) : Task(service), hub_(hub) {}

  /// Under the worker's lock. It never throws.
  void send(Contact& contact);

 private:
  void run(Time now) override;
  static PeerKey peer_of(const Dial& dial) { return {dial.hello().to, dial.hello().to_context}; }

  std::optional<int> identified(Dial& dial, Handshake& handshake) override;
  void connected(Dial& /*dial*/, Handshake& /*handshake*/, const os::SocketAddress& /*route*/) override {}
  void failed(Dial& dial, const Dial::Verdict& verdict) override;
  void finish(Dial& dial) override { dials_.erase(peer_of(dial)); }

  Hub& hub_;
  List<Contact, Notifying> waiting_;  ///< Belongs to the worker's lock.
  std::map<PeerKey, std::unique_ptr<Dial>> dials_;
};

}  // namespace weft::link
