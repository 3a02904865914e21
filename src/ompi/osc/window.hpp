#pragma once

#include <deque>
#include <map>

#include "ompi/osc/target.hpp"

namespace weft::ompi {

/// Memory that peers can access for as long as this lives.
class Exposed {
 public:
  /// Null with SIZE_MAX stands for the whole address space.
  Exposed(void* base, size_t size);
  Exposed(const Exposed&) = delete;
  ~Exposed();

  uint64_t key() const { return region_->key; }

 private:
  std::shared_ptr<core::Region> region_ = std::make_shared<core::Region>();
};

/// This rank's memory of an MPI window, and the targets through which it reaches everyone's.
class Window {
 public:
  /// Collective. With MPI_WIN_FLAVOR_ALLOCATE, it sets `base`.
  Window(void*& base, size_t size, int displacement_unit, ompi_communicator_t* parent, int flavor);
  Window(const Window&) = delete;
  ~Window();

  /// A duplicate, for synchronizing.
  ompi_communicator_t* communicator() const { return communicator_.get(); }
  size_t size() const { return targets_.size(); }
  Target& target(int rank) { return targets_[static_cast<size_t>(rank)]; }
  void barrier() const;

  // A dynamic window exposes the whole address space, so these two only check the application's bookkeeping.
  void attach(const void* base, size_t size);
  void detach(const void* base);

 private:
  struct FreeCommunicator {
    void operator()(ompi_communicator_t* communicator) const { ompi_comm_free(&communicator); }
  };
  struct FreeMemory {
    void operator()(void* memory) const { std::free(memory); }
  };

  bool is_dynamic_;
  std::unique_ptr<ompi_communicator_t, FreeCommunicator> communicator_;
  std::unique_ptr<void, FreeMemory> allocated_;
  std::array<uint64_t, Target::word_count> words_{};
  std::optional<Exposed> exposed_memory_;
  Exposed exposed_words_{words_.data(), sizeof words_};
  std::deque<Target> targets_;
  std::mutex mutex_;
  std::multimap<uintptr_t, uintptr_t> attached_;  ///< From the start of each range to its end.
};

}  // namespace weft::ompi
