#include "sim/world.hpp"

#include <sodium.h>
#include <unistd.h>

#include <stdexcept>

#include "link/handshake/handshake.hpp"
#include "os/error.hpp"
#include "sim/heap.hpp"

// The calls that stand for the kernel's open a HeapScope, since its memory is not the process's.
namespace weft::sim {
namespace {

using namespace std::chrono_literals;

Random& secrets() {
  static Random random(0);
  return random;
}

randombytes_implementation seeded_bytes{
    .implementation_name = [] { return "seeded"; },
    .random = [] { return static_cast<uint32_t>(secrets().next()); },
    .buf = [](void* bytes, size_t size) { std::generate_n(static_cast<uint8_t*>(bytes), size, seeded_bytes.random); }};

class FakeStream final : public link::Stream, public Pollable {
 public:
  FakeStream(World& world, std::shared_ptr<Connection> connection, size_t side)
      : Pollable(world), connection_(std::move(connection)), side_(side) {}
  ~FakeStream() override { connection_->close(side_, resets_); }

  os::Io read(std::span<const iovec> parts) override {
    const int error = world_.draw_error({EINTR, ENOMEM, ENOBUFS, EHOSTUNREACH, EIO});
    return error != 0 ? os::Io{.error = error} : connection_->read(side_, parts, portion());
  }
  os::Io write(std::span<const iovec> parts) override {
    const HeapScope kernel(nullptr);
    const int error = world_.write_error != 0 ? world_.write_error
                                              : world_.draw_error({EINTR, ENOMEM, ENOBUFS, EPERM, ENETUNREACH, EIO});
    const os::Io io = error != 0 ? os::Io{.error = error} : connection_->write(side_, parts, portion());
    if (world_.middlebox && io.bytes != 0) {
      world_.middlebox(*connection_, side_, io.bytes);
    }
    return io;
  }

  os::Io read(link::Room bytes, std::vector<os::Descriptor>& passed) override {
    if (const int error = world_.draw_error({EINTR, ENOMEM, ENOBUFS})) {
      return {.error = error};
    }
    auto& arrived = connection_->ends[side_].passed;
    passed.reserve(passed.size() + arrived.size());
    std::move(arrived.begin(), arrived.end(), std::back_inserter(passed));
    arrived.clear();
    const iovec part{bytes.data(), bytes.size()};
    return connection_->read(side_, {&part, 1}, portion());
  }

  os::Io write(link::Bytes bytes, std::span<const int> passed) override {
    const HeapScope kernel(nullptr);
    if (const int error = world_.draw_error({EINTR, ENOMEM, ENOBUFS})) {
      return {.error = error};
    }
    const bool is_torn = !connection_->is_local && world_.random.one_in(world_.torn_handshake_odds);
    const iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
    const os::Io io =
        connection_->write(side_, {&part, 1}, is_torn ? world_.random.between(1, bytes.size()) : SIZE_MAX);
    if (link::Hello hello; bytes.size() == sizeof hello && io.error == 0) {
      std::memcpy(&hello, bytes.data(), sizeof hello);
      world_.lanes_dialled += hello.purpose == link::Purpose::lane ? 1 : 0;
    }
    for (const int descriptor : passed.first(io.error == 0 ? passed.size() : 0)) {
      connection_->ends[1 - side_].passed.emplace_back(dup(descriptor));
    }
    return io;
  }

  void reset_on_close() override { resets_ = true; }
  os::Health health() const override { return connection_->health(side_, world_.now); }
  size_t unacknowledged_bytes() const override { return health().unacknowledged_bytes; }
  os::SocketAddress local_address() const override { return connection_->ends[side_].place; }
  os::Neighbour neighbour() const override { return {world_.neighbours_pid, true}; }
  os::SocketAddress remote_address() const override { return connection_->ends[1 - side_].place; }
  int handle() const override { return handle_; }
  uint32_t readiness() const override { return connection_->readiness(side_); }
  uint64_t changes() const override { return connection_->ends[side_].changes; }

 private:
  size_t portion() const { return connection_->is_local ? SIZE_MAX : world_.portion(); }

  std::shared_ptr<Connection> connection_;
  size_t side_;
  bool resets_ = false;
};

}  // namespace

class FakeListener final : public link::Listener, public Pollable {
 public:
  FakeListener(World& world, const os::Ip& ip, uint64_t name) : Pollable(world), name_(ip, name) {
    world_.listeners_[name_] = this;
  }
  ~FakeListener() override {
    world_.listeners_.erase(name_);
    for (const auto& connection : waiting_) {
      connection->close(1, true);
    }
  }

  void enqueue(const std::shared_ptr<Connection>& connection) {
    connection->is_established = true;
    waiting_.push_back(connection);
    ++changes_;
  }

  std::unique_ptr<link::Stream> accept() override {
    if (waiting_.empty()) {
      return nullptr;
    }
    if (const int error = world_.draw_error({EINTR, ENOMEM, ENOBUFS, ECONNABORTED, EPROTO, EPERM})) {
      throw os::Error(error, "cannot accept a connection");
    }
    auto stream = std::make_unique<FakeStream>(world_, waiting_.front(), 1);
    waiting_.pop_front();
    return stream;
  }
  bool turn_away(link::Bytes farewell) override {
    const auto stream = accept();
    return stream && stream->write(farewell, {}).error != EAGAIN;
  }
  int handle() const override { return handle_; }
  uint32_t readiness() const override { return waiting_.empty() ? 0 : uint32_t{EPOLLIN}; }
  uint64_t changes() const override { return changes_; }

 private:
  std::pair<os::Ip, uint64_t> name_;
  std::deque<std::shared_ptr<Connection>> waiting_;
  uint64_t changes_ = 0;
};

World::World(uint64_t seed) : random(seed) {
  link::start_cryptography();
  secrets() = Random(~seed);
  randombytes_set_implementation(&seeded_bytes);
}

bool World::carry() {
  bool moved = false;
  for (const auto& connection : connections_) {
    const os::Ip& one = connection->ends[0].place.ip;
    const os::Ip& other = connection->ends[1].place.ip;
    const Fabric& fabric = fabrics.at(other.bytes[2]);
    connection->is_cut =
        one != other && (one.bytes[3] == dark_host || other.bytes[3] == dark_host || now < fabric.dead_until);
    for (const Connection::End& end : connection->ends) {
      connection->is_cut |= end.unsent.size() > fabric.packet_bytes_max;
    }
    connection->pass(now - last_round_);
    for (const size_t side : {0U, 1U}) {
      Time& next_arrival = connection->ends[side].next_arrival;
      if (now >= next_arrival && !random.one_in(delay_odds)) {
        next_arrival = now + fabric.delay;
        moved |= connection->is_established ? connection->carry(side, std::min(portion(), fabric.bytes_a_round), now)
                                            : establish(connection);
      }
    }
  }
  last_round_ = now;
  std::erase_if(connections_,
                [](const auto& one) { return one->ends[0].closed && (one->ends[1].closed || !one->is_established); });
  return moved;
}

bool World::establish(const std::shared_ptr<Connection>& connection) {
  if (connection->is_cut || connection->ends[0].aborted) {
    return false;
  }
  os::SocketAddress place = connection->ends[1].place;
  place.ip.bytes[2] = 0;  // A listener has all of its host's addresses.
  if (const auto listener = listeners_.find({place.ip, place.port}); listener != listeners_.end() && !refuses) {
    listener->second->enqueue(connection);
  } else {
    connection->abort(0, ECONNREFUSED, false);
  }
  for (Connection::End& end : connection->ends) {
    end.last_heard = now;
    end.window_probe_interval = 200ms;
    ++end.changes;
  }
  return true;
}

bool World::reset_one() {
  Connection* const victim = connections_.empty() ? nullptr : connections_[random.below(connections_.size())].get();
  if (victim == nullptr || !victim->is_established) {
    return false;
  }
  const size_t side = random.below(2);
  const int error = random.pick({ECONNRESET, ECONNABORTED});
  victim->abort(side, error, !random.one_in(4));
  return true;
}

bool World::damage_one() {
  if (connections_.empty()) {
    return false;
  }
  Connection::End& end = connections_[random.below(connections_.size())]->ends[random.below(2)];
  std::string& bytes = end.unsent;
  if (bytes.empty()) {
    return false;
  }
  const size_t first = random.below(bytes.size());
  const size_t count = random.one_in(4) ? bytes.size() - first : random.between(1, bytes.size() - first);
  const auto run = bytes.begin() + static_cast<ptrdiff_t>(first);
  // A handshake that is cut short takes longer to give up than these runs wait for a silent host.
  const bool is_handshake = end.acknowledged_bytes < 1500;
  switch (is_handshake ? 0 : random.below(5)) {
    case 1:
      bytes.erase(first, count);
      break;
    case 2:
      bytes.insert(first, bytes.substr(first, count));
      break;
    case 3:
      std::rotate(run, run + static_cast<ptrdiff_t>(count), bytes.end());
      break;
    default:
      *run = static_cast<char>(*run ^ static_cast<int>(random.between(1, 255)));
  }
  return true;
}

Pollable::Pollable(World& world) : world_(world), handle_(static_cast<int>(world.handles_.size())) {
  world_.handles_.push_back(this);
}

const Pollable& Pollable::find(int handle) const {
  const Pollable* const found = world_.handles_.at(static_cast<size_t>(handle));
  return found != nullptr ? *found : throw std::logic_error("a handle was closed while a poller watched it");
}

void FakePoller::add(int handle, uint32_t events, uint64_t key) {
  if (!interests_.emplace(handle, Interest{events, key}).second) {
    throw os::Error(EEXIST, "the poller watches that handle already");
  }
}

bool FakePoller::change(int handle, uint32_t events, uint64_t key) {
  const bool works = world_.draw_error({ENOMEM}) == 0;
  if (works) {
    interests_.at(handle) = {events, key};
  }
  return works;
}

uint32_t FakePoller::due(int handle, const Interest& interest) const {
  const Pollable& watched = find(handle);
  const bool is_old_news = (interest.events & EPOLLET) != 0 && watched.changes() == interest.changes_seen;
  return interest.is_spent || is_old_news ? 0 : watched.readiness() & (interest.events | EPOLLHUP);
}

size_t FakePoller::poll(std::span<epoll_event> events) {
  size_t count = 0;
  if (world_.draw_error({EINTR}) != 0) {
    return count;
  }
  for (auto& [handle, interest] : interests_) {
    if (const uint32_t ready = due(handle, interest); ready != 0 && count < events.size()) {
      events[count++] = {ready, {.u64 = interest.key}};
      interest.changes_seen = find(handle).changes();
      interest.is_spent = (interest.events & EPOLLONESHOT) != 0;
    }
  }
  return count;
}

uint32_t FakePoller::readiness() const {
  const auto is_due = [&](const auto& entry) { return due(entry.first, entry.second) != 0; };
  return std::any_of(interests_.begin(), interests_.end(), is_due) ? uint32_t{EPOLLIN} : 0;
}

std::unique_ptr<link::Stream> Host::connect(const link::Route& route, const link::Options& options) {
  if (const int error = world_.draw_error({ENOMEM, ENOBUFS, EADDRNOTAVAIL, ENETUNREACH, EPERM})) {
    throw os::Error(error, "cannot connect");
  }
  auto connection = std::make_shared<Connection>();
  const HeapScope kernel(nullptr);
  connection->window_bytes = world_.window_bytes;
  connection->keepalive = options.keepalive();
  connection->ends[0].place = {ip(route.remote.ip.bytes[2])};
  connection->ends[1].place = route.remote;
  world_.connections_.push_back(connection);
  return std::make_unique<FakeStream>(world_, connection, 0);
}

std::unique_ptr<link::Stream> Host::connect_local(link::Identity identity) {
  if (const int error = world_.draw_error({ENOMEM, ENOBUFS, EAGAIN})) {
    throw os::Error(error, "cannot connect");
  }
  const auto listener = world_.listeners_.find({ip_, identity});
  if (listener == world_.listeners_.end()) {
    throw os::Error(ECONNREFUSED, "nobody listens there");
  }
  auto connection = std::make_shared<Connection>();
  const HeapScope kernel(nullptr);
  connection->is_local = true;
  connection->window_bytes = 4096;
  listener->second->enqueue(connection);
  return std::make_unique<FakeStream>(world_, connection, 0);
}

std::vector<link::Rail> Host::rails_to(std::span<const os::SocketAddress> places,
                                       const link::Options& /*options*/) const {
  std::vector<link::Rail> rails;
  for (const os::SocketAddress& place : places) {
    rails.push_back({{place}, true});
  }
  return rails;
}

std::unique_ptr<link::Listener> Host::listen(uint64_t name) {
  return std::make_unique<FakeListener>(world_, ip_, name);
}

}  // namespace weft::sim
