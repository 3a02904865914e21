#include "link/setup/switchboard.hpp"

#include <sodium.h>

#include <cerrno>

#include "link/hub.hpp"
#include "link/shm/shm_link.hpp"
#include "link/tcp/tcp_link.hpp"
#include "os/error.hpp"
#include "os/log.hpp"

namespace weft::link {
namespace {

// Connections refused for this long mean that the peer's process is gone, and not that a filter was reloading.
constexpr Duration patience = 500ms;

tcp::TcpLink* as_tcp(Link* link) {
  return link != nullptr && link->path() == Path::tcp ? static_cast<tcp::TcpLink*>(link) : nullptr;
}

// A dialler that appears under an address which is not its own is behind NAT, where it cannot be probed.
std::optional<os::SocketAddress> route_back(Handshake& handshake) {
  const Address& name = handshake.statement().name;
  os::SocketAddress route = handshake.stream()->remote_address();
  route.port = name.port;
  const auto candidates = name.candidates();
  if (std::count(candidates.begin(), candidates.end(), route.ip) != 0) {
    return route;
  }
  if (!route.ip.is_loopback()) {
    return std::nullopt;
  }
  // It is on this node, but may listen on its own addresses alone.
  route.ip = candidates.empty() || candidates.front().needs_scope() ? route.ip : candidates.front();
  return route;
}

}  // namespace

Switchboard::Switchboard(Hub& hub, std::shared_ptr<Port> port, uint8_t context)
    : Task(port->service()), hub_(hub), port_(std::move(port)), context_(context) {
  if (port_->role() != Port::Role::passive) {
    port_->join(context, *this);
  }
}

Switchboard::~Switchboard() { port_->leave(*this); }

void Switchboard::request(Contact& contact) {
  contact.dial_ticket_ = ++last_ticket_;
  enlist<Wishing>(wishing_, contact);
  post();
}

void Switchboard::run(Time now) {
  const std::lock_guard lock(hub_.lock());
  while (!wishing_.empty()) {
    Contact& contact = wishing_.front();
    if (contact.is_dialling()) {
      auto dial = std::make_unique<Dial>(service(), static_cast<Dial::Client&>(*this), port_->credentials(),
                                         hub_.options(), plan_for(contact, now));
      const Dial* const key = dial.get();
      errands_.emplace(key, Errand{contact.key(), contact.dial_ticket_, std::move(dial)});
    }
    wishing_.pop_front();
  }
}

Dial::Plan Switchboard::plan_for(Contact& contact, Time now) {
  const Address& address = contact.address_;
  Session& session = contact.session_;
  Dial::Plan plan{
      .hello = {.to = contact.key().identity, .from_context = context_, .to_context = contact.key().context},
      .last_heard = now,
      .timeout = hub_.options().silence_max(contact.is_named()),
      .patience = patience};
  if (const tcp::TcpLink* link = as_tcp(contact.link())) {
    plan.hello.purpose = session.dialled ? Purpose::resume : Purpose::probe;
    plan.last_heard = now - link->silence();
    plan.routes.assign(session.route ? 1 : 0, session.route.value_or(os::SocketAddress{}));
  } else {
    session = {.dialled = true, .by_place = !contact.has_secret()};
    randombytes_buf(session.id.data(), session.id.size());
    plan.hello.purpose = port_->role() == Port::Role::active ? Purpose::connection : Purpose::session;
    plan.routes = Dial::routes_to(address, service().network());
    // An open endpoint's Unix socket is unknown until a first dial has learnt its identity.
    plan.local_name = hub_.options().shared_memory && !contact.is_placeholder_ ? contact.key().identity : 0;
    plan.hello.to = session.by_place ? 0 : plan.hello.to;
    // A closed endpoint that has died never comes back, so one refusal confirms it.
    plan.patience = contact.has_failed() && !session.by_place ? Duration::zero() : patience;
  }
  plan.hello.session = session.id;
  plan.secret = session.dialled && !session.by_place ? std::optional(address.secret) : std::nullopt;
  return plan;
}

Contact* Switchboard::contact_of(const Dial& dial) {
  const Errand& errand = errands_.at(&dial);
  Contact* const contact = hub_.find(errand.peer);
  return contact != nullptr && contact->dial_ticket_ == errand.ticket ? contact : nullptr;
}

void Switchboard::call_off(Contact& contact) {
  if (std::exchange(contact.dial_ticket_, 0) != 0) {
    std::erase_if(errands_, [&](const auto& entry) { return entry.second.peer == contact.key(); });
  }
}

Statement Switchboard::statement() const {
  Statement statement;
  statement.set_application_data(application_data_);
  return statement;
}

std::optional<int> Switchboard::identified(Dial& dial, Handshake& handshake) {
  const std::lock_guard lock(hub_.lock());
  Contact* const contact = contact_of(dial);
  if (contact == nullptr) {
    return std::nullopt;
  }
  if (const Identity identity = handshake.challenge().identity; identity != contact->key().identity) {
    hub_.rename(contact->key().identity, identity);  // The peer is dialled afresh under its real name.
    hub_.settle();
    return std::nullopt;
  }
  if (contact->has_secret() && !handshake.identity_proof().is_from(contact->address_.secret)) {
    return EACCES;
  }
  if (contact->history_.loss) {
    hub_.refuse_severed(*contact);
    return std::nullopt;
  }
  Statement mine = statement();
  std::vector<int> descriptors;
  try {
    if (handshake.hello().path == Path::shm) {
      descriptors.push_back(hub_.rota().commons().descriptor());
    }
    hub_.rota().poller();
  } catch (const os::Error& error) {
    return error.code();
  }
  if (tcp::TcpLink* link = as_tcp(contact->link())) {
    mine.received = link->suspend();
  }
  contact->session_.stated = true;
  return handshake.state(mine, descriptors);
}

void Switchboard::connected(Dial& dial, Handshake& handshake, const os::SocketAddress& route) {
  const std::lock_guard lock(hub_.lock());
  Contact* const contact = contact_of(dial);
  if (contact == nullptr) {
    return;
  }
  contact->dial_ticket_ = 0;
  const auto& passed = handshake.descriptors();
  const Network& network = service().network();
  try {
    if (contact->link() != nullptr) {
      resume(*contact, handshake);
    } else if (handshake.hello().path == Path::tcp) {
      contact->session_.route = route;
      attach(*contact, std::make_unique<tcp::TcpLink>(hub_.rota(), *contact, network, true), handshake);
    } else {
      const shm::ShmLink::Memory memory{passed.at(0), passed.at(1), true};
      attach(*contact, std::make_unique<shm::ShmLink>(hub_.rota(), *contact, *handshake.stream(), memory, network),
             handshake);
    }
  } catch (const std::exception& error) {
    hub_.fail(*contact, Failure::of(os::code_of(error), error.what()));
  }
  hub_.settle();
}

void Switchboard::failed(Dial& dial, const Dial::Verdict& verdict) {
  const std::lock_guard lock(hub_.lock());
  if (Contact* const contact = contact_of(dial)) {
    hub_.on_dial_failed(*contact, verdict);
    hub_.settle();
  }
}

// An outage silences many peers at once, and one line stands for them all.
void Switchboard::is_overdue(Dial& dial, const os::Text& why) {
  const std::lock_guard lock(hub_.lock());
  if (const Contact* const contact = contact_of(dial)) {
    const Time now = service().network().now();
    const bool is_first = now >= next_complaint_;
    next_complaint_ = is_first ? now + 30s : next_complaint_;
    os::log(is_first && hub_.options().warns ? os::Severity::alert : os::Severity::warning, contact->name(), " ", why);
  }
}

bool Switchboard::knows_session(const Hello& hello) {
  const std::lock_guard lock(hub_.lock());
  const Contact* const contact = hub_.find({hello.from, hello.from_context});
  return contact != nullptr && contact->session_.id == hello.session &&
         (contact->link() != nullptr || contact->is_dialling());
}

bool Switchboard::admit(Handshake& handshake) {
  const std::lock_guard lock(hub_.lock());
  hub_.settle();
  const Hello& hello = handshake.hello();
  std::optional<Status> status;
  try {
    status = answer(hub_.find({hello.from, hello.from_context}), handshake);
  } catch (const std::exception& error) {
    os::warn("cannot take a connection: ", error.what());
    status = os::code_of(error) == EMFILE ? Status::no_descriptors : Status::no_resources;
  }
  if (status && status != Status::accepted && handshake.stream()) {
    handshake.state({.status = *status});
  }
  hub_.settle();
  return status == Status::accepted;
}

std::optional<Status> Switchboard::answer(Contact* known, Handshake& handshake) {
  const Hello& hello = handshake.hello();
  const PeerKey key{hello.from, hello.from_context};
  if (known != nullptr && known->has_secret() && !handshake.identity_proof().is_from(known->address_.secret)) {
    return Status::wrong_key;
  }
  // Only the side that knows of a loss has to remember it, so a stranger's notice leaves nothing behind.
  if (handshake.statement().status == Status::severed) {
    Contact& contact = hub_.contact(key);
    hub_.release(contact);
    learn_name(contact, handshake.statement());
    call_off(contact);
    hub_.on_dial_failed(contact, {Failure::of(ECONNRESET, severed_reason), Status::severed});
    return Status::severed;
  }
  if (const Status status = hub_.has_lost(key) ? Status::severed : judge(known, handshake);
      status != Status::accepted) {
    return status;
  }
  // The same session is also asked for anew by a dialler that never got the verdict.
  const bool resumes = known != nullptr && as_tcp(known->link()) != nullptr && known->session_.id == hello.session &&
                       hello.path == Path::tcp;
  return resumes ? accept_resumed(*known, handshake) : accept_new(hub_.contact(key), handshake);
}

Status Switchboard::judge(const Contact* contact, const Handshake& handshake) const {
  const Hello& hello = handshake.hello();
  const bool linked = contact != nullptr && contact->link() != nullptr;
  const bool same_session = linked && contact->session_.id == hello.session && !contact->session_.dialled;
  if (hello.purpose == Purpose::resume && !(same_session && contact->link()->path() == hello.path)) {
    return Status::no_session;
  }
  if (linked && handshake.statement().serial < contact->session_.peer_serial) {
    return Status::crossed;  // A dial that the peer has since called off.
  }
  if (!linked && contact != nullptr && contact->is_dialling()) {
    // Of two dials that have both gone past the challenge, the one from the lower name stands.
    return contact->session_.stated && own_key() < contact->key() ? Status::crossed : Status::accepted;
  }
  const bool is_self = PeerKey{hello.from, hello.from_context} == own_key() && hello.purpose == Purpose::session;
  if (same_session || !(hub_.is_closing() || is_self)) {
    return Status::accepted;
  }
  return hub_.farewell() == Farewell::closed ? Status::closing : Status::not_listening;
}

std::optional<Status> Switchboard::accept_new(Contact& contact, Handshake& handshake) {
  const Network& network = service().network();
  Rota& rota = hub_.rota();
  hub_.release(contact);  // In case this comes to nothing.
  rota.poller();
  if (contact.link() != nullptr) {
    hub_.fail(contact, Failure::of(ECONNRESET, "it has given up the session"));
    hub_.settle();
  }
  if (contact.history_.loss) {
    return Status::severed;
  }
  Session session{.id = handshake.hello().session};
  std::unique_ptr<Link> link;
  if (handshake.hello().path == Path::tcp) {
    session.route = route_back(handshake);
    link = std::make_unique<tcp::TcpLink>(rota, contact, network, session.route.has_value());
    if (handshake.state(statement()) != 0) {
      return std::nullopt;
    }
  } else {
    const os::Descriptor pair = shm::ShmLink::create_pair();
    const shm::ShmLink::Memory memory{pair, handshake.descriptors().at(0), false};
    link = std::make_unique<shm::ShmLink>(rota, contact, *handshake.stream(), memory, network);
    if (handshake.state(statement(), std::array{pair.get(), rota.commons().descriptor()}) != 0) {
      return std::nullopt;
    }
  }
  call_off(contact);
  contact.session_ = session;
  attach(contact, std::move(link), handshake);
  return Status::accepted;
}

std::optional<Status> Switchboard::accept_resumed(Contact& contact, Handshake& handshake) {
  Statement mine = statement();
  mine.received = as_tcp(contact.link())->suspend();
  if (handshake.state(mine) != 0) {
    as_tcp(contact.link())->break_off();
    return std::nullopt;
  }
  call_off(contact);
  resume(contact, handshake);
  return Status::accepted;
}

void Switchboard::resume(Contact& contact, Handshake& handshake) {
  contact.session_.peer_serial = handshake.statement().serial;
  contact.link()->take_stream(std::move(handshake.stream()), handshake.statement().received);
}

void Switchboard::learn_name(Contact& contact, const Statement& theirs) {
  contact.process_ = os::Text(theirs.process.data()).view();
  std::replace(contact.process_.begin(), contact.process_.end(), ' ', '_');
}

void Switchboard::attach(Contact& contact, std::unique_ptr<Link> link, Handshake& handshake) {
  const Statement& theirs = handshake.statement();
  contact.link_ = std::move(link);
  contact.failed_ = false;
  contact.history_ = {};
  contact.session_.peer_proof = handshake.identity_proof();
  contact.listens_at_ = theirs.name;
  resume(contact, handshake);
  try {
    learn_name(contact, theirs);
    os::inform("connected to ", contact.name(), " over ", name_of(contact.link()->path()));
    contact.on_connected(theirs.application_data());
    if (theirs.name.kind == Address::Kind::open) {
      hub_.learn_places(contact.key().identity, theirs.name);
    }
  } catch (const std::bad_alloc&) {
    hub_.fail(contact, Failure::of(ENOMEM, "this process has no memory left for the connection"));
  }
}

}  // namespace weft::link
