#include "ompi/datatype.hpp"

#include <sys/mman.h>

#include <bit>
#include <mutex>
#include <utility>

namespace weft::ompi {
namespace {

// malloc maps a block this large anew each time, and faulting it in costs several times the packing. So the last one
// is kept, though the kernel may take its pages when memory is short.
constexpr size_t mapped_bytes_min = size_t{32} << 20;
std::mutex spare_mutex;
link::Room spare;

link::Room exchange_spare(link::Room block) {
  const std::lock_guard lock(spare_mutex);
  return std::exchange(spare, block);
}

void unmap(link::Room block) {
  if (!block.empty()) {
    munmap(block.data(), block.size());
  }
}

}  // namespace

Packed allocate_packed(size_t bytes) {
  if (bytes < mapped_bytes_min) {
    return Packed(new std::byte[bytes]);
  }
  const link::Room block = exchange_spare({});
  if (block.size() >= bytes) {
    return {block.data(), {block.size()}};
  }
  unmap(block);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return {static_cast<std::byte*>(memory), {bytes}};
}

void FreePacked::operator()(std::byte* memory) const {
  if (mapped_bytes == 0) {
    delete[] memory;
  } else {
    madvise(memory, mapped_bytes, MADV_FREE);
    unmap(exchange_spare({memory, mapped_bytes}));
  }
}

Convertor::Convertor(const Data& data, bool sending) {
  OBJ_CONSTRUCT(&convertor_, opal_convertor_t);
  const auto prepare = sending ? opal_convertor_copy_and_prepare_for_send : opal_convertor_copy_and_prepare_for_recv;
  prepare(ompi_mpi_local_convertor, &data.type->super, data.count, data.base, 0, &convertor_);
}

Convertor::~Convertor() { OBJ_DESTRUCT(&convertor_); }

void Data::pack(link::Room to) const { DataPacker(*this, true).pack(to); }

void Data::unpack(link::Bytes from) const {
  DataPacker packer(*this, false);
  packer.unpack(from);
  packer.finish();
}

DataPacker::DataPacker(const Data& data, bool sending) : convertor_(data, sending) {
  for (uint32_t used = sending ? 0 : data.type->super.bdt_used; used != 0 && !whole_; used &= used - 1) {
    if (opal_datatype_basicDatatypes[std::countr_zero(used)]->size > 16) {
      whole_ = allocate_packed(data.size());
    }
  }
}

size_t DataPacker::pack_elements(link::Room to) {
  iovec part{to.data(), to.size()};
  uint32_t part_count = 1;
  size_t packed = to.size();
  if (!to.empty()) {
    opal_convertor_pack(convertor_.get(), &part, &part_count, &packed);
  }
  return packed;
}

void DataPacker::pack(link::Room to) noexcept {
  const auto take_carried = [&] {
    const size_t size = std::min(carried_.size(), to.size());
    std::copy_n(carried_.begin(), size, to.begin());
    carried_ = carried_.subspan(size);
    to = to.subspan(size);
  };
  take_carried();
  to = to.subspan(pack_elements(to));
  if (!to.empty()) {
    carried_ = link::Bytes(straddler_).first(pack_elements(straddler_));
    take_carried();
  }
}

void DataPacker::unpack(link::Bytes from) noexcept {
  if (whole_) {
    std::copy(from.begin(), from.end(), whole_.get() + std::exchange(whole_bytes_, whole_bytes_ + from.size()));
  } else {
    unpack_elements(from);
  }
}

void DataPacker::unpack_elements(link::Bytes from) {
  iovec part{const_cast<std::byte*>(from.data()), from.size()};
  uint32_t part_count = 1;
  size_t unpacked = from.size();
  if (!from.empty()) {
    opal_convertor_unpack(convertor_.get(), &part, &part_count, &unpacked);
  }
}

size_t Runs::step(size_t count, size_t bytes_max) const {
  const size_t size = runs_[next_].iov_len;
  if (next_ + count > count_ || count * size > bytes_max || start_of(next_ + 1) < start_of(next_) + size) {
    return 0;
  }
  const size_t step = start_of(next_ + 1) - start_of(next_);
  for (size_t index = next_ + 1; index < next_ + count; ++index) {
    if (runs_[index].iov_len != size || start_of(index) != start_of(index - 1) + step) {
      return 0;
    }
  }
  return step;
}

iovec Runs::take_at_steps(size_t step, size_t bytes_max) {
  uintptr_t start = start_of(next_);
  const size_t size = front_size();
  iovec taken = take(size);
  while (taken.iov_len + size <= bytes_max && front_size() == size && start_of(next_) == (start += step)) {
    taken.iov_len += take(size).iov_len;
  }
  return taken;
}

void Runs::refill() {
  size_t bytes = 0;
  next_ = 0;
  count_ = convertor_ ? runs_.size() : 0;
  if (convertor_) {
    opal_convertor_raw(convertor_->get(), runs_.data(), &count_, &bytes);
  }
  if (bytes == 0) {
    throw MpiError{MPI_ERR_TYPE};
  }
}

}  // namespace weft::ompi
