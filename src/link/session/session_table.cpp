#include "link/session/session_table.hpp"

#include <cerrno>

#include "link/self/self_link.hpp"
#include "os/log.hpp"

namespace weft::link {

SessionTable::SessionTable(Owner& owner, PollScheduler& scheduler, os::BiasedLock& lock, RailTable& rails,
                           const std::shared_ptr<Port>& port, uint8_t context)
    : owner_(owner),
      scheduler_(scheduler),
      lock_(lock),
      rails_(rails),
      connections_(*this, port, context),
      lanes_(port->service(), *this),
      notices_(port->service(), *this) {
  const Credentials& own = port->credentials();
  if (own.address.kind == Address::Kind::open && port->role() == Port::Role::connectionless) {
    for (const os::Ip& ip : own.address.candidates()) {
      aliases_[identity_of(ip, own.address.port)] = own.identity;
    }
  }
}

Identity SessionTable::resolve(Identity name) const {
  const auto alias = aliases_.find(name);
  return alias != aliases_.end() ? alias->second : name;
}

Session* SessionTable::find(PeerKey key) const {
  const auto found = sessions_.find(key);
  return found != sessions_.end() ? found->second.get() : nullptr;
}

Session& SessionTable::session(PeerKey key) {
  if (Session* const known = find(key)) {
    return *known;
  }
  Session& made = *sessions_.emplace(key, owner_.make_session(*this, key)).first->second;
  departed_.recall(made);
  return made;
}

Session& SessionTable::session(const Address& address, uint8_t context) {
  const Identity name = address.identity();
  Session& found = session({resolve(name), context});
  if (name != found.key().identity) {
    found.add_alias(name);
  }
  if (found.has_secret() || address.kind == Address::Kind::identity_only) {
    return found;
  }
  found.set_address(address, address.kind == Address::Kind::open && name == found.key().identity);
  // What is addressed to a secret must not go to a peer that has only claimed the identity.
  if (found.has_secret() && found.link() != nullptr && found.link()->path() != Path::self &&
      !found.terms.peer_proof.is_from(address.secret)) {
    fail(found, Failure::of(EACCES, "it claimed an identity whose secret it does not have"));
    scheduler_.settle();
  }
  return found;
}

bool SessionTable::is_severed(PeerKey key) const {
  const Session* const known = find(key);
  return known != nullptr ? known->is_severed() : departed_.is_severed(key);
}

void SessionTable::connect(Session& session) {
  if (session.link() != nullptr || session.is_dialling()) {
    return;
  }
  const bool is_self = session.key() == connections_.own_key();
  // At a host and port a successor may be listening by now, and only a dial can tell.
  if (session.is_severed() && (is_self || session.address().kind != Address::Kind::open)) {
    refuse_severed(session);
  } else if (is_self) {
    try {
      const Credentials& own = connections_.port()->credentials();
      session.introduce(own.process, {}, own.place.rank);
      session.link_up(std::make_unique<SelfLink>(scheduler_, session));
    } catch (const std::bad_alloc&) {
      end(session, {Failure::of(ENOMEM, "this process has no memory left for a connection")});
      return;
    }
    session.on_connected({});
  } else if (session.address().kind == Address::Kind::none) {
    end(session, {Failure::of(ENOTCONN, "its address names only a session, which is over")});
  } else {
    session.dial(connections_.request(session));
  }
}

void SessionTable::fail(Session& session, Failure failure) {
  if (session.link() != nullptr) {
    session.link()->end(failure);
  } else {
    end(session, {failure});
  }
}

void SessionTable::abort_all() {
  farewell_ = farewell_.value_or(Farewell::none);
  for (const auto& entry : sessions_) {
    Session& session = *entry.second;
    const Ending ending{.path = session.link() != nullptr ? std::optional(session.link()->path()) : std::nullopt,
                        .from = session.state()};
    session.end(false);
    session.on_ended(ending);
  }
}

void SessionTable::on_trouble(Session& session) {
  const Link& link = *session.link();
  if (tcp::TcpLink* const tcp = tcp::TcpLink::of(session.link()); tcp != nullptr && tcp->damage().take_news()) {
    const bool is_alert = scheduler_.options().warns && !std::exchange(has_told_of_damage_, true);
    os::log(is_alert ? os::Severity::job_alert : os::Severity::warning, "bytes from ", session.name(),
            " were damaged on their way, and are sent again; FI_WEFT_REPORT=1 counts this for each link");
  }
  if (link.state() == Link::State::ended) {
    end(session, {link.failure()});
  } else if (link.state() == Link::State::broken && !session.is_dialling()) {
    os::inform("the connection with ", session.name(), " broke, and will be resumed");
    session.link_broke();
    session.issue(connections_.request(session));
  } else if (link.state() == Link::State::open) {
    lanes_.attend(session);
  }
}

void SessionTable::on_dial_failed(Session& session, const Dial::Verdict& verdict) {
  Ending ending{.failure = verdict.failure, .data = verdict.data};
  if (session.link() != nullptr && session.link()->state() == Link::State::ended) {
    ending.failure = session.link()->failure();
  }
  if (verdict.status == Status::severed) {
    ending.lost_input = !session.has_loss();
    session.losses.heard_peer = true;
  }
  end(session, ending, verdict.status == Status::closing);
}

void SessionTable::refuse_severed(Session& session) {
  const os::Text cause = Failure::explain(session.losses.cause.detail);
  end(session, {Failure::of(ECONNRESET, severed_reason, cause.empty() ? cause : os::Text(" (", cause, ")"))});
}

void SessionTable::end(Session& session, Ending ending, bool peer_closed) {
  Link* const link = session.link();
  if (link != nullptr) {
    link->seal();
  }
  Failure& failure = ending.failure;
  const bool drops_input = failure && link != nullptr && link->has_unread();
  // A loss needs no severing if the process is dead, or if no server was there to miss the sends.
  const bool may_return =
      link != nullptr ? !link->is_peer_dead() : !(session.is_placeholder() && failure.code == ECONNREFUSED);
  ending.from = session.state();
  ending.path = link != nullptr ? std::optional(link->path()) : std::nullopt;
  if (failure) {
    ending.unconfirmed = link != nullptr ? link->unconfirmed() : Unconfirmed();
    ending.lost_input |= drops_input;
    ending.counts_as_dead = failure.code == ECONNREFUSED || (link != nullptr && link->is_peer_dead());
    const int left_out = link == nullptr && failure.code != ECONNRESET ? session.address().left_out_count : 0;
    failure = Failure::of(
        failure.code, link != nullptr ? "lost " : "cannot reach ", session.name(), ": ",
        Failure::explain(failure.detail),
        left_out != 0 ? os::Text("; it has ", left_out,
                                 " more addresses than it could tell, so name the right network in FI_WEFT_IFACE")
                      : os::Text());
  }
  session.losses.is_unproven |= failure && !peer_closed && may_return && link != nullptr && link->has_unproven();
  session.end(peer_closed || !failure);
  release(session);
  const bool lost_output = session.on_ended(ending);
  if (((lost_output || drops_input) && may_return) || session.is_severed()) {
    sever(session, failure);
  }
}

// After a hole in the stream, a later message would be taken for the one that is missing.
void SessionTable::sever(Session& session, Failure cause) {
  session.sever(cause);
  session.losses.is_unproven = false;
  if (!farewell_ && connections_.port()->role() == Port::Role::connectionless) {
    notices_.send(session);
  }
}

// Anyone on the path can acknowledge bytes, end a stream and refuse connections. That passes for a peer that took its
// messages and died, but only until the peer answers again.
bool SessionTable::sever_if_unproven(Session& session) {
  if (!session.losses.is_unproven) {
    return false;
  }
  const Failure cause = Failure::of(ECONNRESET, "its connection ended before it had acknowledged completed sends");
  session.losses.is_unreported = true;
  end(session, {Failure::of(ECONNRESET, severed_reason)});
  sever(session, cause);
  return true;
}

void SessionTable::rename(Identity before, Identity after) {
  std::vector<Identity> names;
  for (const auto& alias : aliases_) {
    if (alias.second == before) {
      names.push_back(alias.first);
    }
  }
  if (names.empty()) {
    names.push_back(before);
  }
  // Everything that can fail comes first, so that no operation is left with a session that nobody dials.
  std::vector<std::pair<Session*, Session*>> heirs;
  for (auto old = sessions_.lower_bound({before, 0}); old != sessions_.end() && old->first.identity == before; ++old) {
    if (old->second->link() == nullptr) {
      Session& heir = session({after, old->first.context});
      std::for_each(names.begin(), names.end(), [&](Identity name) { heir.add_alias(name); });
      heirs.emplace_back(old->second.get(), &heir);
    }
  }
  for (const Identity name : names) {
    aliases_[name] = after;
  }
  owner_.on_renamed(before, after);
  for (const auto& [old, heir] : heirs) {
    if (!heir->has_secret() && old->address().kind != Address::Kind::none) {
      heir->set_address(old->address(), false);
    }
    const bool was_dialling = old->is_dialling();
    old->call_off();
    // What was lost on the way to this host and port may have been meant for the endpoint that is there now.
    if (old->is_placeholder() && old->is_severed()) {
      old->restore(SessionState::idle);
      if (heir->link() != nullptr || heir->is_dialling()) {
        end(*heir, {Failure::of(ECONNRESET, severed_reason)});
      }
      sever(*heir, old->losses.cause);
    }
    heir->take_over(*old);
    release(*old);
    if (was_dialling) {
      connect(*heir);
    }
  }
}

void SessionTable::learn_places(Identity identity, const Address& name) {
  const Identity own = connections_.own_key().identity;
  // A statement under this endpoint's own identity is ignored. Its places are known already, and a false one would
  // bring messages for another endpoint back here.
  if (identity == own) {
    return;
  }
  for (const os::Ip& ip : name.candidates()) {
    const Identity place = identity_of(ip, name.port);
    const Identity before = resolve(place);
    // Any address but the best may be one that every node has, such as docker0's.
    if (before == own || (before != place && before != identity && ip != name.candidates().front())) {
      continue;
    }
    // A host and port that belongs to a connected peer is not reassigned on another peer's claim.
    const auto [holder, holders_end] = sessions_with(before);
    const Link* const held = holder != holders_end ? holder->second->link() : nullptr;
    if (before != identity && (held == nullptr || held->state() != Link::State::open)) {
      rename(before, identity);
    }
    for (auto [next, last] = sessions_with(identity); next != last && resolve(place) == identity; ++next) {
      next->second->add_alias(place);
    }
  }
}

void SessionTable::release(Session& session) {
  enlist<Unused>(unused_, session);
  scheduler_.defer(*this);
}

// Frees the sessions that nothing needs. Without memory for their records, they stay as they are.
void SessionTable::do_chore() try {
  while (Session* session = take_first(unused_)) {
    const bool is_active =
        session->link() != nullptr || session->is_dialling() || static_cast<Hook<ToNotify>&>(*session).is_linked();
    // A severed placeholder has to hand its loss on to whoever turns out to listen there.
    if (!is_active && !(session->is_placeholder() && session->is_severed()) && !session->is_needed()) {
      departed_.remember(*session);
      sessions_.erase(PeerKey(session->key()));
    }
  }
  if (aliases_.size() > 2 * aliases_kept_ + 256) {
    forget_aliases();
  }
} catch (const std::bad_alloc&) {
  os::inform("no memory to tidy the table of peers");
}

// A receive that is directed at a departed endpoint needs the alias, to pass to that endpoint's successor.
void SessionTable::forget_aliases() {
  const std::unordered_set<Identity> awaited = owner_.awaited_sources();
  std::erase_if(aliases_, [&](const auto& alias) {
    const auto [first, last] = sessions_with(alias.second);
    return first == last && !awaited.contains(alias.second) && alias.second != connections_.own_key().identity;
  });
  aliases_kept_ = aliases_.size();
}

}  // namespace weft::link
