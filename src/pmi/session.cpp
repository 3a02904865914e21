#include "pmi/session.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <set>
#include <thread>

#include "os/parse.hpp"

namespace weft::pmi {
namespace {

// The first byte of each contribution. A rank that has ended still answers one allgather, so that ranks which wait
// for it learn that they wait in vain.
constexpr char staying = 's';
constexpr char leaving = 'l';

std::string left_early(int rank) {
  return "rank " + std::to_string(rank) + " has exited while other ranks wait for it; ending the job";
}

std::string refusal(std::string_view feature) {
  return std::string(feature) +
         " cannot be bridged; run the program under a launcher of its own MPI, with `weft exec --pmi none` and no "
         "--report";
}

// The job's values and the nodes' attributes share one table.
std::string job_key(const std::string& key) { return std::string(":").append(key); }

}  // namespace

Session::Session(Job& job, Hooks hooks, const Greeting& greeting)
    : job_(job),
      hooks_(std::move(hooks)),
      name_(std::to_string(std::hash<std::string>()(job.place().id) % INT32_MAX) + ".0"),
      roll_(call_roll(greeting)),
      nodes_(roll_.node_keys) {
  bus_.join(roll_.bus_addresses.at(static_cast<size_t>(local_ranks().front())), local_ranks().size());
  start_thread([this] { listen(); });
}

void Session::listen() {
  auto message = bus_.receive();
  for (; message && message->command != NodeBus::lost; message = bus_.receive()) {
    hear(*message);
  }
  std::unique_lock lock(mutex_);
  bus_ended_ = true;
  changed_.notify_all();
  if (message || std::find(departed_.begin(), departed_.end(), local_ranks().front()) == departed_.end()) {
    lock.unlock();
    // If the neighbour called abort, or the launcher noticed, the job ends before this with the better status.
    std::this_thread::sleep_for(std::chrono::seconds(2));
    fail("the weft exec of another rank on " + host_name() + " was killed; ending the job");
  }
}

// Launchers' own node maps count unused hosts, or are missing or wrong for some clients, so the ranks compare names.
// Ranks that share a name but no network namespace cannot reach one server, and are on separate nodes here.
Session::Roll Session::call_roll(const Greeting& greeting) {
  std::error_code unreadable;
  const auto network = std::filesystem::read_symlink("/proc/self/ns/net", unreadable).string();
  const auto answers =
      job_.allgather(fmt::format("{}\n{} {}\n{}\n{}\n{}\n{}", bus_.address(), host_name(), network, place().application,
                                 greeting.from_each, greeting.contact, place().rank == 0 ? greeting.from_first : ""));
  Roll roll;
  for (std::string_view answer : answers) {
    roll.bus_addresses.emplace_back(os::take_until(answer, '\n'));
    roll.node_keys.emplace_back(os::take_until(answer, '\n'));
    roll.applications.push_back(os::to_number(os::take_until(answer, '\n')).value_or(0));
    roll.greetings.emplace(os::take_until(answer, '\n'));
    roll.contacts.emplace_back(os::take_until(answer, '\n'));
    roll.first_greeting += answer;
  }
  return roll;
}

std::vector<std::string> Session::node_names() const {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (int node = 0; node < nodes_.node_count(); ++node) {
    std::string_view key = roll_.node_keys.at(static_cast<size_t>(nodes_.ranks_on(node).front()));
    const std::string host(os::take_until(key, ' '));
    // libpmix takes names that agree up to the first dot for one host.
    const bool fresh = taken.insert(host.substr(0, host.find('.'))).second;
    names.push_back(fresh ? host : "node" + std::to_string(node) + "-" + host);
  }
  return names;
}

void Session::put(const std::string& key, const std::string& value) { store(job_key(key), value); }

void Session::store(const std::string& key, const std::string& value) {
  const std::lock_guard lock(mutex_);
  values_[key] = value;
  unshared_values_ += format_message(Wire::pmi2, {"put", {{"key", key}, {"value", value}}});
}

std::optional<std::string> Session::get(const std::string& key) { return look_up(job_key(key), false); }

std::optional<std::string> Session::look_up(const std::string& key, bool wait) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !wait || bus_ended_ || values_.contains(key); });
  const auto found = values_.find(key);
  return found != values_.end() ? std::optional(found->second) : std::nullopt;
}

void Session::barrier() {
  std::unique_lock lock(mutex_);
  const auto mine = std::exchange(unshared_values_, {});
  lock.unlock();
  auto all = exchange(mine);
  lock.lock();
  for (auto& theirs : all) {
    while (const auto put = take_message(Wire::pmi2, theirs)) {
      values_[put->text("key")] = put->text("value");
    }
  }
}

std::string Session::attribute_key(const std::string& key) const { return std::to_string(node()) + ":" + key; }

// It goes with the next barrier as well, since a barrier may overtake the bus.
void Session::put_node_attribute(const std::string& key, const std::string& value) {
  store(attribute_key(key), value);
  bus_.broadcast({"attribute", {{"key", key}, {"value", value}}});
}

std::optional<std::string> Session::node_attribute(const std::string& key, bool wait) {
  return look_up(attribute_key(key), wait);
}

std::vector<std::string> Session::exchange(std::string_view bytes) {
  const std::lock_guard lock(collective_);
  auto all = job_.allgather(staying + std::string(bytes));
  for (size_t rank = 0; rank < all.size(); ++rank) {
    if (!all[rank].starts_with(staying)) {
      fail(left_early(static_cast<int>(rank)));
    }
    all[rank].erase(0, 1);
  }
  return all;
}

std::vector<std::string> Session::gather_nodes(std::string_view bytes) {
  announce("gather", place().rank);
  auto all = exchange(bytes);
  std::vector<std::string> leaders(static_cast<size_t>(nodes_.node_count()));
  for (size_t node = 0; node < leaders.size(); ++node) {
    leaders[node] = std::move(all.at(static_cast<size_t>(nodes_.ranks_on(static_cast<int>(node)).front())));
  }
  return leaders;
}

void Session::lend_launcher(const std::function<void(Connection&)>& borrower) {
  if (auto* const server = job_.pmi1_server()) {
    const std::lock_guard lock(collective_);
    borrower(*server);
  }
}

// Once a rank has heard its own message, that message is ahead of any that another rank sends in response to it.
void Session::announce(const char* event, int rank) {
  const std::lock_guard turn(announcing_);
  bus_.broadcast({event, {{"rank", std::to_string(rank)}, {"from", std::to_string(place().rank)}}});
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return echoed_ || bus_ended_; });
  echoed_ = false;
}

void Session::note_init(int rank) {
  if (rank == place().rank && hooks_.on_init) {
    hooks_.on_init();
  }
  announce("init", rank);
}

void Session::note_finalize(int rank) { announce("finalize", rank); }

void Session::hear(const Message& message) {
  const auto& event = message.command;
  std::unique_lock lock(mutex_);
  changed_.notify_all();
  if (event == "attribute") {
    values_[attribute_key(message.text("key"))] = message.text("value");
    return;
  }
  echoed_ = echoed_ || message.number("from") == place().rank;
  const int subject = message.number("rank");
  if (event == "gather" && !leads_node()) {
    // Not on this thread, which has to go on hearing if the program dies in the meantime.
    start_thread([this] { exchange({}); });
  } else if (event == "init") {
    ++runs_[subject];
    phase_ = subject == place().rank ? Phase::running : phase_;
  } else if (event == "finalize" && subject == place().rank) {
    phase_ = Phase::finalized;
  } else if (event == NodeBus::farewell) {
    departed_.push_back(subject);
  }
  // A program may wait for a neighbour in ways that reach no allgather: in a local fence, or for a node attribute.
  for (const int rank : departed_) {
    if (runs_[rank] < runs_[place().rank]) {
      lock.unlock();
      fail(left_early(rank));
    }
  }
}

// Whatever the node's server noted before the program ended is on the bus ahead of this rank's own message.
Session::Phase Session::final_phase() {
  announce("ended", place().rank);
  const std::lock_guard lock(mutex_);
  return phase_;
}

void Session::leave() {
  announce(NodeBus::farewell, place().rank);
  const std::lock_guard lock(collective_);
  try {
    job_.allgather(std::string(1, leaving));
  } catch (const MissingContribution&) {
    // The barrier was that of a program to which its bridge has lent the launcher.
    fail(left_early(place().rank));
  }
  job_.finalize();
}

void Session::refuse(std::string_view feature) const { hooks_.say(refusal(feature)); }

void Session::refuse_and_end(std::string_view feature) { fail(refusal(feature)); }

void Session::abort(int status, const std::string& reason) {
  // A second thread that comes here waits for the exit of the first, whose status is the cause.
  ending_.lock();
  job_.abort(status, reason);
  _exit(status);
}

void Session::abort_for(int rank, int status, const std::string& reason) {
  ending_.lock();
  hooks_.on_abort(rank, status);
  abort(status, reason);
}

void Session::fail(const std::string& reason) {
  ending_.lock();
  hooks_.say(reason);
  abort(EXIT_FAILURE, reason);
}

void Session::start_thread(std::function<void()> work) {
  std::thread([this, work = std::move(work)] {
    try {
      work();
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }).detach();
}

}  // namespace weft::pmi
