#include "link/session/lane_dialler.hpp"

#include "link/session/session_table.hpp"
#include "os/log.hpp"

namespace weft::link {
namespace {

constexpr Duration lane_dial_time = 1s;
// A home that keeps failing is tried ever more rarely, up to this.
constexpr Duration scout_pause_max = 8s;

tcp::TcpLink* open_tcp_link(const Session& session) {
  tcp::TcpLink* const link = tcp::TcpLink::of(session.link());
  return link != nullptr && link->state() == Link::State::open ? link : nullptr;
}

}  // namespace

void LaneDialler::attend(Session& session) {
  enlist<ToWiden>(attended_, session);
  post();
}

void LaneDialler::run(Time now) {
  const std::lock_guard lock(table_.lock());
  std::erase_if(errands_, [&](const auto& entry) { return session_of(entry.second) == nullptr; });
  Time next = os::never;
  for (auto session = attended_.begin(); session != attended_.end();) {
    Time again = os::never;
    if (open_tcp_link(*session) != nullptr) {
      order_lanes(*session, now);
      again = scout(*session, now);
    }
    session = again != os::never ? std::next(session) : attended_.erase(session);
    next = std::min(next, again);
  }
  run_at(next);
}

void LaneDialler::order_lanes(Session& session, Time now) {
  tcp::Striper* const striper = open_tcp_link(session)->striper();
  if (striper == nullptr || !striper->wants_lanes()) {
    return;
  }
  const auto rails =
      service().network().rails_to(table_.connections().places_of(session), table_.scheduler().options());
  for (tcp::Striper::Order& order : striper->order_lanes(now, rails, session.terms.route.value_or(Route{}))) {
    const size_t rail_index = order.rail_index;
    const Route route = order.route;
    try {
      dial(session, route, std::move(order), now);
    } catch (const std::bad_alloc&) {
      striper->on_no_lane(rail_index, now);
    }
  }
}

// A quiet session stays where it is.
Time LaneDialler::scout(Session& session, Time now) {
  Terms& terms = session.terms;
  if (!terms.home) {
    return os::never;
  }
  if (now >= terms.home->next_scout) {
    terms.home->next_scout = now + lane_dial_time;
    if (std::exchange(terms.home->mark, session.link()->mark()) != session.link()->mark()) {
      dial(session, terms.home->route, std::nullopt, now);
    }
  }
  return terms.home->next_scout;
}

void LaneDialler::dial(Session& session, const Route& route, std::optional<tcp::Striper::Order> order, Time now) {
  ConnectionManager& connections = table_.connections();
  const Dial::Plan plan{.hello = {.to = session.key().identity,
                                  .from_context = connections.own_key().context,
                                  .to_context = session.key().context,
                                  .purpose = Purpose::lane,
                                  .session = session.terms.id,
                                  .epoch = session.terms.epoch()},
                        .secret = session.terms.lane_key,
                        .routes = {route},
                        .last_heard = now,
                        .timeout = lane_dial_time};
  auto made = std::make_unique<Dial>(service(), static_cast<Dial::Client&>(*this), connections.port()->credentials(),
                                     table_.scheduler().options(), plan);
  const Dial* const key = made.get();
  errands_.emplace(key, Errand{session.key(), plan.hello.epoch, std::move(order), std::move(made)});
}

Session* LaneDialler::session_of(const Errand& errand) const {
  Session* const session = table_.find(errand.peer);
  return session != nullptr && open_tcp_link(*session) != nullptr && session->terms.epoch() == errand.epoch ? session
                                                                                                            : nullptr;
}

std::optional<int> LaneDialler::identified(Dial& dial, Handshake& handshake) {
  const std::lock_guard lock(table_.lock());
  const Errand& errand = errands_.at(&dial);
  Session* const session = session_of(errand);
  if (session != nullptr && errand.order) {
    session->note_found_at(errand.order->route.remote.ip);
    return handshake.state(table_.connections().statement());
  }
  if (session != nullptr && session->terms.home) {
    Terms& terms = session->terms;
    os::inform("the connection with ", session->name(), " goes back to ", terms.home->route.remote.text());
    terms.route = std::exchange(terms.home, nullptr)->route;
    terms.scout_pause = std::min(2 * terms.scout_pause, scout_pause_max);
    open_tcp_link(*session)->break_off(BreakCause::choice);
    table_.scheduler().settle();
  }
  return std::nullopt;
}

void LaneDialler::connected(Dial& dial, Handshake& handshake, const Route& /*route*/) {
  const std::lock_guard lock(table_.lock());
  Errand& errand = errands_.at(&dial);
  if (const Session* const session = session_of(errand); session != nullptr && errand.order) {
    open_tcp_link(*session)->add_outbound_lane({std::move(handshake.stream()), handshake.traffic_secrets()},
                                               std::move(*errand.order));
    table_.scheduler().settle();
  }
}

void LaneDialler::failed(Dial& dial, const Dial::Verdict& /*verdict*/) {
  const std::lock_guard lock(table_.lock());
  const Errand& errand = errands_.at(&dial);
  if (const Session* const session = session_of(errand); session != nullptr && errand.order) {
    open_tcp_link(*session)->striper()->on_no_lane(errand.order->rail_index, service().network().now());
  }
}

}  // namespace weft::link
