#include "link/session/session.hpp"

#include <algorithm>
#include <cassert>

namespace weft::link {

void Session::apply(SessionEvent event) {
  const std::optional<SessionState> next = next_state(state_, event);
  assert(next && "the event cannot happen in this state");
  state_ = next.value_or(state_);
  assert(has_link(state_) == (link_ != nullptr));
}

void Session::dial(uint64_t ticket) {
  apply(SessionEvent::dial);
  issue(ticket);
}

void Session::issue(uint64_t ticket) {
  assert(is_dialling());
  ticket_ = ticket;
}

void Session::link_up(std::unique_ptr<Link> link) {
  assert((link == nullptr) != (link_ == nullptr));
  if (link) {
    link_ = std::move(link);
    losses = {};
  }
  apply(SessionEvent::link_up);
}

void Session::end(bool peer_closed) {
  link_.reset();
  has_said_farewell_ = false;
  terms = {};
  apply(peer_closed ? SessionEvent::peer_closed : SessionEvent::failure);
}

void Session::sever(Failure cause) {
  losses.cause = is_severed() ? losses.cause : cause;
  apply(SessionEvent::loss);
}

void Session::restore(SessionState state) {
  assert(link_ == nullptr && !is_dialling() && !has_link(state) && !has_dial(state));
  state_ = state;
}

void Session::say_farewell(Farewell farewell) {
  assert(is_hanging_up() && can_write());
  has_said_farewell_ = true;
  link_->close(farewell);
}

void Session::set_address(const Address& address, bool is_placeholder) {
  address_ = address;
  is_placeholder_ = is_placeholder;
}

void Session::add_alias(Identity alias) {
  if (std::find(aliases_.begin(), aliases_.end(), alias) == aliases_.end()) {
    aliases_.push_back(alias);
  }
}

void Session::introduce(std::string_view process, const Address& listens_at, int rank) {
  rank_ = rank;
  listens_at_ = listens_at;
  process_ = os::Text(process).view();
  std::replace(process_.begin(), process_.end(), ' ', '_');
}

os::Text Session::name() const {
  return is_named() ? os::Text(process_) : os::Text("endpoint ", abbreviate(key_.identity));
}

Address Session::introduction() const {
  return listens_at_.kind == Address::Kind::open ? listens_at_ : Address::naming(key_.identity);
}

void Session::note_found_at(const os::Ip& ip) try {
  const std::vector<os::Ip> candidates = listens_at_.candidates();
  for (size_t index = 0; index < candidates.size(); ++index) {
    terms.proven_bits |= candidates[index] == ip ? 1U << index : 0;
  }
} catch (const std::bad_alloc&) {
  return;  // A death then only takes longer to notice.
}

std::vector<os::Ip> Session::proven_ips() const {
  std::vector<os::Ip> ips;
  unsigned bits = terms.proven_bits;
  for (const os::Ip& ip : listens_at_.candidates()) {
    ips.insert(ips.end(), std::exchange(bits, bits / 2) % 2, ip);
  }
  return ips;
}

}  // namespace weft::link
