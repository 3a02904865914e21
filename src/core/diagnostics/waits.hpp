#pragma once

#include <vector>

#include "core/context.hpp"

namespace weft::core {

/// For `weft inspect --job`: what the contexts of one process wait for.
class Waits {
 public:
  /// Takes the context's lock.
  void add(Context& context);

  /// "moves=N rma=N w0=KIND,RANK,IDENTITY,TAG ...", for a few different peers. `moves` changes with every message, and
  /// `rma` with every one-sided operation.
  os::Text describe() const;
  /// Whether a thread sleeps on a queue or counter, and so waits without polling.
  bool has_sleeper() const { return has_sleeper_; }

 private:
  struct Wait {
    char kind;  ///< To receive, to send, or for a one-sided operation.
    int rank;
    Identity peer;
    std::optional<uint32_t> tag;  ///< The half in which every MPI keeps its own. None for any.
  };

  void note(const Wait& wait);

  std::vector<Wait> waits_;
  uint64_t moves_ = 0;
  uint64_t accesses_ = 0;
  bool has_sleeper_ = false;
};

}  // namespace weft::core
