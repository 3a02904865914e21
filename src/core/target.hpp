#pragma once

#include "core/pool.hpp"
#include "core/regions.hpp"
#include "link/link.hpp"

namespace weft::core {

class Peer;
class Worker;

/// Carries out one peer's reads, writes and atomics. Only the target ever touches a region.
class Target final : public link::Sink {
 public:
  explicit Target(Peer& peer);

  /// Throws only before it has changed anything, and returns false for a violation.
  bool on_access(Bytes frame, size_t body_bytes);

  /// How much of a write has yet to come.
  size_t left() const { return left_; }
  Room room() override;
  void advance(size_t bytes) override;

  void on_ended();

 private:
  void read();
  bool atomic(Bytes operands);
  wire::Refusal check(uint64_t access);
  void announce_write(uint64_t flags);

  Peer& peer_;
  Worker& worker_;
  size_t left_ = 0;
  bool holds_entry_ = false;
  wire::Refusal refusal_ = wire::Refusal::none;
  wire::Access request_{};
  Reach reach_;
};

}  // namespace weft::core
