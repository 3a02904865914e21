#include "link/session/loss_notices.hpp"

#include "link/session/session_table.hpp"

namespace weft::link {
namespace {

// A peer that is not reached in this time hears of the loss when either side next addresses the other. Refusals count
// as silence here, since they may come from a packet filter in front of a live peer.
constexpr Duration notice_time_max = 15min;

}  // namespace

void LossNotices::send(Session& session) {
  // Without an address the peer cannot be dialled, and a host and port alone name no endpoint to tell.
  if (!session.losses.told_peer && session.address().kind != Address::Kind::none && !session.is_placeholder() &&
      session.key() != table_.connections().own_key()) {
    enlist<ToNotify>(waiting_, session);
    post();
  }
}

void LossNotices::run(Time now) {
  const std::lock_guard lock(table_.lock());
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Session& session = waiting_.front();
    table_.release(session);
    const PeerKey& peer = session.key();
    if (dials_.contains(peer)) {
      continue;
    }
    const Dial::Plan plan{.hello = {.to = peer.identity,
                                    .from_context = table_.connections().own_key().context,
                                    .to_context = peer.context},
                          .secret = session.has_secret() ? std::optional(session.address().secret) : std::nullopt,
                          .local_name = table_.scheduler().options().shared_memory ? peer.identity : 0,
                          .routes = Dial::routes_to(session.address(), service().network()),
                          .last_heard = now,
                          .timeout = notice_time_max,
                          .patience = notice_time_max,
                          .pause_max = 2s};
    dials_.emplace(
        peer, std::make_unique<Dial>(service(), static_cast<Dial::Client&>(*this),
                                     table_.connections().port()->credentials(), table_.scheduler().options(), plan));
  }
}

std::optional<int> LossNotices::identified(Dial& /*dial*/, Handshake& handshake) {
  return handshake.state({.status = Status::severed});
}

void LossNotices::failed(Dial& dial, const Dial::Verdict& verdict) {
  const std::lock_guard lock(table_.lock());
  if (verdict.status == Status::severed) {
    Session& session = table_.session(peer_of(dial));
    table_.release(session);
    session.losses.told_peer = true;
    session.on_peer_told();
  }
}

}  // namespace weft::link
