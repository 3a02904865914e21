#pragma once

#include <rdma/fi_domain.h>

#include <atomic>

#include "ompi/datatype.hpp"
#include "ompi/transport.hpp"

namespace weft::ompi {

/// One rank of a window, as an origin sees it. Operations on one target take effect, and end, in the order of their
/// issue. So counting them tells which are done.
class Target final : private Pending {
 public:
  /// What each rank tells the others.
  struct Exposure {
    uint64_t memory_key;
    uint64_t words_key;
    uint64_t size;
    int64_t displacement_unit;
  };
  /// Each rank has these for the others to lock with.
  enum class Word : uint8_t { epoch_lock, accumulate_lock };
  static constexpr size_t word_count = 2;

  Target(const ompi_proc_t& process, const Exposure& exposure) : process_(process), exposure_(exposure) {}

  bool is_on_this_node() const { return OPAL_PROC_ON_LOCAL_NODE(process_.super.proc_flags); }
  /// Where the data lies in the target's region. Throws if that is outside the window.
  Data locate(ptrdiff_t displacement, int count, ompi_datatype_t* type) const;
  /// Issues operations like `form` for all of `remote`, with as much of `local` and `result` as there is of each.
  void access(const core::Request& form, const Data& remote, const Data* local, const Data* result);
  /// Has `pending` told when the operations so far are done. It must then call on_notified().
  void notify(Pending& pending);
  void on_notified() { ++done_; }
  bool borrows_buffers() const { return done_.load() < borrowed_until_.load(); }
  /// The error of an operation that has failed since the last time, if any.
  int take_error() { return error_.load() != MPI_SUCCESS ? error_.exchange(MPI_SUCCESS) : MPI_SUCCESS; }

  /// Adds to a word, after all earlier operations.
  void add(Word word, uint64_t amount) { apply(word, FI_SUM, amount, nullptr, nullptr); }
  /// These two wait, and return what the word held.
  uint64_t fetch_add(Word word, uint64_t amount) { return fetch(word, FI_SUM, amount, nullptr); }
  uint64_t compare_swap(Word word, uint64_t expected, uint64_t value) {
    return fetch(word, FI_CSWAP, value, &expected);
  }

  /// Waits until the operations so far are done, and throws if one has failed.
  void flush() { wait_for(issued_.load()); }
  /// Waits only until their buffers are free.
  void flush_local() { wait_for(borrowed_until_.load()); }

 private:
  void on_done(const core::Completion& completion) override;
  bool try_end(const core::Completion& completion) override;
  fi_addr_t address();
  void access_packed(const core::Request& form, const Data& remote, const Data* local, const Data* result);
  void access_runs(core::Request form, const Data& remote, const Data* local, const Data* result);
  void issue(core::Request& request, Pending& pending);
  void apply(Word word, fi_op operation, uint64_t operand, const uint64_t* expected, uint64_t* result);
  uint64_t fetch(Word word, fi_op operation, uint64_t operand, const uint64_t* expected);
  void wait_for(uint64_t count);

  const ompi_proc_t& process_;
  Exposure exposure_;
  std::atomic<fi_addr_t> address_ = FI_ADDR_NOTAVAIL;
  std::atomic<uint64_t> issued_ = 0;
  std::atomic<uint64_t> done_ = 0;
  std::atomic<uint64_t> borrowed_until_ = 0;  ///< Counts up to the last operation that needs the origin's buffers.
  std::atomic<int> error_ = MPI_SUCCESS;
};

}  // namespace weft::ompi
