#pragma once

#include "sim/rank.hpp"

namespace weft::sim {

struct Tally {
  uint64_t runs, operations, errors, resets, damages, nonces, blackouts, dead_fabrics, lanes, stops, shortages, kills,
      closes, last_firsts;
};

/// One run: a few ranks on a few hosts. The seed decides their sizes, their habits and which faults there are.
///
/// Each epoch has traffic under faults. Then the faults stop, everything has to finish, and the ledger is audited. The
/// next epoch thus shows that the survivors have recovered.
class Simulation {
 public:
  Simulation(uint64_t seed, bool verbose, Tally& tally);

  void run();

 private:
  enum class Phase { traffic, waiting, draining, settling, cancelling };
  /// One round in this many has the fault; none for 0.
  struct Odds {
    size_t reset, damage, short_blackout, long_blackout, dead_fabric, stop, computing, shortage, kill, close;
  };

  void spawn();
  void draw_odds();
  void inject_faults();
  void begin_blackout(Duration length);
  void round(Phase phase);
  bool step(Rank& rank, Phase phase);
  void receive_last_first();
  void finish_epoch();
  [[noreturn]] void fail_unfinished(const os::Text& what) const;
  /// Runs rounds until `find` finds no operation.
  template <typename Find>
  void wait_for(Phase phase, Find find);
  Duration draw_duration(Duration most);

  World world_;
  Random& random_ = world_.random;
  bool verbose_;
  Tally& tally_;
  Habits habits_;
  Ledger ledger_;
  link::Options options_;
  link::Address::Kind address_kind_;
  bool has_plaintext_;  ///< Some ranks allow it, so damage would go unseen.
  Odds odds_{};
  std::deque<Host> hosts_;
  std::vector<link::Address> addresses_;
  std::deque<Rank> ranks_;
  Time dark_until_;
  Time fabric_dead_until_;
  Time stops_matter_until_;
  Time last_without_stops_;
  int resets_during_stops_ = 0;
  int idle_rounds_ = 0;
};

}  // namespace weft::sim
