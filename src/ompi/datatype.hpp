#pragma once

#include <sys/uio.h>

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "core/protocol/packer.hpp"
#include "ompi/open_mpi.hpp"

namespace weft::ompi {

/// A buffer as MPI describes one.
struct Data {
  const void* base = nullptr;
  size_t count = 0;
  ompi_datatype_t* type = MPI_BYTE;

  size_t size() const { return count * type->super.size; }
  /// Whether it is of a predefined type without gaps, which is quicker to tell than is_contiguous(). It then starts at
  /// `base`.
  bool is_dense() const {
    constexpr uint16_t dense = OMPI_DATATYPE_FLAG_PREDEFINED | OPAL_DATATYPE_FLAG_NO_GAPS;
    return (type->super.flags & dense) == dense;
  }
  bool is_contiguous() const {
    const opal_datatype_t& layout = type->super;
    const bool has_no_gaps = count == 1 || layout.ub - layout.lb == static_cast<ptrdiff_t>(layout.size);
    return ((layout.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0 && has_no_gaps) || size() == 0;
  }
  /// For contiguous data. The base may be MPI_BOTTOM, or an offset in a window, and so is reckoned with as a number.
  iovec run() const {
    return {reinterpret_cast<void*>(reinterpret_cast<intptr_t>(base) + type->super.true_lb), size()};
  }

  void pack(link::Room to) const;
  /// `from` may be shorter than the data.
  void unpack(link::Bytes from) const;
};

/// Memory for the packed form of some data.
struct FreePacked {
  size_t mapped_bytes = 0;
  void operator()(std::byte* memory) const;
};
using Packed = std::unique_ptr<std::byte, FreePacked>;
Packed allocate_packed(size_t bytes);

/// Open MPI's iterator over a datatype.
class Convertor {
 public:
  Convertor(const Data& data, bool sending);
  Convertor(const Convertor&) = delete;
  ~Convertor();

  opal_convertor_t* get() { return &convertor_; }

 private:
  opal_convertor_t convertor_;
};

/// Packs or unpacks some data piece by piece.
class DataPacker final : public core::Packer {
 public:
  DataPacker(const Data& data, bool sending);

  void pack(link::Room to) noexcept override;
  void unpack(link::Bytes from) noexcept override;
  /// After the last piece has been unpacked.
  void finish() { unpack_elements({whole_.get(), std::exchange(whole_bytes_, 0)}); }

 private:
  size_t pack_elements(link::Room to);
  void unpack_elements(link::Bytes from);

  Convertor convertor_;
  /// Open MPI packs whole elements, so one that straddles two pieces goes through here.
  std::array<std::byte, 64> straddler_;
  link::Bytes carried_;
  /// Open MPI crashes on a part of an element of over 16 bytes, so a message of those is unpacked in one piece.
  Packed whole_;
  size_t whole_bytes_ = 0;
};

/// Goes through the contiguous runs of some data, in order.
class Runs {
 public:
  explicit Runs(const Data& data) {
    if (data.is_contiguous()) [[likely]] {
      runs_[count_++] = data.run();
    } else {
      convertor_.emplace(data, true);
    }
  }

  /// What is left of the current run. There must be one.
  size_t front_size() {
    if (next_ == count_) [[unlikely]] {
      refill();
    }
    return runs_[next_].iov_len;
  }
  /// Takes up to front_size() bytes.
  iovec take(size_t size) {
    iovec& run = runs_[next_];
    const iovec taken{run.iov_base, size};
    run = {reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(run.iov_base) + size), run.iov_len - size};
    next_ += run.iov_len == 0 ? 1 : 0;
    return taken;
  }
  /// After front_size(): the distance between the next `count` runs, if they are known to have one size and one
  /// distance and to fit in `bytes_max`. Otherwise 0.
  size_t step(size_t count, size_t bytes_max) const;
  /// Takes runs for as long as they keep to that step and fit. Returns the first one's address, and the size of all.
  iovec take_at_steps(size_t step, size_t bytes_max);

 private:
  uintptr_t start_of(size_t index) const { return reinterpret_cast<uintptr_t>(runs_[index].iov_base); }
  void refill();

  uint32_t next_ = 0;
  uint32_t count_ = 0;
  std::array<iovec, 32> runs_;
  std::optional<Convertor> convertor_;
};

}  // namespace weft::ompi
