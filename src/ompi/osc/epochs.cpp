#include "ompi/osc/epochs.hpp"

#include <numeric>

namespace weft::ompi {
namespace {

constexpr int post_tag = 1;
constexpr int complete_tag = 2;

// The lock word counts the shared holders in its lower half.
constexpr uint64_t exclusive_holder = uint64_t{1} << 32;
constexpr auto lock_word = Target::Word::epoch_lock;

void require(bool is_allowed) { check(is_allowed ? MPI_SUCCESS : MPI_ERR_RMA_SYNC); }
bool is_unchecked(int assertions) { return (assertions & MPI_MODE_NOCHECK) != 0; }

}  // namespace

void Epochs::fence(int assertions) {
  require(lock_count_ == 0 && hold_of_all_ == Hold::none && !started_);
  wait_for_all(false);
  is_fenced_ = (assertions & MPI_MODE_NOSUCCEED) == 0;
  window_.barrier();
}

void Epochs::close() {
  wait_for_all(false);
  window_.barrier();
}

std::vector<int> Epochs::ranks_of(ompi_group_t* group) const {
  std::vector<int> own(static_cast<size_t>(ompi_group_size(group)));
  std::vector<int> ranks(own.size());
  std::iota(own.begin(), own.end(), 0);
  check(ompi_group_translate_ranks(group, ompi_group_size(group), own.data(), window_.communicator()->c_local_group,
                                   ranks.data()));
  check(std::count(ranks.begin(), ranks.end(), MPI_UNDEFINED) == 0 ? MPI_SUCCESS : MPI_ERR_GROUP);
  return ranks;
}

void Epochs::signal(int rank, int tag) const {
  check(mca_pml.pml_send(nullptr, 0, MPI_BYTE, rank, tag, MCA_PML_BASE_SEND_STANDARD, window_.communicator()));
}

void Epochs::await_signal(int rank, int tag) const {
  check(mca_pml.pml_recv(nullptr, 0, MPI_BYTE, rank, tag, window_.communicator(), MPI_STATUS_IGNORE));
}

void Epochs::start(ompi_group_t* group, int assertions) {
  require(lock_count_ == 0 && hold_of_all_ == Hold::none && !started_);
  is_fenced_ = false;
  for (const int rank : started_.emplace(ranks_of(group))) {
    peers_[static_cast<size_t>(rank)].hold = is_unchecked(assertions) ? Hold::started : Hold::unposted;
  }
}

void Epochs::await_post(int rank) {
  Peer& peer = peers_[static_cast<size_t>(rank)];
  const std::lock_guard guard(peer.locking);
  if (peer.hold == Hold::unposted) {
    await_signal(rank, post_tag);
    peer.hold = Hold::started;
  }
}

// Each signal travels behind the operations on its target, so it need not wait for them.
void Epochs::complete() {
  require(started_.has_value());
  const std::vector<int> ranks = *std::exchange(started_, std::nullopt);
  for (const int rank : ranks) {
    await_post(rank);
    peers_[static_cast<size_t>(rank)].hold = Hold::none;
    window_.target(rank).flush_local();  // A large read is answered bit by bit, and the signal could pass it.
    signal(rank, complete_tag);
  }
}

void Epochs::post(ompi_group_t* group, int assertions) {
  require(!posted_);
  for (const int rank : posted_.emplace(ranks_of(group))) {
    if (!is_unchecked(assertions)) {
      signal(rank, post_tag);
    }
  }
}

void Epochs::wait() {
  require(posted_.has_value());
  const std::vector<int> ranks = *std::exchange(posted_, std::nullopt);
  for (const int rank : ranks) {
    await_signal(rank, complete_tag);
  }
}

bool Epochs::test() {
  require(posted_.has_value());
  for (; !posted_->empty(); posted_->pop_back()) {
    int has_come = 0;
    check(mca_pml.pml_iprobe(posted_->back(), complete_tag, window_.communicator(), &has_come, MPI_STATUS_IGNORE));
    if (has_come == 0) {
      return false;
    }
    await_signal(posted_->back(), complete_tag);
  }
  posted_.reset();
  return true;
}

void Epochs::acquire(int rank, Hold hold) {
  Target& target = window_.target(rank);
  if (hold == Hold::exclusive) {
    while (target.compare_swap(lock_word, 0, exclusive_holder) != 0) {
    }
  } else if (hold == Hold::shared) {
    // A reader that finds a writer keeps its count in the word, so no other writer gets in first.
    for (uint64_t amount = 1; target.fetch_add(lock_word, amount) >= exclusive_holder;) {
      amount = 0;
    }
  }
  peers_[static_cast<size_t>(rank)].hold = hold;
}

// The target sees this after the epoch's operations.
void Epochs::release(int rank) {
  const Hold hold = peers_[static_cast<size_t>(rank)].hold.exchange(Hold::none);
  if (hold == Hold::shared || hold == Hold::exclusive) {
    window_.target(rank).add(lock_word, -(hold == Hold::shared ? 1 : exclusive_holder));
  }
}

void Epochs::lock(int rank, bool is_exclusive, int assertions) {
  Peer& peer = peers_[static_cast<size_t>(rank)];
  const std::lock_guard guard(peer.locking);
  require(peer.hold == Hold::none && hold_of_all_ == Hold::none && !started_);
  is_fenced_ = false;
  acquire(rank, is_unchecked(assertions) ? Hold::unchecked : is_exclusive ? Hold::exclusive : Hold::shared);
  ++lock_count_;
}

void Epochs::unlock(int rank) {
  require(peers_[static_cast<size_t>(rank)].hold >= Hold::shared && hold_of_all_ == Hold::none);
  --lock_count_;
  release(rank);
  window_.target(rank).flush();
}

// A lock on every rank would take as many messages, so each is taken at its first use. Only the rank's own has to be
// taken now, since it covers loads and stores too.
void Epochs::lock_all(int assertions) {
  require(lock_count_ == 0 && hold_of_all_ == Hold::none && !started_);
  is_fenced_ = false;
  hold_of_all_ = is_unchecked(assertions) ? Hold::unchecked : Hold::shared;
  lock_late(window_.communicator()->c_my_rank);
}

[[gnu::noinline]] void Epochs::lock_late(int rank) {
  Peer& peer = peers_[static_cast<size_t>(rank)];
  const std::lock_guard guard(peer.locking);
  require(hold_of_all_ != Hold::none);
  if (peer.hold == Hold::none) {
    acquire(rank, hold_of_all_);
  }
}

void Epochs::unlock_all() {
  require(hold_of_all_.exchange(Hold::none) != Hold::none);
  for (int rank = 0; rank < static_cast<int>(peers_.size()); ++rank) {
    release(rank);
  }
  wait_for_all(false);
}

// A flush also polls when it has nothing to wait for, since programs spin on it while they watch their own memory.
void Epochs::flush(int rank, bool is_local) {
  require(lock_count_ != 0 || hold_of_all_ != Hold::none);
  Transport::current->progress();
  is_local ? window_.target(rank).flush_local() : window_.target(rank).flush();
}

void Epochs::flush_all(bool is_local) {
  require(lock_count_ != 0 || hold_of_all_ != Hold::none);
  Transport::current->progress();
  wait_for_all(is_local);
}

void Epochs::wait_for_all(bool is_local) {
  for (int rank = 0; rank < static_cast<int>(peers_.size()); ++rank) {
    is_local ? window_.target(rank).flush_local() : window_.target(rank).flush();
  }
}

}  // namespace weft::ompi
