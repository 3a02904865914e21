#include "link/hub.hpp"

#include <cerrno>

#include "link/self_link.hpp"
#include "os/log.hpp"

namespace weft::link {
namespace {

// A peer that has closed and is not among these is taken for dead if it is addressed again.
constexpr size_t closed_peers_max = 16384;

}  // namespace

Hub::Hub(Owner& owner, os::BiasedLock& lock, const Options& options, const std::shared_ptr<Port>& port, uint8_t context)
    : owner_(owner),
      lock_(lock),
      options_(options),
      attendant_(port->service(), *this),
      rota_(port->service().network(), options_, attendant_),
      switchboard_(*this, port, context),
      notices_(port->service(), *this) {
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
  Contact& made = *contacts_.emplace(key, owner_.make_contact(key)).first->second;
  if (const auto severed = severed_.extract(key)) {
    made.history_ = severed.mapped();
    made.failed_ = true;
  }
  made.history_.closed |= closed_.erase(key) != 0;
  return made;
}

bool Hub::has_lost(PeerKey key) const {
  const Contact* const known = find(key);
  return known != nullptr ? static_cast<bool>(known->history_.loss) : severed_.contains(key);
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
  found.is_placeholder_ = address.kind == Address::Kind::open && name == found.key().identity;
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
  const bool is_self = contact.key() == switchboard_.own_key();
  // At a host and port a successor may be listening by now, and only a dial can tell.
  if (contact.history_.loss && (is_self || contact.address_.kind != Address::Kind::open)) {
    refuse_severed(contact);
  } else if (is_self) {
    try {
      contact.process_ = switchboard_.port()->credentials().process;
      contact.link_ = std::make_unique<SelfLink>(rota_, contact);
    } catch (const std::bad_alloc&) {
      end(contact, {Failure::of(ENOMEM, "this process has no memory left for a connection")});
      return;
    }
    contact.on_connected({});
  } else if (contact.address_.kind == Address::Kind::none) {
    end(contact, {Failure::of(ENOTCONN, "its address names only a session, which is over")});
  } else {
    switchboard_.request(contact);
  }
}

void Hub::fail(Contact& contact, Failure failure) {
  if (contact.link() != nullptr) {
    contact.link()->end(failure);
  } else {
    end(contact, {failure});
  }
}

void Hub::on_dial_failed(Contact& contact, const Dial::Verdict& verdict) {
  Ending ending{.failure = verdict.failure, .data = verdict.data};
  if (contact.link() != nullptr && contact.link()->state() == Link::State::ended) {
    ending.failure = contact.link()->failure();
  }
  contact.history_.closed |= verdict.status == Status::closing;
  if (verdict.status == Status::severed) {
    ending.lost_input = !contact.is_severed();
    contact.history_.heard_of_loss = true;
  }
  end(contact, ending);
}

void Hub::refuse_severed(Contact& contact) {
  const os::Text cause = Failure::explain(contact.history_.loss.detail);
  end(contact, {cause.empty() ? Failure::of(ECONNRESET, severed_reason)
                              : Failure::of(ECONNRESET, severed_reason, " (", cause, ")")});
}

void Hub::on_trouble(Link& link) {
  auto& contact = static_cast<Contact&>(link.receiver());
  if (link.state() == Link::State::ended) {
    end(contact, {link.failure()});
  } else if (link.state() == Link::State::broken && !contact.is_dialling()) {
    os::inform("the connection with ", contact.name(), " broke, and will be resumed");
    switchboard_.request(contact);
  }
}

// The one way in which a session or a dial ends.
void Hub::end(Contact& contact, Ending ending) {
  const Link* const link = contact.link();
  Failure& failure = ending.failure;
  const bool drops_input = failure && link != nullptr && link->has_unread();
  // No later session can follow a loss with a process that is dead, nor with a server that was not there.
  const bool may_return =
      link != nullptr ? !link->is_peer_dead() : !(contact.is_placeholder_ && failure.code == ECONNREFUSED);
  if (failure) {
    ending.unconfirmed = link != nullptr ? link->unconfirmed() : Unconfirmed();
    ending.lost_input |= drops_input;
    failure = Failure::of(failure.code, link != nullptr ? "lost " : "cannot reach ", contact.name(), ": ",
                          Failure::explain(failure.detail));
  }
  contact.link_.reset();
  contact.dial_ticket_ = 0;
  contact.history_.closed |= !failure;
  contact.session_ = {};
  release(contact);
  const bool lost_output = contact.on_ended(ending);
  contact.failed_ = static_cast<bool>(failure);
  if (((lost_output || drops_input) && may_return) || contact.history_.loss) {
    sever(contact, failure);
  }
}

// After a hole in the stream, a later message would be taken for the one that is missing.
void Hub::sever(Contact& contact, Failure loss) {
  contact.history_.loss = contact.history_.loss ? contact.history_.loss : loss;
  if (!closing_ && switchboard_.port()->role() == Port::Role::connectionless) {
    notices_.send(contact);
  }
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
    if (const Failure loss = old->history_.loss; loss && old->is_placeholder_) {
      old->history_ = {};
      sever(*heir, loss);  // What was lost on the way to this host and port may have been meant for it.
      if (heir->link() != nullptr) {
        fail(*heir, Failure::of(ECONNRESET, severed_reason));
      }
    }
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

// Without memory for the records, the contacts and aliases stay as they are.
void Hub::forget_unused() try {
  while (Contact* contact = take_first(unused_)) {
    const bool has_errand = contact->is_dialling() || static_cast<Hook<Notifying>&>(*contact).is_linked();
    // A placeholder hands its loss on to whoever turns out to listen there.
    const bool has_bequest = contact->is_placeholder_ && contact->history_.loss;
    if (contact->link() == nullptr && !has_errand && !has_bequest && !contact->is_needed()) {
      forget(*contact);
    }
  }
  if (aliases_.size() > 2 * aliases_kept_ + 256) {
    forget_aliases();
  }
} catch (const std::bad_alloc&) {
  os::inform("no memory to tidy the table of peers");
}

void Hub::forget(Contact& contact) {
  if (contact.history_.loss) {
    severed_[contact.key()] = contact.history_;
  } else if (contact.has_closed()) {
    if (closed_.size() >= closed_peers_max) {
      closed_.erase(closed_.begin());  // Identities are random, so this is any one.
    }
    closed_.insert(contact.key());
  }
  contacts_.erase(PeerKey(contact.key()));
}

// A receive that is directed at a departed endpoint needs the alias to pass to that endpoint's successor.
void Hub::forget_aliases() {
  const std::unordered_set<Identity> awaited = owner_.awaited_sources();
  std::erase_if(aliases_, [&](const auto& alias) {
    const Identity identity = alias.second;
    const auto holder = contacts_.lower_bound({identity, 0});
    return (holder == contacts_.end() || holder->first.identity != identity) && !awaited.contains(identity) &&
           identity != switchboard_.own_key().identity;
  });
  aliases_kept_ = aliases_.size();
}

}  // namespace weft::link
