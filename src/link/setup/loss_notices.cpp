#include "link/setup/loss_notices.hpp"

#include "link/hub.hpp"

namespace weft::link {
namespace {

// A peer that is not reached in this time hears of the loss when either side next addresses the other.
constexpr Duration notice_silence_max = 15min;
constexpr Duration notice_refusal_max = 1min;

}  // namespace

void LossNotices::send(Contact& contact) {
  // Without an address the peer cannot be dialled, and a host and port alone name no endpoint to tell.
  if (!contact.history_.told_of_loss && contact.address_.kind != Address::Kind::none && !contact.is_placeholder_ &&
      contact.key() != hub_.switchboard().own_key()) {
    enlist<Notifying>(waiting_, contact);
    post();
  }
}

void LossNotices::run(Time now) {
  const std::lock_guard lock(hub_.lock());
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Contact& contact = waiting_.front();
    hub_.release(contact);
    const PeerKey& peer = contact.key();
    if (dials_.contains(peer)) {
      continue;
    }
    const Dial::Plan plan{.hello = {.to = peer.identity,
                                    .from_context = hub_.switchboard().own_key().context,
                                    .to_context = peer.context},
                          .secret = contact.has_secret() ? std::optional(contact.address_.secret) : std::nullopt,
                          .local_name = hub_.options().shared_memory ? peer.identity : 0,
                          .routes = Dial::routes_to(contact.address_, service().network()),
                          .last_heard = now,
                          .timeout = notice_silence_max,
                          .patience = notice_refusal_max,
                          .pause_max = 2s};
    dials_.emplace(peer, std::make_unique<Dial>(service(), static_cast<Dial::Client&>(*this),
                                                hub_.switchboard().port()->credentials(), hub_.options(), plan));
  }
}

std::optional<int> LossNotices::identified(Dial& /*dial*/, Handshake& handshake) {
  return handshake.state({.status = Status::severed});
}

void LossNotices::failed(Dial& dial, const Dial::Verdict& verdict) {
  const std::lock_guard lock(hub_.lock());
  if (Contact* const contact = hub_.find(peer_of(dial)); contact != nullptr && verdict.status == Status::severed) {
    contact->history_.told_of_loss = true;
  }
}

}  // namespace weft::link
