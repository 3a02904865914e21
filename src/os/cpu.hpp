#pragma once

#include <cstddef>

namespace weft::os {

inline constexpr size_t cache_line_bytes = 64;

/// Tells one running thread from all others, without a call.
inline const void* this_thread() { return __builtin_thread_pointer(); }

/// Asks for a cache line in order to write it, without waiting for it.
inline void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  // The builtin gives a read prefetch unless the whole build requires PREFETCHW, which older processors ignore.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace weft::os
