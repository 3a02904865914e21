#include "cli/doctor/exchange.hpp"

#include <fmt/core.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <set>

#include "cli/inspect/collect.hpp"

namespace weft::cli::doctor {
namespace {

using Outcome = Exchange::Outcome;
using Deadline = std::chrono::time_point<os::Clock, Seconds>;

constexpr size_t neighbours_called = 7;
constexpr size_t small_bytes = 8;
// Several jumbo frames, so that a link which drops full-sized packets shows.
constexpr size_t large_bytes = size_t{64} << 10;
constexpr size_t timed_rounds = 50;
constexpr double timing_share = 0.2;

std::span<const std::byte> pattern() {
  static const auto bytes = [] {
    std::vector<std::byte> made(large_bytes);
    std::generate(made.begin(), made.end(), [next = 0]() mutable { return static_cast<std::byte>(++next % 251); });
    return made;
  }();
  return bytes;
}

/// This process's endpoints, as `weft inspect` would see them.
std::vector<inspect::Endpoint> own_endpoints(Seconds patience) {
  const auto found = inspect::collect(
      inspect::find_sockets(fmt::format("{}-", getpid())), [](pid_t pid) { return pid == getpid(); },
      std::chrono::ceil<os::Duration>(patience));
  return found.empty() ? std::vector<inspect::Endpoint>() : found.front().snapshot.endpoints;
}

struct Call {
  Exchange exchange{.outcome = Outcome::ok, .latency_microseconds = std::numeric_limits<double>::max()};
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  std::vector<std::byte> buffer = std::vector<std::byte>(large_bytes);
  os::Time started;
  bool waiting = false;

  bool ok() const { return exchange.outcome == Outcome::ok; }
  void fail(Outcome outcome, const std::string& cause) {
    if (ok()) {
      exchange.outcome = outcome;
      exchange.error = cause;
    }
  }
};

/// Replies use the connection that the peer opened, so one endpoint would try each pair in one direction only, and
/// miss a node that can dial out but takes no calls. Hence a second endpoint, which nobody else dials.
class Caller {
 public:
  Caller(Answerer& answerer, Seconds timeout) : answerer_(answerer), timeout_(timeout) {}

  void add(const Card& card) {
    auto& call = calls_.emplace_back();
    call.exchange.to = static_cast<int>(calls_.size()) - 1;
    call.peer = endpoint_.insert(card.address);
  }

  /// Reads from all peers at once, so that any number of silent ones costs one timeout.
  void read_from_all(size_t bytes, Outcome failure) {
    begin_stage(failure);
    for (auto& call : calls_) {
      start(call, bytes);
    }
    for (auto& call : calls_) {
      await(call, bytes);
    }
  }

  /// Times one peer at a time, many times over: the ranks are all busy with this, and may share processors.
  void measure() {
    const auto enough = os::Clock::now() + timeout_ * timing_share;
    for (size_t turn = 0; turn < timed_rounds * calls_.size() && os::Clock::now() < enough; ++turn) {
      auto& call = calls_[turn % calls_.size()];
      begin_stage(Outcome::unreachable);
      start(call, small_bytes);
      await(call, small_bytes);
    }
  }

  std::vector<Exchange> exchanges() const {
    std::vector<Exchange> all;
    for (const auto& call : calls_) {
      all.push_back(call.exchange);
    }
    return all;
  }

 private:
  // The provider gives up first, and knows more of the cause.
  void begin_stage(Outcome failure) {
    failure_ = failure;
    deadline_ = os::Clock::now() + timeout_ * 1.2;
  }

  /// False once the stage's time is up.
  bool progress() {
    answerer_.endpoint().poll();
    if (!endpoint_.poll(ending_)) {
      sched_yield();
    }
    return os::Clock::now() < deadline_;
  }

  void start(Call& call, size_t bytes) {
    if (!call.ok()) {
      return;
    }
    call.waiting = true;
    call.started = os::Clock::now();
    try {
      while (!endpoint_.read(call.peer, std::span(call.buffer).first(bytes), &call) && progress()) {
      }
    } catch (const FabricError& error) {
      call.fail(failure_, error.what());
    }
  }

  void await(Call& call, size_t bytes) {
    while (call.ok() && call.waiting && progress()) {
    }
    if (call.waiting) {
      call.fail(failure_, fmt::format("no answer to a read of {} bytes in {:.3g} s", bytes, timeout_.count()));
    } else if (const auto wanted = pattern().first(bytes);
               !std::equal(wanted.begin(), wanted.end(), call.buffer.data())) {
      call.fail(Outcome::broken, "the wrong bytes arrived");
    }
  }

  Answerer& answerer_;
  Seconds timeout_;
  Endpoint endpoint_;
  std::deque<Call> calls_;
  Outcome failure_ = Outcome::unreachable;
  Deadline deadline_;
  Endpoint::Ending ending_ = [this](void* context, int error, const std::string& cause) {
    auto& call = *static_cast<Call*>(context);
    call.waiting = false;
    auto& best = call.exchange.latency_microseconds;
    best = std::min(best, Seconds(os::Clock::now() - call.started).count() * 1e6 / 2);
    if (error != 0) {
      call.fail(error == FI_EACCES ? Outcome::refused : failure_, cause);
    }
  };
};

void add_routes(std::vector<Exchange>& exchanges, std::span<const Card> peers, const std::string& answerer_id,
                Seconds patience) {
  std::map<std::string, inspect::Record> dialled;
  for (const auto& endpoint : own_endpoints(patience)) {
    for (const auto& peer : endpoint.peers) {
      if (endpoint.own.text("id") != answerer_id && peer.text("path") != "none") {
        dialled[peer.text("id")] = peer;
      }
    }
  }
  for (auto& exchange : exchanges) {
    const auto found = dialled.find(peers[static_cast<size_t>(exchange.to)].endpoint_id);
    if (found != dialled.end() && exchange.outcome != Outcome::unreachable) {
      exchange.path = found->second.text("path");
      exchange.address = exchange.path == "tcp" ? found->second.text("address") : "";
    }
  }
}

}  // namespace

std::vector<int> choose_peers(std::span<const Card> cards, int rank) {
  const auto& own = cards[static_cast<size_t>(rank)];
  if (own.address.empty()) {
    return {};
  }
  std::vector<int> local;
  std::vector<int> leaders;
  std::set<std::string_view> led;
  for (int other = 0; const auto& card : cards) {
    if (!card.address.empty() && card.host == own.host) {
      local.push_back(other);
    } else if (!card.address.empty() && led.insert(card.host).second) {
      leaders.push_back(other);
    }
    ++other;
  }
  auto peers = local.front() == rank ? leaders : std::vector<int>();
  std::rotate(local.begin(), std::find(local.begin(), local.end(), rank), local.end());
  local.resize(std::min(local.size(), 1 + neighbours_called));
  peers.insert(peers.end(), local.begin() + 1, local.end());
  // A rank with nobody to call still proves the provider, from its one endpoint to its other.
  return peers.empty() ? local : peers;
}

Answerer::Answerer(Seconds timeout) : card_{.address = endpoint_.address()} {
  endpoint_.offer(pattern());
  for (const auto& endpoint : own_endpoints(timeout)) {
    card_.endpoint_id = endpoint.own.text("id");
  }
}

std::vector<Exchange> call_peers(std::span<const Card> peers, Answerer& answerer, Seconds timeout) {
  // A range may have just one port for each rank.
  setenv("FI_WEFT_PORT_RANGE", "any", 1);
  setenv("FI_WEFT_TIMEOUT", fmt::format("{:.3f}", timeout.count()).c_str(), 1);
  // A read that was given up may still land in its buffer.
  static Caller caller(answerer, timeout);
  for (const auto& peer : peers) {
    caller.add(peer);
  }
  caller.read_from_all(small_bytes, Outcome::unreachable);
  caller.measure();
  caller.read_from_all(large_bytes, Outcome::broken);
  auto exchanges = caller.exchanges();
  add_routes(exchanges, peers, answerer.card().endpoint_id, timeout);
  return exchanges;
}

}  // namespace weft::cli::doctor
