#pragma once

#include <cstdint>
#include <optional>

#include "link/buffers.hpp"

namespace weft::link {

/// A large transfer that the two processes make by copying straight between their buffers, both at once.
///
/// The sender offers its buffers in a frame. The receiver takes the offer, pulls chunks, and tells the sender where its
/// own buffers are, so that the sender can push other chunks whenever it has time.
///
/// For a read or write, the initiator offers its buffers and the target copies alone, since only it may touch a region.
class Bulk {
 public:
  /// One side's buffers, as a frame carries them.
  struct Offer {
    uint32_t slot = 0;
    uint32_t serial = 0;
    std::array<std::array<uint64_t, 2>, Buffers::parts_max> parts{};  ///< Address and size.

    static Offer of(const Buffers& buffers, uint32_t slot, uint32_t serial);
    Buffers buffers() const;
  };

  /// One side's view of a transfer.
  struct Copy {
    Offer offer;  ///< The other side's buffers.
    Buffers local;
    size_t size = 0;
  };

  enum class Step {
    copied,   ///< One more chunk has moved.
    waiting,  ///< Every chunk is claimed, and the sender is still at one.
    done,
    failed,  ///< Nobody copies any more, and the payload has to come in frames.
  };

  /// Sender. No offer means that this payload has to go in frames.
  virtual std::optional<Offer> offer(const Buffers& buffers) = 0;
  /// Sender: takes an offer back, unless the receiver has taken it.
  virtual bool withdraw(const Offer& offer) = 0;
  /// Sender: the buffers of an offer that was taken are about to change. The receiver will ask for frames instead.
  virtual void revoke(const Offer& offer) = 0;
  /// Sender: the transfer is over, either way.
  virtual void retire(const Offer& offer) = 0;
  /// Sender: copies one chunk. False if there is none left for it.
  virtual bool push(const Copy& copy) = 0;

  /// Receiver. False if the offer was withdrawn.
  virtual bool take(const Offer& offer) = 0;
  /// Receiver: whether a transfer is worth the sender's help. If so, the sender may write until the last pull.
  virtual bool admit_help(const Copy& copy) = 0;
  virtual Step pull(const Copy& copy) = 0;
  /// Receiver: gives up on a transfer. The following pulls copy nothing, and the sender begins no further chunk.
  virtual void abort(const Copy& copy) = 0;

  /// Initiator. No offer means that this read or write is to go in frames. One that `is_alone` on the link is timed
  /// until end_access(), to learn which way is quicker. revoke() and retire() serve these offers too.
  virtual std::optional<Offer> begin_access(const Buffers& buffers, bool is_read, bool is_alone) = 0;
  virtual void end_access() = 0;
  /// Target: copies between `run` and the offer's buffers from `offset` on. False if the rest has to go in frames.
  virtual bool serve(const Offer& offer, size_t offset, Room run, bool is_read) = 0;
  /// Bounds the time of one serve().
  static constexpr size_t run_bytes_max = size_t{1} << 20;

  /// After abort() or revoke(), returns once the peer has finished the write into this process that it had begun.
  virtual void await_helper() = 0;
  /// Whether that would have to wait.
  virtual bool is_being_written() const = 0;

  /// False once the system has refused a copy.
  virtual bool works() const = 0;

 protected:
  ~Bulk() = default;
};

inline Bulk::Offer Bulk::Offer::of(const Buffers& buffers, uint32_t slot, uint32_t serial) {
  Offer offer{slot, serial};
  auto* next = offer.parts.data();
  for (const iovec& part : buffers.parts()) {
    *next++ = {reinterpret_cast<uintptr_t>(part.iov_base), part.iov_len};
  }
  return offer;
}

inline Buffers Bulk::Offer::buffers() const {
  Buffers buffers;
  for (const auto& part : parts) {
    buffers.append(reinterpret_cast<void*>(part[0]), part[1]);
  }
  return buffers;
}

}  // namespace weft::link
