#include "link/shm/cross_memory.hpp"

#include <bit>
#include <cerrno>
#include <thread>

#include "os/error.hpp"
#include "os/log.hpp"
#include "os/memory_access.hpp"

namespace weft::link::shm {
namespace {

static_assert(Side::transfer_count == 64, "free_slots_ is one word");

// Each chunk costs a system call of about a microsecond, and the last one leaves a side idle.
constexpr size_t chunk_bytes_min = size_t{16} << 10;
constexpr size_t chunk_bytes_max = size_t{512} << 10;
// Far less than it takes for a pid to be used again.
constexpr Duration proof_lifetime = 1ms;

enum class Phase : uint64_t { over, offered, taken };

uint64_t state_of(const Bulk::Offer& offer, Phase phase) {
  return uint64_t{offer.serial} << 2 | static_cast<uint64_t>(phase);
}

size_t chunk_bytes(size_t size) {
  return std::clamp((size / 2 + 4095) & ~size_t{4095}, chunk_bytes_min, chunk_bytes_max);
}

uint32_t chunk_count(size_t size) { return static_cast<uint32_t>((size + chunk_bytes(size) - 1) / chunk_bytes(size)); }

Side::Transfer& transfer_of(Side& sender, const Bulk::Offer& offer) {
  return sender.transfers[offer.slot % Side::transfer_count];
}

uint64_t bit_of(const Bulk::Offer& offer) { return uint64_t{1} << offer.slot % Side::transfer_count; }

// The receiver claims from the front, and the sender from the back but never the first. So in a buffer that is used
// again and again, each line tends to stay in one core's cache.
std::optional<uint32_t> claim(Side::Transfer& transfer, uint32_t chunks, bool pulling, uint32_t count) {
  uint64_t claims = transfer.claims.load(std::memory_order_relaxed);
  for (;;) {
    const uint64_t pulled = claims & UINT32_MAX;
    const uint64_t pushed = claims >> 32;
    if (std::max<uint64_t>(pulled, pulling ? 0 : 1) + pushed >= chunks) {
      return std::nullopt;
    }
    if (transfer.claims.compare_exchange_weak(claims, claims + (uint64_t{count} << (pulling ? 0 : 32)))) {
      return static_cast<uint32_t>(pulling ? pulled : chunks - 1 - pushed);
    }
  }
}

}  // namespace

CrossMemory::CrossMemory(PairMemory& pair, size_t side, pid_t pid, const Network& network, const Options& options,
                         Notifier& notifier)
    : pair_(pair),
      mine_(pair.sides[side]),
      theirs_(pair.sides[1 - side]),
      pid_(pid),
      network_(network),
      options_(options),
      notifier_(notifier),
      can_pull_(pid != 0),
      can_push_(pid != 0) {
  mine_.refuses_bulk.store(can_pull_ ? 0 : 1);
  mine_.cookie_address.store(reinterpret_cast<uintptr_t>(&pair.cookie));
}

std::optional<Bulk::Offer> CrossMemory::offer(const Buffers& buffers) {
  if (free_slots_ == 0 || theirs_.refuses_bulk.load(std::memory_order_relaxed) != 0) {
    return std::nullopt;
  }
  const Offer offer = Offer::of(buffers, static_cast<uint32_t>(std::countr_zero(free_slots_)), ++last_serial_);
  free_slots_ &= free_slots_ - 1;
  // The frame that carries the offer publishes these.
  Side::Transfer& transfer = transfer_of(mine_, offer);
  transfer.claims.store(0, std::memory_order_relaxed);
  transfer.finished_chunks.store(0, std::memory_order_relaxed);
  transfer.failed.store(0, std::memory_order_relaxed);
  transfer.state.store(state_of(offer, Phase::offered), std::memory_order_relaxed);
  return offer;
}

bool CrossMemory::withdraw(const Offer& offer) {
  uint64_t expected = state_of(offer, Phase::offered);
  return transfer_of(mine_, offer).state.compare_exchange_strong(expected, state_of(offer, Phase::over));
}

void CrossMemory::revoke(const Offer& offer) { transfer_of(mine_, offer).state.store(state_of(offer, Phase::over)); }

void CrossMemory::retire(const Offer& offer) {
  free_slots_ |= bit_of(offer);
  read_slots_ &= ~bit_of(offer);
}

bool CrossMemory::push(const Copy& copy) {
  Side::Transfer& transfer = transfer_of(mine_, copy.offer);
  const uint32_t chunks = chunk_count(copy.size);
  if (!can_push_ || !is_peer_there()) {
    return false;
  }
  mine_.pushing.store(1);  // Sequentially consistent, against shut() and abort().
  const auto chunk =
      theirs_.gone.load() == 0 && transfer.failed.load() == 0 ? claim(transfer, chunks, false, 1) : std::nullopt;
  if (chunk) {
    if (!copy_chunks(copy, *chunk, 1, false)) {
      transfer.failed.store(1);
    }
    transfer.finished_chunks.fetch_add(1);
    notifier_.notify();
  }
  mine_.pushing.store(0, std::memory_order_release);
  return chunk.has_value();
}

bool CrossMemory::take(const Offer& offer) {
  uint64_t expected = state_of(offer, Phase::offered);
  return transfer_of(theirs_, offer).state.compare_exchange_strong(expected, state_of(offer, Phase::taken));
}

bool CrossMemory::admit_help(const Copy& copy) {
  // In an exchange the peer has its own message to pull, and bytes that are pulled end up in the right cache.
  const bool is_exchange = (free_slots_ | read_slots_) != UINT64_MAX;
  const bool helps = can_pull_ && chunk_count(copy.size) > 1 && !is_exchange;
  helped_slots_ |= helps ? bit_of(copy.offer) : 0;
  return helps;
}

Bulk::Step CrossMemory::pull(const Copy& copy) {
  Side::Transfer& transfer = transfer_of(theirs_, copy.offer);
  const uint32_t chunks = chunk_count(copy.size);
  // Without help, both halves take one call.
  const uint32_t count = chunks == 2 && (helped_slots_ & bit_of(copy.offer)) == 0 ? 2 : 1;
  const auto chunk = claim(transfer, chunks, true, count);
  if (chunk) {
    if (transfer.failed.load() != 0 || !can_pull_ || !is_peer_there() || !copy_chunks(copy, *chunk, count, true)) {
      transfer.failed.store(1);
    }
    transfer.finished_chunks.fetch_add(count);
  }
  if (transfer.finished_chunks.load() < chunks) {
    return chunk ? Step::copied : Step::waiting;
  }
  helped_slots_ &= ~bit_of(copy.offer);
  // A sender that closed meanwhile may have reused its buffer under the copy.
  const bool intact = transfer.failed.load() == 0 && transfer.state.load() == state_of(copy.offer, Phase::taken);
  return intact ? Step::done : Step::failed;
}

void CrossMemory::abort(const Copy& copy) { transfer_of(theirs_, copy.offer).failed.store(1); }

std::optional<Bulk::Offer> CrossMemory::begin_access(const Buffers& buffers, bool is_read, bool is_alone) {
  const size_t size = buffers.size();
  if (size < (is_read ? options_.single_copy_read_bytes : options_.single_copy_write_bytes)) {
    return std::nullopt;
  }
  // Each class is four times the one before, from 16 KiB on.
  auto& choices = choices_[is_read ? 1 : 0];
  CopyChoice& choice = choices[std::min<size_t>(std::bit_width(size >> 15) / 2, choices.size() - 1)];
  const std::optional<Offer> offered = choice.is_single_copy() ? offer(buffers) : std::nullopt;
  if (offered && is_read) {
    read_slots_ |= bit_of(*offered);
  } else if (offered) {
    notifier_.await_reader();
  }
  if (is_alone) {
    timed_ = {offered.has_value() == choice.is_single_copy() ? &choice : nullptr, size, network_.now()};
  }
  return offered;
}

void CrossMemory::end_access() {
  if (CopyChoice* const choice = std::exchange(timed_.choice, nullptr)) {
    choice->record(static_cast<float>((network_.now() - timed_.start).count()) / static_cast<float>(timed_.bytes));
  }
}

bool CrossMemory::serve(const Offer& offer, size_t offset, Room run, bool is_read) {
  if (!(is_read ? can_push_ : can_pull_) || !is_peer_there()) {
    return false;
  }
  const auto stands = [&] { return transfer_of(theirs_, offer).state.load() == state_of(offer, Phase::offered); };
  Buffers local;
  local.append(run.data(), run.size());
  mine_.pushing.store(is_read ? 1 : 0);  // Sequentially consistent, against shut() and revoke().
  // An initiator that has revoked the offer meanwhile may have reused its buffer under the copy.
  const bool has_copied =
      stands() && call_kernel(local, offer.buffers().slice(offset, run.size()), !is_read) && stands();
  mine_.pushing.store(0, std::memory_order_release);
  return has_copied;
}

// The one wait without a bound. A peer that was stopped just before it wrote a chunk will write it when it continues,
// and nothing can take that back, so the buffer must not return to its owner.
bool CrossMemory::is_being_written() const {
  return (helped_slots_ | read_slots_) != 0 && theirs_.pushing.load() != 0 && notifier_.is_connected();
}

void CrossMemory::await_helper() {
  Time tell_at = os::Clock::now() + 5s;
  while (is_being_written()) {
    if (os::Clock::now() >= tell_at) {
      tell_at = os::never;
      os::alert("waiting for process ", pid_,
                ", which was stopped while it copied data into this one; continue or kill it");
    }
    std::this_thread::sleep_for(50us);
  }
}

void CrossMemory::shut() {
  for (Side::Transfer& transfer : mine_.transfers) {
    transfer.state.store(0);
  }
  mine_.gone.store(1);
}

bool CrossMemory::is_peer_there() {
  const Time now = network_.now();
  if (pid_ == 0 || now < proved_until_) {
    return pid_ != 0;
  }
  uint64_t cookie = 0;
  const iovec local{&cookie, sizeof cookie};
  const iovec remote{reinterpret_cast<void*>(theirs_.cookie_address.load()), sizeof cookie};
  if (const int error = os::read_process(pid_, {&local, 1}, {&remote, 1}); error != 0 || cookie != pair_.cookie) {
    give_up(true, error != 0 ? error : ESRCH);
    can_push_ = false;
    return false;
  }
  proved_until_ = now + proof_lifetime;
  return true;
}

bool CrossMemory::copy_chunks(const Copy& copy, uint32_t first, uint32_t count, bool pulling) {
  const size_t offset = first * chunk_bytes(copy.size);
  const size_t size = std::min(count * chunk_bytes(copy.size), copy.size - offset);
  return call_kernel(copy.local.slice(offset, size), copy.offer.buffers().slice(offset, size), pulling);
}

bool CrossMemory::call_kernel(const Buffers& local, const Buffers& remote, bool pulling) {
  const int error = (pulling ? os::read_process : os::write_process)(pid_, local.parts(), remote.parts());
  // A fault belongs to one buffer, such as a device's mapping, and not to the peer.
  if (error != 0 && error != EFAULT) {
    give_up(pulling, error);
  }
  return error == 0;
}

void CrossMemory::give_up(bool pulling, int error) {
  (pulling ? can_pull_ : can_push_) = false;
  mine_.refuses_bulk.store(can_pull_ ? 0 : 1);
  static std::atomic_flag told;
  if (error != ESRCH && error != EFAULT && !told.test_and_set()) {
    os::inform("cross-memory copies are refused (", os::describe_errno(error),
               "), so large messages go through shared memory");
  }
}

}  // namespace weft::link::shm
