#include "link/hub.hpp"

#include <cerrno>

#include "link/self_link.hpp"
#include "os/log.hpp"

namespace weft::link {

Hub::Hub(Owner& owner, os::BiasedLock& lock, const Options& options, const std::shared_ptr<Port>& port, uint8_t context)
    : owner_(owner),
      lock_(lock),
      options_(options),
      attendant_(port->service(), *this),
      rota_(port->service().network(), options_, attendant_),
      switchboard_(*this, port, context) {
  const Credentials& own = port->credentials();
  if (own.address.kind == Address::Kind::open && port->role() == Port::Role::connectionless) {
    for (const os::Ip& ip : own.address.candidates()) {
      aliases_[identity_of(ip, own.address.port)] = own.identity;
    }
  }
}

Hub::~Hub() {
  disconnect_all();
  attendant_.stop_watching();
}

void Hub::disconnect_all() {
  closing_ = true;
  for (const auto& entry : contacts_) {
    entry.second->link_.reset();
    entry.second->dial_ticket_ = 0;
  }
}

Identity Hub::resolve(Identity name) const {
  const auto alias = aliases_.find(name);
  return alias != aliases_.end() ? alias->second : name;
}

Contact* Hub::find(PeerKey key) const {
  const auto found = contacts_.find(key);
  return found != contacts_.end() ? found->second.get() : nullptr;
}

Contact& Hub::contact(PeerKey key) {
  if (Contact* const known = find(key)) {
    return *known;
  }
  return *contacts_.emplace(key, owner_.make_contact(key)).first->second;
}

Contact& Hub::contact(const Address& address, uint8_t context) {
  const Identity name = address.identity();
  Contact& found = contact({resolve(name), context});
  if (name != found.key().identity && std::count(found.aliases_.begin(), found.aliases_.end(), name) == 0) {
    found.aliases_.push_back(name);
  }
  if (found.has_secret() || address.kind == Address::Kind::identity_only) {
    return found;
  }
  found.address_ = address;
  // What is addressed to a secret must not go to a peer that has only claimed the identity.
  if (found.has_secret() && found.link() != nullptr && found.link()->path() != Path::self &&
      !found.session_.peer_proof.is_from(address.secret)) {
    fail(found, Failure::of(EACCES, "it claimed an identity whose secret it does not have"));
    settle();
  }
  return found;
}

void Hub::connect(Contact& contact) {
  if (contact.link() != nullptr || contact.is_dialling()) {
    return;
  }
  if (contact.key() == switchboard_.own_key()) {
    try {
      contact.process_ = switchboard_.port()->credentials().process;
      contact.link_ = std::make_unique<SelfLink>(rota_, contact);
    } catch (const std::bad_alloc&) {
      end(contact, Failure::of(ENOMEM, "this process has no memory left for a connection"), {});
      return;
    }
    contact.on_connected({});
  } else if (contact.address_.kind == Address::Kind::none) {
    end(contact, Failure::of(ENOTCONN, "its address names only a session, which is over"), {});
  } else {
    switchboard_.request(contact);
  }
}

void Hub::fail(Contact& contact, Failure failure, Bytes data) {
  if (contact.link() != nullptr) {
    contact.link()->end(failure);
  } else {
    end(contact, failure, data);
  }
}

void Hub::on_trouble(Link& link) {
  auto& contact = static_cast<Contact&>(link.receiver());
  if (link.state() == Link::State::ended) {
    end(contact, link.failure(), {});
  } else if (link.state() == Link::State::broken && !contact.is_dialling()) {
    os::inform("the connection with ", contact.name(), " broke, and will be resumed");
    switchboard_.request(contact);
  }
}

// The one way in which a session or a dial ends.
void Hub::end(Contact& contact, Failure failure, Bytes data) {
  const bool was_linked = contact.link() != nullptr;
  const size_t lost_frames = was_linked && failure ? contact.link()->lost_frames() : 0;
  if (failure) {
    failure = Failure::of(failure.code, was_linked ? "lost " : "cannot reach ", contact.name(), ": ",
                          Failure::explain(failure.detail));
    os::log(contact.failed_ || closing_ ? os::Severity::information
            : options_.warns            ? os::Severity::alert
                                        : os::Severity::warning,
            Failure::explain(failure.detail));
  }
  contact.link_.reset();
  contact.dial_ticket_ = 0;
  contact.failed_ = static_cast<bool>(failure);
  contact.session_ = {};
  release(contact);
  contact.on_ended(failure, lost_frames, data);
}

void Hub::rename(Identity before, Identity after) {
  std::vector<Identity> names;
  for (const auto& alias : aliases_) {
    if (alias.second == before) {
      names.push_back(alias.first);
    }
  }
  if (names.empty()) {
    names.push_back(before);
  }
  // Everything that can fail comes first, so that no operation is left with a contact that nobody dials.
  std::vector<std::pair<Contact*, Contact*>> heirs;
  for (auto old = contacts_.lower_bound({before, 0}); old != contacts_.end() && old->first.identity == before; ++old) {
    if (old->second->link() == nullptr) {
      Contact& heir = contact({after, old->first.context});
      heir.aliases_.insert(heir.aliases_.end(), names.begin(), names.end());
      heirs.emplace_back(old->second.get(), &heir);
    }
  }
  for (const Identity name : names) {
    aliases_[name] = after;
  }
  owner_.on_renamed(before, after);
  for (const auto& [old, heir] : heirs) {
    heir->address_ = heir->has_secret() || old->address_.kind == Address::Kind::none ? heir->address_ : old->address_;
    const bool was_dialling = std::exchange(old->dial_ticket_, 0) != 0;
    heir->take_over(*old);
    release(*old);
    if (was_dialling) {
      connect(*heir);
    }
  }
}

void Hub::learn_places(Identity identity, const Address& name) {
  // This endpoint knows its own places, and a peer's word must not turn another's messages back to it.
  if (identity == switchboard_.own_key().identity) {
    return;
  }
  for (const os::Ip& ip : name.candidates()) {
    const Identity place = identity_of(ip, name.port);
    const Identity before = resolve(place);
    // A lesser address may be one that every node has.
    if (before == switchboard_.own_key().identity ||
        (before != place && before != identity && ip != name.candidates().front())) {
      continue;
    }
    const auto holder = contacts_.lower_bound({before, 0});
    // A peer's word does not take a place from one that is connected.
    if (before != identity &&
        (holder == contacts_.end() || holder->first.identity != before || holder->second->link() == nullptr ||
         holder->second->link()->state() != Link::State::open)) {
      rename(before, identity);
    }
    for (auto own = contacts_.lower_bound({identity, 0}); own != contacts_.end() && own->first.identity == identity;
         ++own) {
      auto& known = own->second->aliases_;
      if (resolve(place) == identity && std::count(known.begin(), known.end(), place) == 0) {
        known.push_back(place);
      }
    }
  }
}

void Hub::forget_unused() {
  while (Contact* contact = take_first(unused_)) {
    if (contact->link() == nullptr && !contact->is_dialling() && !contact->is_needed()) {
      contacts_.erase(PeerKey(contact->key()));
    }
  }
}

}  // namespace weft::link
