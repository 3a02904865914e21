#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>

/// The atomic operations, as the target carries them out. They are atomic with each other in the whole process.
namespace weft::core::atomics {

// Operations beyond those of libfabric 1.17's headers.
inline constexpr unsigned difference = FI_MSWAP + 1;  ///< FI_DIFF.
inline constexpr unsigned and_xor = FI_MSWAP + 2;     ///< GNI's: (target & operand) ^ compare.

/// Applies an operation to `count` elements. Nothing need be aligned. Only `result` may be null: an unused pointer
/// is not read, but is advanced.
using Function = void (*)(std::byte* target, const std::byte* operand, const std::byte* compare, std::byte* result,
                          size_t count);

/// Null if the operation has no meaning for the type.
Function find(unsigned datatype, unsigned operation);
/// The same, for memory that only one thread at a time applies operations to. Many elements go several times faster.
Function find_unshared(unsigned datatype, unsigned operation);
/// 0 if there is no such type.
size_t size_of(unsigned datatype);

constexpr bool has_operand(unsigned operation) { return operation != FI_ATOMIC_READ; }
constexpr bool has_compare(unsigned operation) {
  return (operation >= FI_CSWAP && operation <= FI_MSWAP) || operation == and_xor;
}

}  // namespace weft::core::atomics
