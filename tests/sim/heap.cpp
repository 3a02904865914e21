#include "sim/heap.hpp"

#include <cstdlib>
#include <new>

namespace {

size_t live_count = 0;

void* allocate(size_t size) {
  weft::sim::Shortage* const shortage = weft::sim::HeapScope::current;
  if (shortage != nullptr && shortage->random.one_in(shortage->odds)) {
    ++shortage->failures;
    return nullptr;
  }
  ++live_count;
  return std::malloc(size);
}

void release(void* memory) {
  live_count -= memory != nullptr ? 1 : 0;
  std::free(memory);
}

}  // namespace

size_t weft::sim::live_allocations() { return live_count; }

// The sanitizers replace each form separately, so none can be left to forward to the first.
void* operator new(size_t size) {
  void* const memory = allocate(size);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new[](size_t size) { return operator new(size); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  void* const trial = allocate(1);  // It fails when another would.
  const bool has_memory = trial != nullptr;
  std::free(trial);
  return has_memory ? std::aligned_alloc(static_cast<size_t>(alignment), size) : nullptr;
}
void* operator new(size_t size, std::align_val_t alignment) {
  void* const memory = operator new(size, alignment, std::nothrow);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { release(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { release(memory); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { release(memory); }
void operator delete[](void* memory, size_t /*size*/) noexcept { release(memory); }
