#include "cli/bench/payload.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include "cli/bench/trial.hpp"
#include "cli/system_call.hpp"

namespace weft::cli::bench {

Slots::Slots(size_t size, size_t count)
    : stride_((size + cache_line_bytes - 1) / cache_line_bytes * cache_line_bytes),
      memory_(nullptr, {stride_ * count}) {
  void* const memory =
      ::mmap(nullptr, stride_ * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  checked(memory == MAP_FAILED ? -1 : 0, "cannot map message buffers");
  memory_.reset(static_cast<std::byte*>(memory));
}

void Slots::Unmap::operator()(std::byte* memory) const { ::munmap(memory, length); }

// A slot is a whole number of cache lines, so the last word may reach past the message.
void Payload::fill(std::byte* slot, uint64_t number) const {
  for (size_t offset = 0, end = size_; offset < end; offset += sizeof(uint64_t)) {
    const uint64_t value = word(number, offset);
    std::memcpy(slot + offset, &value, sizeof value);
  }
}

void Payload::verify(const std::byte* slot, uint64_t number) const {
  for (size_t offset = 0; offset < size_; offset += sizeof(uint64_t)) {
    const uint64_t value = word(number, offset);
    const size_t left = size_ - offset;
    // The constant length lets the compiler make the common case one comparison.
    if ((left >= sizeof value ? std::memcmp(slot + offset, &value, sizeof value)
                              : std::memcmp(slot + offset, &value, left)) != 0) {
      throw Failure(Status::wrong_data,
                    fmt::format("message {} of {} bytes differs at byte {}", number, size_, offset));
    }
  }
}

}  // namespace weft::cli::bench
