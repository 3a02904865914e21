#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "support/host.hpp"
#include "support/progress.hpp"

namespace weft::test {

/// An endpoint's address, as fi_getname gives it.
std::string name_of(fid* endpoint);
fi_addr_t insert(fid_av* av, const std::string& address);

/// An enabled connectionless endpoint with its own address vector and a completion queue for each direction.
class Endpoint {
 public:
  /// On a fabric and domain of its own.
  explicit Endpoint(const Options& options = {}) : Endpoint(std::make_shared<Domain>(options), options) {}
  explicit Endpoint(std::shared_ptr<Domain> shared, const Options& options = {});

  operator fid_ep*() const { return endpoint.get(); }
  fid* id() const { return &endpoint->fid; }
  std::string name() const { return name_of(id()); }
  fi_addr_t insert(const std::string& address) const { return test::insert(av.get(), address); }
  /// The result of fi_close, for a test that does not expect 0.
  int close() { return fi_close(&endpoint.release()->fid); }
  /// Opens a counter that lives as long as the endpoint, and binds it. Call it from Options::before_enable.
  fid_cntr* count(uint64_t events, fi_wait_obj wait = FI_WAIT_UNSPEC);

  std::shared_ptr<Domain> domain;
  Owned<fid_av> av;
  Queue tx;
  Queue rx;
  /// In the order of the calls to count().
  std::vector<Owned<fid_cntr>> counters;
  Owned<fid_ep> endpoint;
};

/// Options::before_enable that binds counters[0] to `events`.
std::function<void(Endpoint&)> counting(uint64_t events);

/// The ways in which weft carries data.
enum class Path { self, shm, shm_without_cross_memory, tcp };
inline constexpr std::array all_paths{Path::self, Path::shm, Path::shm_without_cross_memory, Path::tcp};
inline constexpr std::array peer_paths{Path::shm, Path::shm_without_cross_memory, Path::tcp};
std::ostream& operator<<(std::ostream& out, Path path);

/// While it lives, fabrics that are opened reach endpoints of the same node by `path`.
class PathSettings {
 public:
  explicit PathSettings(Path path);

 private:
  Setting shm_;
  Setting cross_memory_;
};

/// Two endpoints of this process that know each other. On Path::self they are one and the same.
class Pair {
  PathSettings settings_;
  Endpoint first_;
  std::unique_ptr<Endpoint> second_;

 public:
  explicit Pair(Path path, const Options& options = {});

  Endpoint& a;
  Endpoint& b;
  const fi_addr_t to_b;
  const fi_addr_t to_a;
};

/// Sends one small tagged message and takes both completions. Throws unless it arrives intact.
void deliver(const Endpoint& from, fi_addr_t address, const Endpoint& to);

}  // namespace weft::test
