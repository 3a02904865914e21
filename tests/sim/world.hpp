#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "sim/connection.hpp"

namespace weft::sim {

class Pollable;
class FakeListener;

/// One of the networks that join all hosts. Host H has the address 10.0.N.H on network N.
struct Fabric {
  size_t bytes_a_round = SIZE_MAX;  ///< For each connection and direction.
  Duration delay{};                 ///< Between two deliveries of one connection.
  Time dead_until;
  size_t packet_bytes_max = SIZE_MAX;  ///< A connection that has more to send at once gets nothing through.
};

/// The clock, the kernels of all hosts and the network between them. Nothing moves but by its calls.
class World {
 public:
  /// Also makes libsodium's random bytes, and so every secret and nonce, follow from the seed.
  explicit World(uint64_t seed);
  World(const World&) = delete;

  /// Gives each TCP connection a chance to move some bytes. True if any did.
  bool carry();
  /// Resets one TCP connection, in one of the ways in which that happens. False if there is none.
  bool reset_one();
  /// Changes, cuts, repeats or reorders bytes that are on their way in one TCP connection. False if it finds none.
  bool damage_one();
  size_t connection_count() const { return connections_.size(); }
  /// How much of a read, a write or a delivery goes through.
  size_t portion() {
    return random.one_in(fragment_odds) ? random.between(1, random.pick({4U, 40U, 4000U})) : SIZE_MAX;
  }
  /// The errno with which a system call fails for no reason of the connection's, or 0.
  int draw_error(std::initializer_list<int> choices) {
    return random.one_in(error_odds) && now < errors_until ? random.pick(choices) : 0;
  }

  Random random;
  Time now = Time() + std::chrono::hours(1);
  size_t window_bytes = size_t{64} << 10;  ///< At least a handshake message.
  size_t fragment_odds = 0;
  size_t delay_odds = 0;
  size_t torn_handshake_odds = 0;
  size_t error_odds = 0;
  Time errors_until = os::never;
  int write_error = 0;               ///< Every write of a session's bytes fails with this.
  pid_t neighbours_pid = 0;          ///< This process's own lets cross-memory copies run.
  bool refuses = false;              ///< A filter rejects every new connection.
  std::optional<uint8_t> dark_host;  ///< No packet gets to or from it.
  /// Sees every write of a session's bytes from one end, and may change them in that end's `unsent`.
  std::function<void(Connection& connection, size_t side, size_t bytes)> middlebox;
  std::vector<Fabric> fabrics{1};
  size_t lanes_dialled = 0;

 private:
  friend class Pollable;
  friend class FakeListener;
  friend class Host;
  bool establish(const std::shared_ptr<Connection>& connection);

  Time last_round_ = now;
  std::vector<Pollable*> handles_;
  std::vector<std::shared_ptr<Connection>> connections_;
  /// By host, and by port or identity.
  std::map<std::pair<os::Ip, uint64_t>, FakeListener*> listeners_;
};

/// Whatever has a handle.
class Pollable {
 public:
  explicit Pollable(World& world);
  Pollable(const Pollable&) = delete;
  virtual ~Pollable() { world_.handles_[static_cast<size_t>(handle_)] = nullptr; }

  virtual uint32_t readiness() const = 0;
  virtual uint64_t changes() const { return 0; }

 protected:
  /// Throws if the handle has been closed.
  const Pollable& find(int handle) const;

  World& world_;
  int handle_;
};

class FakePoller final : public link::Poller, public Pollable {
 public:
  using Pollable::Pollable;

  void add(int handle, uint32_t events, uint64_t key) override;
  bool change(int handle, uint32_t events, uint64_t key) override;
  void remove(int handle) override { interests_.erase(handle); }
  size_t poll(std::span<epoll_event> events) override;
  int handle() const override { return handle_; }
  uint32_t readiness() const override;

 private:
  struct Interest {
    uint32_t events = 0;
    uint64_t key = 0;
    uint64_t changes_seen = UINT64_MAX;
    bool is_spent = false;
  };
  uint32_t due(int handle, const Interest& interest) const;

  std::map<int, Interest> interests_;
};

/// The world as the processes of one host see it.
class Host final : public link::Network {
 public:
  Host(World& world, uint8_t number) : world_(world), ip_{false, {10, 0, 0, number}} {}

  Time now() const override { return world_.now; }
  std::unique_ptr<link::Stream> connect(const link::Route& route, const link::Options& options) override;
  std::unique_ptr<link::Stream> connect_local(link::Identity identity) override;
  std::unique_ptr<link::Poller> make_poller() override { return std::make_unique<FakePoller>(world_); }
  std::vector<uint32_t> link_scopes() const override { return {}; }
  std::vector<link::Rail> rails_to(std::span<const os::SocketAddress> places,
                                   const link::Options& options) const override;
  std::string interface_with(const os::Ip& address) const override { return "eth" + std::to_string(address.bytes[2]); }

  /// On a TCP port, or on the local socket of an identity.
  std::unique_ptr<link::Listener> listen(uint64_t name);
  World& world() const { return world_; }
  uint8_t number() const { return ip_.bytes[3]; }
  os::Ip ip(size_t fabric) const { return {false, {10, 0, static_cast<uint8_t>(fabric), number()}}; }

 private:
  World& world_;
  os::Ip ip_;
};

}  // namespace weft::sim
