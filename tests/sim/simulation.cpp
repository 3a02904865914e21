#include "sim/simulation.hpp"

#include <unistd.h>

#include <cstdio>

#include "core/diagnostics/inspect.hpp"
#include "os/log.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration timeout = 3s;
constexpr int epochs = 3;
constexpr size_t traffic_rounds_max = 20'000;
// A first dial to a host and port takes nine hang-ups for a refusal, and a stopped peer cannot finish a handshake.
constexpr int resets_during_stops_max = 5;
// Nothing takes this long once the faults have stopped.
constexpr Duration finishing_time_max = 60s;

// For the log, whose sink takes no context.
const World* logged_world = nullptr;
size_t logged_rank = 0;

template <typename... Parts>
void narrate(const Parts&... parts) {
  os::inform("* ", parts...);
}

}  // namespace

Simulation::Simulation(uint64_t seed, bool verbose, Tally& tally)
    : world_(seed),
      verbose_(verbose),
      tally_(tally),
      habits_{.bytes_max = random_.pick({600U, 5000U, 40'000U, 140'000U}),
              .large_odds = random_.pick({5U, 30U, 200U}),
              .receive_percent = random_.pick({10U, 40U, 60U}),
              .cancel_odds = random_.pick({0U, 10U, 100U})},
      ledger_(random_, habits_.bytes_max),
      options_{.timeout = timeout,
               .ring_slots = random_.pick({64U, 64U, 256U}),
               .records_per_key = random_.pick({1U, 7U, 1U << 20})},
      address_kind_(random_.one_in(5) ? link::Address::Kind::open : link::Address::Kind::closed),
      has_plaintext_(random_.one_in(4)) {
  ledger_.sends_are_cancelled = habits_.cancel_odds != 0 && random_.one_in(2);
  ledger_.has_open_addresses = address_kind_ == link::Address::Kind::open;
  world_.window_bytes = random_.pick({600U, 4096U, 65'536U});
  world_.fragment_odds = random_.pick({0U, 2U, 10U});
  world_.delay_odds = random_.pick({0U, 2U, 5U});
  world_.neighbours_pid = random_.one_in(4) ? 0 : getpid();
  for (size_t number = random_.between(1, 3); number != 0; --number) {
    hosts_.emplace_back(world_, static_cast<uint8_t>(number));
  }
  world_.fabrics.resize(random_.pick({1U, 2U, 2U, 3U}));
  logged_world = &world_;
  if (verbose) {
    os::log_sink = [](os::Severity /*severity*/, const os::Text& line) {
      const std::chrono::duration<double> time = logged_world->now.time_since_epoch() - 1h;
      std::fprintf(stderr, "%10.6f rank %zu: %s\n", time.count(), logged_rank, line.c_str());
    };
  }
}

void Simulation::run() {
  const auto size = static_cast<ptrdiff_t>(random_.between(2, 5));
  for (int epoch = 0; epoch < epochs; ++epoch) {
    while (std::count_if(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::is_open)) < size) {
      spawn();
    }
    draw_odds();
    const size_t goal = ledger_.size() + random_.pick({20U, 500U, 5000U});
    narrate("epoch ", epoch, " begins with operation ", ledger_.size());
    for (size_t rounds = 0; rounds < traffic_rounds_max && ledger_.size() < goal; ++rounds) {
      inject_faults();
      round(Phase::traffic);
    }
    finish_epoch();
  }
  tally_.lanes += world_.lanes_dialled;
  for (Rank& rank : ranks_) {
    if (rank.is_open()) {
      rank.close(link::Farewell::closed);
    }
  }
  finish_epoch();
  ++tally_.runs;
  tally_.operations += ledger_.size();
  tally_.errors += ledger_.errors;
}

void Simulation::spawn() {
  core::Config config{.link = options_,
                      .limits = {.budget_bytes = random_.pick({0U, 2000U, 50'000U, 4'000'000U}),
                                 .envelopes = random_.pick({16U, 200U, 1'000'000U}),
                                 .injected_bytes = random_.pick({2000U, 1'000'000U}),
                                 .envelopes_of_innocent = random_.pick({2U, 8U})},
                      .queue_size = random_.pick({2U, 16U, 1024U}),
                      .eager_bytes_max = random_.pick<size_t>({0, 2000, SIZE_MAX, SIZE_MAX}),
                      .keep_sends_behind_reads = random_.one_in(2),
                      .directed_receives = true,
                      .sources = random_.one_in(2)};
  config.link.shared_memory = !random_.one_in(6);
  config.link.cross_memory = !random_.one_in(6);
  config.link.pool_blocks = random_.pick({0U, 1U, 3U, 32U});
  config.link.single_copy_read_bytes = config.link.single_copy_write_bytes = random_.pick({1U, 1U, 20'000U});
  config.link.tcp_unsent_bytes = random_.pick({64U, 3000U, 262'144U});
  config.link.tcp_copied_bytes = random_.pick({2000U, 40'000U, 8'000'000U});
  config.link.streams_max = random_.pick({1U, 2U, 6U, 16U});
  config.link.striped_bytes_min = random_.pick({1U, 1U, 500U, 32'768U});
  config.link.encrypts = !has_plaintext_ || random_.one_in(4);
  config.link.record_bytes = random_.pick<size_t>({50, 700, SIZE_MAX});
  config.link.padding_bytes = random_.pick<uint16_t>({0, 700});
  config.link.lane_period = random_.pick<Duration>({1ms, 10ms});

  const size_t number = ranks_.size();
  Host& host = hosts_[random_.below(hosts_.size())];
  auto process = std::make_unique<Process>(host, static_cast<uint16_t>(1000 + number), address_kind_, config);
  narrate("rank ", number, " is ", process->address().text());
  for (const link::Address& address : addresses_) {
    process->addresses().insert(address);
  }
  addresses_.push_back(process->address());
  ledger_.fates.emplace_back().has_sources = config.sources;
  ranks_.emplace_back(number, std::move(process), ledger_, habits_);

  const auto expose = [&](const Rank& origin, const Rank& target) {
    Window& window = ledger_.window(origin.number(), target.number());
    window.memory = window.model = std::vector<std::byte>(sizeof(uint64_t) + habits_.bytes_max);
    if (target.process() != nullptr) {
      target.process()->expose(window.memory, origin.number());
    }
  };
  for (const Rank& rank : ranks_) {
    expose(ranks_.back(), rank);
    if (rank.is_open()) {
      rank.process()->addresses().insert(addresses_.back());
    }
    if (rank.is_open() && rank.number() != number) {
      expose(rank, ranks_.back());
    }
  }
}

// Each epoch has only some kinds of fault, since those that excuse errors would hide what the others do.
void Simulation::draw_odds() {
  const auto draw = [&](size_t share, size_t odds) {
    return random_.one_in(share) ? odds * random_.pick({1U, 10U}) : 0;
  };
  odds_ = {.reset = draw(2, 20),
           .damage = has_plaintext_ ? 0 : draw(2, 50),
           .short_blackout = draw(4, 200),
           .long_blackout = draw(10, 200),
           .dead_fabric = world_.fabrics.size() > 1 ? draw(2, 100) : 0,
           .stop = draw(4, 200),
           .computing = draw(2, 50),
           .shortage = draw(5, 20),
           .kill = draw(8, 200),
           .close = draw(5, 100)};
  world_.torn_handshake_odds = odds_.reset != 0 ? 50 : 0;
  world_.error_odds = draw(3, 30);
  // At the worst odds no whole record gets through, and a session rightly ends if that lasts for the timeout.
  world_.errors_until = world_.now + options_.timeout / 2;
  for (Fabric& fabric : world_.fabrics) {
    fabric.bytes_a_round = random_.pick<size_t>({1500, 10'000, SIZE_MAX});
    // Resets come by the round, and few slow handshakes would survive them.
    fabric.delay = odds_.reset != 0 || odds_.damage != 0 ? 0us : random_.pick<Duration>({0us, 50us, 500us});
  }
}

Duration Simulation::draw_duration(Duration most) {
  return most / random_.pick({1, 30, 1000}) * random_.between(1, 100) / 100;
}

void Simulation::inject_faults() {
  const bool is_any_stopped =
      std::any_of(ranks_.begin(), ranks_.end(), [&](const Rank& rank) { return world_.now < rank.stopped_until; });
  if (!is_any_stopped && world_.now >= stops_matter_until_) {
    resets_during_stops_ = 0;
    last_without_stops_ = world_.now;
  }
  stops_matter_until_ = is_any_stopped ? world_.now + 200ms : stops_matter_until_;
  const bool is_open = address_kind_ == link::Address::Kind::open;
  // Resets that leave a stopped peer no connection for the whole timeout are a long blackout.
  const bool may_reset =
      world_.now - last_without_stops_ < timeout / 2 && (!is_open || resets_during_stops_ < resets_during_stops_max);
  if (may_reset && random_.one_in(odds_.reset) && world_.reset_one()) {
    ++resets_during_stops_;
    ++tally_.resets;
  }
  if (may_reset && random_.one_in(odds_.damage) && world_.damage_one()) {
    ++resets_during_stops_;
    ++tally_.damages;
  }
  // Blackouts that follow each other closely would add up to a long one.
  if (world_.now > std::max(dark_until_, fabric_dead_until_) + timeout && random_.one_in(odds_.short_blackout)) {
    begin_blackout(draw_duration(timeout / 2));
  } else if (world_.now > dark_until_ && random_.one_in(odds_.long_blackout)) {
    begin_blackout(timeout + draw_duration(2 * timeout));
    for (Fate& fate : ledger_.fates) {
      fate.cut_off = true;
    }
  }
  // Any length is harmless, so long as the others work. With another fault, the time to fail over could add up.
  if (world_.now > std::max(dark_until_, fabric_dead_until_) + timeout && random_.one_in(odds_.dead_fabric)) {
    const size_t fabric = random_.below(world_.fabrics.size());
    world_.fabrics[fabric].dead_until = fabric_dead_until_ = world_.now + draw_duration(3 * timeout);
    narrate("network ", fabric, " is dead for ", os::milliseconds(fabric_dead_until_ - world_.now), " ms");
    ++tally_.dead_fabrics;
  }
  Rank& rank = ranks_[logged_rank = random_.below(ranks_.size())];
  if (rank.process() == nullptr || world_.now < rank.stopped_until) {
    return;
  }
  if (random_.one_in(odds_.shortage)) {
    rank.shortage.odds = rank.shortage.odds != 0 ? 0 : random_.pick({1U, 3U, 20U});
    tally_.shortages += rank.shortage.odds != 0 ? 1 : 0;
  } else if (random_.one_in(odds_.computing)) {
    rank.computing_until = world_.now + draw_duration(timeout);
  } else if (random_.one_in(odds_.stop)) {
    rank.stopped_until = world_.now + draw_duration(2 * timeout);
    // A host and port that does not greet for the timeout is given up. Stops in a row add up.
    ledger_.fates[rank.number()].cut_off |= is_open && rank.stopped_until - world_.now > timeout / 4;
    narrate("stops for ", os::milliseconds(rank.stopped_until - world_.now), " ms");
    ++tally_.stops;
  } else if (random_.one_in(odds_.kill)) {
    narrate("is killed");
    rank.kill();
    ++tally_.kills;
  } else if (rank.is_open() && random_.one_in(odds_.close)) {
    narrate("closes");
    rank.close(random_.pick({link::Farewell::closed, link::Farewell::exited}));
    ++tally_.closes;
  }
}

void Simulation::begin_blackout(Duration length) {
  world_.dark_host = hosts_[random_.below(hosts_.size())].number();
  dark_until_ = world_.now + length;
  narrate("host ", int{*world_.dark_host}, " is dark for ", os::milliseconds(length), " ms");
  ++tally_.blackouts;
}

void Simulation::round(Phase phase) {
  if (world_.now >= dark_until_) {
    world_.dark_host.reset();
  }
  bool worked = world_.carry();
  for (Rank& rank : ranks_) {
    logged_rank = rank.number();
    if (rank.process() != nullptr && world_.now >= rank.stopped_until) {
      worked |= step(rank, phase);
    }
  }
  // Time runs faster while nothing happens, but never so fast that a turn which was skipped would look like a stop.
  idle_rounds_ = worked ? 0 : std::min(idle_rounds_ + 1, 12);
  world_.now += random_.one_in(200) ? 2ms : 2us * (1 << idle_rounds_);
}

bool Simulation::step(Rank& rank, Phase phase) {
  bool worked = false;
  if (rank.is_open() && world_.now >= rank.computing_until && !random_.one_in(4)) {
    if (phase == Phase::traffic) {
      for (size_t count = random_.pick({0U, 0U, 1U, 1U, 2U, 12U}); count != 0; --count) {
        rank.act();
      }
      worked = rank.poll();
    } else if (phase == Phase::waiting) {
      worked = rank.poll();
    } else if (phase == Phase::cancelling) {
      rank.cancel_receives();
      worked = rank.poll();
    } else if (phase == Phase::settling || ledger_.find_unfinished(rank.number()) != nullptr) {
      // A rank that has nothing to wait for makes no more calls, and its injects have to arrive all the same.
      rank.receive_anything();
      worked = rank.poll();
    }
  }
  if (!random_.one_in(4)) {
    rank.serve();
  }
  return worked;
}

void Simulation::fail_unfinished(const os::Text& what) const {
  for (const Rank& rank : ranks_) {
    std::string snapshot;
    if (verbose_ && rank.process() != nullptr) {
      core::inspect(rank.process()->context(), os::Text("rank ", rank.number()), snapshot);
    }
    std::fputs(snapshot.c_str(), stderr);
  }
  fail(os::Text("never finished: ", what));
}

template <typename Find>
void Simulation::wait_for(Phase phase, Find find) {
  const Time deadline = world_.now + finishing_time_max;
  for (const Record* record = find(); record != nullptr; record = find()) {
    if (world_.now > deadline) {
      fail_unfinished(record->text());
    }
    round(phase);
  }
}

// One rank wants a message that is behind everything which it has not received, and nobody receives anything else.
void Simulation::receive_last_first() {
  Rank& sender = ranks_[random_.below(ranks_.size())];
  Rank& receiver = ranks_[random_.below(ranks_.size())];
  if (sender.has_fence() || ledger_.is_troubled(sender.number(), receiver.number())) {
    return;
  }
  narrate("rank ", receiver.number(), " wants the last message of rank ", sender.number());
  ++tally_.last_firsts;
  const Record* const receive = receiver.receive_last(sender.number());
  const Record* send = nullptr;
  wait_for(Phase::waiting, [&] {
    send = send != nullptr || world_.now < sender.stopped_until ? send : sender.send_last(receiver.number());
    const bool is_over =
        send != nullptr && (send->match != nullptr || send->error != 0 || (send->flags & FI_FENCE) != 0);
    return is_over ? nullptr : receive;
  });
}

void Simulation::finish_epoch() {
  narrate("the faults stop");
  world_.torn_handshake_odds = world_.error_odds = 0;
  Time calm = std::max(world_.now, dark_until_);
  for (Rank& rank : ranks_) {
    rank.shortage.odds = 0;
    calm = std::max({calm, rank.stopped_until, rank.computing_until});
  }
  if (random_.one_in(2)) {
    receive_last_first();
  }
  wait_for(Phase::draining, [&] { return ledger_.find_unfinished(); });
  const auto is_closing = [](const Rank& rank) { return rank.process() != nullptr && !rank.is_open(); };
  for (const Time deadline = world_.now + finishing_time_max; std::any_of(ranks_.begin(), ranks_.end(), is_closing);) {
    if (world_.now > deadline) {
      fail_unfinished(os::Text("closing"));
    }
    round(Phase::settling);
  }
  // Sessions that only one side has given up must be over before errors count again, and strays must be in.
  if (ledger_.has_trouble() && std::any_of(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::is_open))) {
    for (calm = std::max(calm, world_.now) + 2 * timeout; world_.now < calm;) {
      round(Phase::settling);
    }
  }
  for (const Rank& rank : ranks_) {
    wait_for(Phase::cancelling, [&] { return rank.oldest_receive(); });
  }
  dark_until_ = std::min(dark_until_, world_.now);  // It outlasts the epoch only if no rank did.
  ledger_.audit();
}

}  // namespace weft::sim
