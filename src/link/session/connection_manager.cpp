#include "link/session/connection_manager.hpp"

#include <sodium.h>

#include <cerrno>

#include "link/session/session_table.hpp"
#include "link/shm/shm_link.hpp"
#include "link/tcp/tcp_link.hpp"
#include "os/error.hpp"
#include "os/log.hpp"

namespace weft::link {
namespace {

// Connections refused for this long mean that the peer's process is gone, and not that a filter was reloading.
constexpr Duration patience = 500ms;

tcp::TcpLink* as_tcp(Link* link) { return tcp::TcpLink::of(link); }

// Behind NAT, the addresses that a peer knows for itself may be anybody's.
bool is_told_by(const Address& name, const os::SocketAddress& place) {
  const auto candidates = name.candidates();
  return place.port == name.port && std::count(candidates.begin(), candidates.end(), place.ip) != 0;
}

bool has_other_addresses(const Address& name, const os::SocketAddress& place) {
  return name.candidate_count > 1 && is_told_by(name, place);
}

bool is_in_epoch(const Session* session, const Hello& hello) {
  const Link* const link = session != nullptr ? as_tcp(session->link()) : nullptr;
  return link != nullptr && link->state() == Link::State::open && session->terms.id == hello.session &&
         session->terms.epoch() == hello.epoch;
}

// A dialler that appears under an address which is not its own is behind NAT, where it cannot be probed.
std::optional<Route> route_back(Handshake& handshake) {
  const Address& name = handshake.statement().name;
  os::SocketAddress place = handshake.stream()->remote_address();
  place.port = name.port;
  if (is_told_by(name, place)) {
    return Route{place};
  }
  if (!place.ip.is_loopback()) {
    return std::nullopt;
  }
  // It is on this node, but may listen on its own addresses alone.
  const auto candidates = name.candidates();
  place.ip = candidates.empty() || candidates.front().needs_scope() ? place.ip : candidates.front();
  return Route{place};
}

}  // namespace

ConnectionManager::ConnectionManager(SessionTable& table, std::shared_ptr<Port> port, uint8_t context)
    : Task(port->service()), table_(table), port_(std::move(port)), context_(context) {
  if (port_->role() != Port::Role::passive) {
    port_->join(context, *this);
  }
}

ConnectionManager::~ConnectionManager() { port_->leave(*this); }

uint64_t ConnectionManager::request(Session& session) {
  enlist<ToDial>(to_dial_, session);
  post();
  return ++last_ticket_;
}

void ConnectionManager::run(Time now) {
  const std::lock_guard lock(table_.lock());
  while (!to_dial_.empty()) {
    Session& session = to_dial_.front();
    if (session.is_dialling()) {
      auto dial = std::make_unique<Dial>(service(), static_cast<Dial::Client&>(*this), port_->credentials(),
                                         table_.scheduler().options(), plan_for(session, now));
      const Dial* const key = dial.get();
      dials_.emplace(key, PendingDial{session.key(), session.ticket(), std::move(dial)});
    }
    to_dial_.pop_front();
  }
}

Dial::Plan ConnectionManager::plan_for(Session& session, Time now) {
  const Address& address = session.address();
  Terms& terms = session.terms;
  Dial::Plan plan{
      .hello = {.to = session.key().identity, .from_context = context_, .to_context = session.key().context},
      .last_heard = now,
      .timeout = table_.scheduler().options().silence_max(session.is_named()),
      .patience = patience};
  if (const tcp::TcpLink* link = as_tcp(session.link())) {
    plan.distrusts_first = link->distrusts_route();
    plan.hello.purpose = terms.dialled ? Purpose::resume : Purpose::probe;
    plan.last_heard = now - link->silence();
    plan.hello.epoch = terms.epoch();
    plan.routes = routes_to_resume(session);
    plan.proven = session.proven_ips();
  } else {
    terms = {.dialled = true, .by_place = !session.has_secret()};
    randombytes_buf(terms.id.data(), terms.id.size());
    plan.hello.purpose = port_->role() == Port::Role::active ? Purpose::connection : Purpose::session;
    plan.routes = Dial::routes_to(address, service().network());
    // An open endpoint's Unix socket is unknown until a first dial has learnt its identity.
    plan.local_name =
        table_.scheduler().options().shared_memory && !session.is_placeholder() ? session.key().identity : 0;
    plan.hello.to = terms.by_place ? 0 : plan.hello.to;
    // An endpoint with a secret never comes back once it has gone, so after a first failure one refusal is enough.
    plan.patience = session.state() != SessionState::connecting && !terms.by_place ? Duration::zero() : patience;
  }
  plan.hello.session = terms.id;
  plan.secret = terms.dialled && !terms.by_place ? std::optional(address.secret) : std::nullopt;
  return plan;
}

std::vector<os::SocketAddress> ConnectionManager::places_of(const Session& session) const {
  const std::optional<Route>& route = session.terms.route;
  if (!route || !has_other_addresses(session.listens_at(), route->remote)) {
    return route ? std::vector{route->remote} : std::vector<os::SocketAddress>();
  }
  std::vector<os::SocketAddress> places = Dial::places_of(session.listens_at(), service().network());
  // An address that both nodes have, such as docker0's, leads back here.
  const std::vector<os::Ip> own = port_->credentials().address.candidates();
  std::erase_if(places, [&](const os::SocketAddress& place) {
    return place.ip != route->remote.ip && std::count(own.begin(), own.end(), place.ip) != 0;
  });
  return places;
}

// A rail that is down now may be the first to come back, so its address is tried too.
std::vector<Route> ConnectionManager::routes_to_resume(const Session& session) const {
  const std::optional<Route>& last = session.terms.route;
  std::vector<Route> routes(last ? 1 : 0, last.value_or(Route{}));
  const auto add = [&](const Route& route) {
    if (std::count(routes.begin(), routes.end(), route) == 0) {
      routes.push_back(route);
    }
  };
  if (const auto places = places_of(session); places.size() > 1) {
    for (const Rail& rail : service().network().rails_to(places, table_.scheduler().options())) {
      add(rail.route);
    }
    std::for_each(places.begin(), places.end(), [&](const os::SocketAddress& place) { add({place}); });
  }
  return routes;
}

void ConnectionManager::note_route(Session& session, const Route& route) {
  Terms& terms = session.terms;
  const Route last = std::exchange(terms.route, route).value_or(route);
  if (last != route) {
    session.note_found_at(last.remote.ip);
    os::inform("the connection with ", session.name(), " has failed over to ", route.remote.text());
    terms.home =
        terms.home ? std::move(terms.home) : std::unique_ptr<Terms::Home>(new (std::nothrow) Terms::Home{last});
  }
  if (terms.home && terms.home->route == route) {
    terms.home.reset();
  } else if (terms.home) {
    terms.home->next_scout = service().network().now() + terms.scout_pause;
    table_.lanes().attend(session);
  }
}

std::unique_ptr<Link> ConnectionManager::make_tcp_link(Session& session, const std::optional<Route>& route,
                                                       const Address& name) const {
  using enum tcp::TcpLink::Reach;
  const auto reach = !route ? never : has_other_addresses(name, route->remote) ? several_addresses : one_address;
  return std::make_unique<tcp::TcpLink>(table_.scheduler(), session, table_.rails(), reach);
}

Session* ConnectionManager::session_of(const Dial& dial) {
  const PendingDial& pending = dials_.at(&dial);
  Session* const session = table_.find(pending.peer);
  return session != nullptr && session->ticket() == pending.ticket ? session : nullptr;
}

void ConnectionManager::drop_dials(const Session& session) {
  if (session.is_dialling()) {
    std::erase_if(dials_, [&](const auto& entry) { return entry.second.peer == session.key(); });
  }
}

Statement ConnectionManager::statement() const {
  Statement statement{.allows_plaintext = !table_.scheduler().options().encrypts};
  statement.set_application_data(application_data_);
  return statement;
}

std::optional<int> ConnectionManager::identified(Dial& dial, Handshake& handshake) {
  const std::lock_guard lock(table_.lock());
  Session* const session = session_of(dial);
  if (session == nullptr) {
    return std::nullopt;
  }
  // Anyone can answer at a host and port with any identity.
  if (handshake.challenge().identity != session->key().identity) {
    return handshake.state({.status = Status::inquiry});
  }
  if (session->has_secret() && !handshake.identity_proof().is_from(session->address().secret)) {
    return EACCES;
  }
  if (table_.sever_if_unproven(*session)) {
    return std::nullopt;
  }
  if (session->is_severed()) {
    table_.refuse_severed(*session);
    return std::nullopt;
  }
  Statement mine = statement();
  std::vector<int> descriptors;
  try {
    if (handshake.hello().path == Path::shm) {
      descriptors.push_back(shm::SharedSegment::of(table_.scheduler()).descriptor());
    }
    table_.scheduler().poller();
  } catch (const os::Error& error) {
    return error.code();
  }
  if (tcp::TcpLink* link = as_tcp(session->link())) {
    mine.resumption = link->suspend();
    mine.session_proof = handshake.session_proof(session->terms.session_key);
  }
  session->terms.stated = true;
  return handshake.state(mine, descriptors);
}

void ConnectionManager::connected(Dial& dial, Handshake& handshake, const Route& route) {
  const std::lock_guard lock(table_.lock());
  Session* const session = session_of(dial);
  if (session == nullptr) {
    return;
  }
  if (handshake.challenge().identity != session->key().identity) {
    table_.fail(*session, Failure::of(EPROTO, "it accepted a connection that was not asked for"));
    return;
  }
  if (session->link() != nullptr && !handshake.has_proved_session(session->terms.session_key)) {
    table_.fail(*session,
                Failure::of(EACCES, "something else has answered in its place, and does not know the session"));
    return;
  }
  const auto& passed = handshake.descriptors();
  try {
    if (session->link() != nullptr) {
      session->link_up(nullptr);
      give_stream(*session, handshake);
      note_route(*session, route);
    } else if (handshake.hello().path == Path::tcp) {
      session->terms.route = route;
      attach(*session, make_tcp_link(*session, route, handshake.statement().name), handshake);
    } else {
      const shm::ShmLink::Memory memory{passed.at(0), passed.at(1), true};
      attach(*session, std::make_unique<shm::ShmLink>(table_.scheduler(), *session, *handshake.stream(), memory),
             handshake);
    }
  } catch (const std::exception& error) {
    table_.fail(*session, Failure::of(os::code_of(error), error.what()));
  }
  table_.scheduler().settle();
}

void ConnectionManager::failed(Dial& dial, const Dial::Verdict& verdict) {
  const std::lock_guard lock(table_.lock());
  if (Session* const session = session_of(dial)) {
    if (verdict.status == Status::inquiry && verdict.identity != session->key().identity) {
      table_.rename(session->key().identity, verdict.identity);  // The peer is dialled afresh under its real name.
    } else {
      table_.on_dial_failed(*session, verdict);
    }
    table_.scheduler().settle();
  }
}

// An outage silences many peers at once, and one line stands for them all.
void ConnectionManager::on_overdue(Dial& dial, const os::Text& why) {
  const std::lock_guard lock(table_.lock());
  if (const Session* const session = session_of(dial)) {
    const Time now = service().network().now();
    const bool is_first = now >= next_complaint_;
    next_complaint_ = is_first ? now + 30s : next_complaint_;
    os::log(is_first && table_.scheduler().options().warns ? os::Severity::job_alert : os::Severity::warning,
            session->name(), " ", why);
  }
}

// Only the dialler resumes, and if it has nothing to send it would be slow to notice that its socket is lost.
bool ConnectionManager::on_probe(const Hello& hello) {
  const std::lock_guard lock(table_.lock());
  const Session* const session = table_.find({hello.from, hello.from_context});
  const bool is_known = session != nullptr && session->terms.id == hello.session &&
                        (session->link() != nullptr || session->is_dialling());
  if (is_in_epoch(session, hello)) {
    as_tcp(session->link())->break_off(BreakCause::hang_up);
    table_.scheduler().settle();
  }
  return is_known;
}

std::optional<Secret> ConnectionManager::lane_key(const Hello& hello) {
  const std::lock_guard lock(table_.lock());
  const Session* const session = table_.find({hello.from, hello.from_context});
  return is_in_epoch(session, hello) ? std::optional(session->terms.lane_key) : std::nullopt;
}

bool ConnectionManager::admit(Handshake& handshake) {
  const std::lock_guard lock(table_.lock());
  table_.scheduler().settle();
  const Hello& hello = handshake.hello();
  std::optional<Status> status;
  try {
    status = answer(table_.find({hello.from, hello.from_context}), handshake);
  } catch (const std::exception& error) {
    os::warn("cannot take a connection: ", error.what());
    status = os::code_of(error) == EMFILE ? Status::no_descriptors : Status::no_resources;
  }
  if (status && status != Status::accepted && handshake.stream()) {
    handshake.state({.status = *status});
  }
  table_.scheduler().settle();
  return status == Status::accepted;
}

std::optional<Status> ConnectionManager::answer(Session* known, Handshake& handshake) {
  const Hello& hello = handshake.hello();
  const PeerKey key{hello.from, hello.from_context};
  if (hello.purpose == Purpose::lane) {
    return accept_lane(known, handshake);
  }
  if (known != nullptr && known->has_secret() && !handshake.identity_proof().is_from(known->address().secret)) {
    return Status::wrong_key;
  }
  // The peer says that completed sends were lost. It remembers that itself, so the session here is released again, and
  // a stranger's notice costs no memory.
  if (handshake.statement().status == Status::severed) {
    Session& session = table_.session(key);
    table_.release(session);
    session.introduce(handshake.statement().process.data(), handshake.statement().name, -1);
    drop_dials(session);
    table_.on_dial_failed(session, {Failure::of(ECONNRESET, severed_reason), Status::severed});
    return Status::severed;
  }
  if (const Status status = table_.is_severed(key) ? Status::severed : judge(known, handshake);
      status != Status::accepted) {
    return status;
  }
  // A dialler that never got the verdict asks for the same session again, as a new one. That counts as a resume too.
  const bool resumes = known != nullptr && as_tcp(known->link()) != nullptr && known->terms.id == hello.session &&
                       hello.path == Path::tcp &&
                       (hello.purpose == Purpose::resume || !as_tcp(known->link())->has_received());
  return resumes ? accept_resumed(*known, handshake) : accept_new(table_.session(key), handshake);
}

Status ConnectionManager::judge(const Session* session, const Handshake& handshake) const {
  const Hello& hello = handshake.hello();
  const bool linked = session != nullptr && session->link() != nullptr;
  const bool same_session = linked && session->terms.id == hello.session && !session->terms.dialled;
  if (hello.purpose == Purpose::resume && !(same_session && session->link()->path() == hello.path &&
                                            handshake.has_proved_session(session->terms.session_key))) {
    return Status::no_session;
  }
  if (linked && handshake.statement().serial < session->terms.peer_serial) {
    return Status::crossed;  // A dial that the peer has since called off.
  }
  if (!linked && session != nullptr && session->is_dialling()) {
    // Both sides are dialling. If both dials are past the challenge, the one from the lower PeerKey is kept.
    return session->terms.stated && own_key() < session->key() ? Status::crossed : Status::accepted;
  }
  const bool is_self = PeerKey{hello.from, hello.from_context} == own_key() && hello.purpose == Purpose::session;
  if (same_session || !(table_.farewell() || is_self)) {
    return Status::accepted;
  }
  return table_.farewell() == Farewell::closed ? Status::closing : Status::not_listening;
}

std::optional<Status> ConnectionManager::accept_new(Session& session, Handshake& handshake) {
  PollScheduler& scheduler = table_.scheduler();
  table_.release(session);  // In case this comes to nothing.
  scheduler.poller();
  if (session.link() != nullptr) {
    table_.fail(session, Failure::of(ECONNRESET, "it has given up the session"));
    table_.scheduler().settle();
  }
  if (table_.sever_if_unproven(session) || session.is_severed()) {
    return Status::severed;
  }
  Terms terms{.id = handshake.hello().session};
  std::unique_ptr<Link> link;
  if (handshake.hello().path == Path::tcp) {
    terms.route = route_back(handshake);
    link = make_tcp_link(session, terms.route, handshake.statement().name);
    if (handshake.state(statement()) != 0) {
      return std::nullopt;
    }
  } else {
    const os::Descriptor pair = shm::ShmLink::create_pair();
    const shm::ShmLink::Memory memory{pair, handshake.descriptors().at(0), false};
    link = std::make_unique<shm::ShmLink>(scheduler, session, *handshake.stream(), memory);
    if (handshake.state(statement(), std::array{pair.get(), shm::SharedSegment::of(scheduler).descriptor()}) != 0) {
      return std::nullopt;
    }
  }
  drop_dials(session);
  session.terms = std::move(terms);
  attach(session, std::move(link), handshake);
  return Status::accepted;
}

std::optional<Status> ConnectionManager::accept_resumed(Session& session, Handshake& handshake) {
  Statement mine = statement();
  if (const std::optional<Route> route = route_back(handshake)) {
    session.terms.route = route;
  }
  mine.resumption = as_tcp(session.link())->suspend();
  mine.session_proof = handshake.session_proof(session.terms.session_key);
  if (handshake.state(mine) != 0) {
    as_tcp(session.link())->break_off(BreakCause::hang_up);
    return std::nullopt;
  }
  drop_dials(session);
  session.link_up(nullptr);
  give_stream(session, handshake);
  return Status::accepted;
}

std::optional<Status> ConnectionManager::accept_lane(Session* session, Handshake& handshake) {
  if (!is_in_epoch(session, handshake.hello())) {
    return Status::no_session;
  }
  tcp::TcpLink& link = *as_tcp(session->link());
  LaneBudget::Permit permit = service().network().lane_budget.take(service().network().now());
  if (!permit || !link.takes_inbound_lane(service().network().now()) || table_.scheduler().options().streams_max == 1) {
    return Status::no_resources;
  }
  session->note_found_at(handshake.stream()->remote_address().ip);
  if (handshake.state(statement()) != 0) {
    return std::nullopt;
  }
  link.add_inbound_lane({std::move(handshake.stream()), handshake.traffic_secrets()}, std::move(permit));
  return Status::accepted;
}

void ConnectionManager::give_stream(Session& session, Handshake& handshake) {
  const Statement& theirs = handshake.statement();
  Terms& terms = session.terms;
  const bool is_first = handshake.hello().purpose != Purpose::resume;
  // A peer that has not proved the session can have received nothing of it.
  const Resumption resumption = is_first ? Resumption() : theirs.resumption;
  terms.lane_key = handshake.lane_key();
  terms.peer_serial = theirs.serial;
  if (is_first) {
    terms.session_key = terms.lane_key;
    terms.peer_proof = handshake.identity_proof();
  }
  if (tcp::TcpLink* const link = as_tcp(session.link())) {
    link->resume({std::move(handshake.stream()), handshake.traffic_secrets()}, resumption);
  } else {
    session.link()->take_stream(std::move(handshake.stream()), resumption.received);
  }
}

void ConnectionManager::attach(Session& session, std::unique_ptr<Link> link, Handshake& handshake) {
  const Statement& theirs = handshake.statement();
  session.link_up(std::move(link));
  give_stream(session, handshake);
  try {
    session.introduce(theirs.process.data(), theirs.name, port_->credentials().place.rank_of(theirs.place));
    os::inform("connected to ", session.name(), " over ", name_of(session.link()->path()));
    session.on_connected(theirs.application_data());
    if (theirs.name.kind == Address::Kind::open) {
      table_.learn_places(session.key().identity, theirs.name);
    }
  } catch (const std::bad_alloc&) {
    table_.fail(session, Failure::of(ENOMEM, "this process has no memory left for the connection"));
  }
}

}  // namespace weft::link
