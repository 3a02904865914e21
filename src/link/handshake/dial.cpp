#include "link/handshake/dial.hpp"

#include <cerrno>

#include "os/error.hpp"
#include "os/log.hpp"

namespace weft::link {
namespace {

// The next address is tried when the one before has not connected for this long, or has connected and said nothing.
constexpr Duration stagger = 250ms;
constexpr Duration stagger_in_session = 100ms;
constexpr Duration stagger_when_connected = 1s;
// A refusal at one address outweighs silence at another once two repeated SYNs have gone unanswered.
constexpr Duration refusal_beside_silence = 3500ms;
constexpr Duration overdue_after = 30s;
constexpr int hang_ups_until_refusal = 8;
// These take about 6 s.
constexpr int damaged_handshakes_max = 64;
constexpr Duration pause_in_distrust = 20ms;

struct Refusal {
  int code;
  bool is_final;
  const char* reason;
};

Refusal meaning_of(Status status) {
  switch (status) {
    case Status::wrong_endpoint:
      return {ECONNREFUSED, false, "another endpoint listens there"};
    case Status::closed_to_strangers:
      return {EACCES, false, "the endpoint there is closed: it takes only peers that have its address from fi_getname"};
    case Status::not_listening:
      return {ECONNREFUSED, false, "the endpoint there takes no more peers, or is of another type"};
    case Status::closing:
      return {ECONNREFUSED, false, "the endpoint there is closing"};
    case Status::severed:
      return {ECONNRESET, true, severed_reason};
    case Status::no_descriptors:
      return {EMFILE, false, "its process has run out of file descriptors; raise its limit with ulimit -n"};
    case Status::no_resources:
      return {ENOMEM, false, "its process has run out of memory, or has too many connections waiting"};
    case Status::wrong_key:
      return {EACCES, true, "its authorization key or FI_WEFT_KEY differs from this endpoint's"};
    case Status::no_context:
      return {EINVAL, true, "it has no receive context of that index"};
    case Status::no_session:
      return {ECONNRESET, true, "it has given up the session"};
    case Status::inquiry:
      return {ECONNREFUSED, true, "it goes by another name"};
    case Status::rejected:
      return {ECONNREFUSED, true, "its application rejected the connection"};
    default:
      return {EPROTO, false, "it gave an answer that has no meaning"};
  }
}

}  // namespace

Dial::Dial(Service& service, Client& client, Credentials& own, const Options& options, const Plan& plan)
    : Task(service),
      client_(client),
      own_(own),
      options_(options),
      plan_(plan),
      began_(service.network().now()),
      deadline_(plan.last_heard + plan.timeout),
      expected_run_(began_) {
  if (plan.local_name != 0) {
    attempts_.emplace_back();
  }
  const std::vector<os::Ip> own_ips = own.address.candidates();
  const auto is_own = [&](const Route& route) {
    return std::count(own_ips.begin(), own_ips.end(), route.remote.ip) != 0;
  };
  const bool is_neighbour = std::all_of(plan.routes.begin(), plan.routes.end(), is_own);
  for (const Route& route : plan.routes) {
    if (is_own(route) && !is_neighbour && !(has_session() && attempts_.empty())) {
      continue;  // An address that both nodes have, such as docker0's, leads back here.
    }
    // A probe gives the peer a head start: most breaks are mended before it is needed.
    attempts_.emplace_back().route = route;
    attempts_.back().next_try = plan.hello.purpose == Purpose::probe ? began_ + 20ms : began_;
  }
  if (plan.distrusts_first && !attempts_.empty()) {
    for (Attempt& attempt : attempts_) {
      attempt.next_try += &attempt != &attempts_.front() ? pause_in_distrust : 2 * pause_in_distrust;
    }
    attempts_.front().error = ETIMEDOUT;  // So that the others do not wait for it.
  }
  run_at(began_);
}

std::vector<os::SocketAddress> Dial::places_of(const Address& address, const Network& network) {
  std::vector<os::SocketAddress> places;
  for (const os::Ip& ip : address.candidates()) {
    for (const uint32_t scope : ip.needs_scope() ? network.link_scopes() : std::vector<uint32_t>{0}) {
      places.push_back({ip, address.port, scope});
    }
  }
  return places;
}

std::vector<Route> Dial::routes_to(const Address& address, const Network& network) {
  std::vector<Route> routes;
  for (const os::SocketAddress& place : places_of(address, network)) {
    routes.push_back({place});
  }
  return routes;
}

void Dial::run(Time now) {
  // Time for which this process was itself stopped is not the peer's silence.
  if (now - expected_run_ > 1s) {
    deadline_ += now - expected_run_;
    for (Attempt& attempt : attempts_) {
      attempt.refused_since = os::never;
    }
  }
  for (Attempt& attempt : attempts_) {
    if (!over_ && attempt.stage == Attempt::Stage::resting && may_start(attempt, now)) {
      start(attempt, now);
    }
    if (!over_ && attempt.stage != Attempt::Stage::resting) {
      advance(attempt, now);
    }
  }
  if (!over_) {
    state_on_best(now);
  }
  if (!over_) {
    judge(now);
  }
  if (over_) {
    client_.finish(*this);
    return;
  }
  expected_run_ = now + std::clamp<Duration>((now - began_) / 8, 10ms, 250ms);
  run_at(expected_run_);
}

bool Dial::may_start(const Attempt& attempt, Time now) const {
  for (const Attempt& earlier : attempts_) {
    if (&earlier == &attempt) {
      break;
    }
    if (earlier.stage == Attempt::Stage::resting) {
      if (earlier.error == 0 || (earlier.error == ECONNRESET && earlier.hang_ups <= 2) ||
          (!earlier.route && earlier.error == EHOSTUNREACH && earlier.tries <= 2)) {
        return false;
      }
      continue;
    }
    // The Unix socket is named after the peer, so if this user owns it, it is the peer, however long it takes.
    const bool is_certain = !earlier.route;
    const bool has_head_start =
        earlier.tries == 1 && now - earlier.started < (earlier.has_delivered() ? stagger_when_connected
                                                       : has_session()         ? stagger_in_session
                                                                               : stagger);
    if (is_certain || has_head_start || earlier.stage != Attempt::Stage::greeting) {
      return false;
    }
  }
  return now >= attempt.next_try;
}

void Dial::start(Attempt& attempt, Time now) {
  ++attempt.tries;
  attempt.started = now;
  Hello hello = plan_.hello;
  hello.path = attempt.route ? Path::tcp : Path::shm;
  hello.padding_bytes = has_session() ? options_.padding_bytes : 0;
  hello.to = attempt.route ? hello.to : plan_.local_name;
  try {
    Network& network = service().network();
    auto stream = attempt.route ? network.connect(*attempt.route, options_) : network.connect_local(plan_.local_name);
    // The name is public, and another user who took it could relay the handshake and keep the shared memory.
    if (!attempt.route && !stream->neighbour().same_user) {
      throw os::Error(ECONNREFUSED, "it belongs to another user");
    }
    attempt.watch = watch(stream->handle(), EPOLLIN | EPOLLOUT | EPOLLET);
    attempt.handshake.emplace(std::move(stream), own_).prepare(hello, plan_.secret);
    attempt.stage = Attempt::Stage::greeting;
  } catch (const os::Error& error) {
    on_error(attempt, error.code(), now);
  }
}

void Dial::advance(Attempt& attempt, Time now) {
  Handshake& handshake = *attempt.handshake;
  if (attempt.stage == Attempt::Stage::challenged) {
    return;
  }
  const bool greeting = attempt.stage == Attempt::Stage::greeting;
  if (const int error = greeting ? handshake.await_challenge() : handshake.await_statement(); error != 0) {
    // The peer may have taken the statement and sent messages already, so a passing shortage must not end this.
    if (error != EAGAIN && (greeting || !os::Io{.error = error}.is_transient())) {
      on_error(attempt, error, now);
    }
    return;
  }
  const Status status = greeting ? handshake.challenge().preamble.status : handshake.statement().status;
  if (status == Status::crossed || (status == Status::accepted && plan_.hello.purpose == Purpose::probe)) {
    // The peer is alive, and it is its turn to dial.
    deadline_ = std::max(deadline_, now + plan_.timeout);
    rest(attempt, 0, os::Text("it answers, but cannot connect in return"), false, now);
    attempt.next_try = now + 200ms;
  } else if (status == Status::damaged || (status == Status::wrong_key && has_session())) {
    // Keys do not change within a session.
    on_error(attempt, EBADMSG, now);
  } else if (status != Status::accepted) {
    on_refusal(attempt, status, now);
  } else if (greeting) {
    attempt.stage = Attempt::Stage::challenged;
  } else {
    attempt.watch = {};
    client_.connected(*this, handshake, attempt.route.value_or(Route{}));
    over_ = true;
  }
}

// Only one attempt at a time goes past the challenge, because the peer acts on the statement.
void Dial::state_on_best(Time now) {
  const auto at = [&](Attempt::Stage stage) {
    return std::find_if(attempts_.begin(), attempts_.end(), [&](const Attempt& one) { return one.stage == stage; });
  };
  const auto best = at(Attempt::Stage::challenged);
  if (best == attempts_.end() || at(Attempt::Stage::stated) != attempts_.end()) {
    return;
  }
  const std::optional<int> error = client_.identified(*this, *best->handshake);
  over_ = !error;
  best->stage = Attempt::Stage::stated;
  best->stated = now;
  if (error.value_or(0) != 0) {
    on_error(*best, *error, now);
  }
}

void Dial::on_error(Attempt& attempt, int error, Time now) {
  error = error == EPROTONOSUPPORT && has_session() ? EBADMSG : error;  // A session's peer has this version.
  if (error == EPROTONOSUPPORT) {
    rest(attempt, EPROTO,
         os::Text("it speaks wire version ", attempt.handshake->challenge().preamble.version,
                  " and this weft wire version ", wire_version, "; use one release of weft on all nodes"),
         true, now);
  } else if (error == EPROTO || (error == EACCES && attempt.handshake)) {
    rest(attempt, ECONNREFUSED, os::Text("what listens there is not this weft endpoint"), true, now);
  } else if (error == EBADMSG) {
    ++attempt.damaged_count;
    os::warn("a handshake with ", attempt.route ? attempt.route->remote.text() : os::Text("this node"),
             " was damaged on its way");
    rest(attempt, EBADMSG, os::Text(damage_reason), false, now);
  } else if (error == ENODEV) {
    // That is final only if it holds for every address.
    const bool is_last = std::all_of(attempts_.begin(), attempts_.end(), [&](const Attempt& other) {
      return &other == &attempt || !other.route || other.error == ENODEV;
    });
    rest(attempt, ENODEV, os::Text("FI_WEFT_IFACE rules out the interface that leads there"), is_last && !has_session(),
         now);
  } else if (os::Io{.error = error}.is_hang_up()) {
    // Only a program can end a stream in good order. A reset may be the network's, while the peer is stopped.
    const bool is_deliberate = error == os::Io::end_of_stream || !is_known(attempt);
    rest(attempt, ECONNRESET, os::Text("it hung up during the handshake"),
         ++attempt.hang_ups > hang_ups_until_refusal && is_deliberate, now);
  } else {
    const bool passes = may_pass(attempt, error);
    rest(attempt, passes ? EHOSTUNREACH : error, os::describe_errno(error), !passes, now);
    // The peer may have a link already, and end the job for its loss before this dial has failed.
    if (error == EMFILE && options_.warns && plan_.hello.purpose != Purpose::lane) {
      os::log(os::Severity::job_alert, "cannot connect to a peer: ", os::describe_errno(error));
    }
  }
}

// Whether an error says nothing lasting about the peer, so that it counts as silence.
bool Dial::may_pass(const Attempt& attempt, int error) const {
  // Giving up a session may lose data. So only an error that comes from the peer's host counts as a refusal.
  if (has_session()) {
    return error != ECONNREFUSED;
  }
  // A missing route may be a cable that is out for a moment, except where no cable is involved.
  const bool is_unrouted = error == ENETUNREACH || error == EHOSTUNREACH || error == ENETDOWN || error == EHOSTDOWN ||
                           error == ENONET || error == EADDRNOTAVAIL;
  return os::Io{.error = error}.is_transient() || error == EAGAIN || error == ETIMEDOUT || error == EPERM ||
         (is_unrouted && attempt.route && !attempt.route->remote.ip.is_loopback());
}

void Dial::on_refusal(Attempt& attempt, Status status, Time now) {
  const Refusal refusal = meaning_of(status);
  const Statement statement = attempt.handshake->statement();
  last_status_ = status;
  last_identity_ = attempt.handshake->challenge().identity;
  const bool passes = has_session() && (status == Status::no_descriptors || status == Status::no_resources);
  rest(attempt, passes ? EHOSTUNREACH : refusal.code, os::Text(refusal.reason), !passes, now);
  if (refusal.is_final) {
    give_up(refusal.code,
            status == Status::rejected || status == Status::inquiry ? statement.application_data() : Bytes());
  }
}

void Dial::rest(Attempt& attempt, int error, const os::Text& reason, bool refused, Time now) {
  attempt.watch = {};
  attempt.handshake.reset();
  attempt.stage = Attempt::Stage::resting;
  attempt.error = error;
  attempt.reason = reason;
  attempt.refused_since = refused && !is_detour(attempt) ? std::min(attempt.refused_since, now) : os::never;
  attempt.next_try = now + std::min<Duration>((attempt.tries - 1) * 10ms, plan_.pause_max);
}

void Dial::watch_over(Attempt& attempt, Time now) {
  // A statement holds up the other routes, and its network may have died just after the challenge.
  if (has_session() && attempts_.size() > 1 && attempt.stage == Attempt::Stage::stated &&
      now - attempt.stated > attempt.tries * 1s) {
    deadline_ = std::max(deadline_, attempt.stated + plan_.timeout);
    rest(attempt, ETIMEDOUT, os::Text("it has fallen silent"), false, now);
  }
  if (attempt.is_connected() && now - attempt.started > 100ms) {
    const os::Health health = attempt.handshake->stream()->health();
    const Duration silence = health.silence;
    const bool is_held_up =
        has_session() && attempt.stage == Attempt::Stage::greeting && !attempt.has_delivered() && health.unanswered;
    // A kernel that answers is proof of life.
    if (!is_held_up && (is_known(attempt) || attempt.stage != Attempt::Stage::greeting)) {
      deadline_ = std::max(deadline_, now - silence + options_.keepalive() + plan_.timeout);
    }
    attempt.reason = os::Text(is_held_up ? "small packets pass, and full-sized ones do not; check the MTU"
                                         : "it takes the connection but does not greet");
    if (silence > options_.keepalive() + options_.doubt()) {
      rest(attempt, ETIMEDOUT, is_held_up ? attempt.reason : os::Text("it has fallen silent"), false, now);
    }
  } else if (attempt.handshake && !attempt.is_connected() && now - attempt.started > connect_time_max(attempt)) {
    rest(attempt, ETIMEDOUT, os::Text("no answer"), false, now);
  }
}

// The kernel's own retries grow too far apart. Even its first, after a second, is too late for a failover.
Duration Dial::connect_time_max(const Attempt& attempt) const {
  const Duration most = std::min<Duration>(options_.doubt(), 2s);
  return has_session() && attempts_.size() > 1 ? std::min<Duration>(most, 200ms + attempt.tries * 50ms) : most;
}

void Dial::judge(Time now) {
  Time refused_since = os::never;
  bool any_connected = false;
  bool any_pending = false;
  bool are_all_damaged = !plan_.routes.empty();
  for (Attempt& attempt : attempts_) {
    watch_over(attempt, now);
    any_connected |= attempt.is_connected();
    any_pending |= attempt.refused_since == os::never && attempt.error != EHOSTUNREACH && attempt.error != ENODEV &&
                   !is_detour(attempt);
    are_all_damaged &= !attempt.route || attempt.damaged_count >= damaged_handshakes_max;
    // That the peer is not on this node says nothing about its health.
    if (attempt.route || plan_.routes.empty()) {
      refused_since = std::min(refused_since, attempt.refused_since);
    }
  }
  if (refused_since != os::never && !any_connected &&
      now - refused_since >= (any_pending ? refusal_beside_silence : plan_.patience)) {
    give_up(ECONNREFUSED);
  } else if (are_all_damaged) {
    give_up(EBADMSG);
  } else if (now >= deadline_ || (plan_.hello.purpose == Purpose::lane && attempts_.front().error != 0)) {
    give_up(ETIMEDOUT);
  } else if (now >= deadline_ - plan_.timeout + overdue_after && !std::exchange(was_overdue_, true)) {
    const os::Text why = reasons();
    client_.on_overdue(
        *this, os::Text("has been silent for ", overdue_after / 1s, " s", why.empty() ? why : os::Text(" (", why, ")"),
                        ", and is waited for up to ", plan_.timeout / 1s, " s (FI_WEFT_TIMEOUT)"));
  }
}

// The message leaves out that the peer is not on this node, unless there was no other address to try.
bool Dial::is_worth_telling(const Attempt& attempt, size_t attempt_count) {
  return attempt.tries != 0 && (attempt.route || attempt.error != ECONNREFUSED || attempt_count == 1);
}

os::Text Dial::reasons() const {
  os::Text text;
  for (const Attempt& attempt : attempts_) {
    if (is_worth_telling(attempt, attempts_.size())) {
      text << (text.empty() ? "" : "; ") << (attempt.route ? attempt.route->remote.text() : os::Text("this node"))
           << ": " << attempt.reason;
    }
  }
  return text;
}

void Dial::give_up(int code, Bytes data) {
  os::Text text = reasons();
  if (code == ETIMEDOUT) {
    text = os::Text("not reached for ", os::milliseconds(plan_.timeout), " ms (FI_WEFT_TIMEOUT)",
                    text.empty() ? "" : "; ", text);
  }
  // The most telling reason gives the code.
  for (const Attempt& attempt : attempts_) {
    if (code == ECONNREFUSED && (attempt.error == EMFILE || attempt.error == ENOMEM || attempt.error == EACCES)) {
      code = attempt.error;
    }
  }
  client_.failed(*this, {Failure::of(code, text), last_status_, data, last_identity_});
  over_ = true;
}

}  // namespace weft::link
