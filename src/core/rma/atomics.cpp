#include "core/rma/atomics.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <complex>
#include <cstring>
#include <mutex>
#include <tuple>
#include <utility>

#include "os/cpu.hpp"

namespace weft::core::atomics {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

// In the order of enum fi_datatype.
using Types =
    std::tuple<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, float, double,
               std::complex<float>, std::complex<double>, long double, std::complex<long double>, Int128, Uint128>;
constexpr size_t type_count = std::tuple_size_v<Types>;
constexpr unsigned operation_count = and_xor + 1;
static_assert(FI_UINT128 == type_count - 1);

template <typename T>
constexpr bool is_integer = requires(T one, T other) {
  one ^ other;
};
template <typename T>
constexpr bool is_ordered = requires(T one, T other) {
  one < other;
};

template <typename T>
constexpr bool is_valid(unsigned op) {
  const bool is_bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP || op == and_xor;
  const bool needs_order = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);
  return is_bitwise ? is_integer<T> : !needs_order || is_ordered<T>;
}

/// The target's new value.
template <unsigned op, typename T>
T combine(T old, T operand, T compare) {
  // Integers wrap, which signed arithmetic does not promise.
  using Wide = std::conditional_t<is_integer<T>, std::conditional_t<(sizeof(T) > 8), Uint128, uint64_t>, T>;
  const auto truth = [](bool value) { return value ? T(1) : T(0); };
  // clang-format off
  if constexpr (op == FI_MIN) { return operand < old ? operand : old; }
  if constexpr (op == FI_MAX) { return operand > old ? operand : old; }
  if constexpr (op == FI_SUM) { return static_cast<T>(static_cast<Wide>(old) + static_cast<Wide>(operand)); }
  if constexpr (op == difference) { return static_cast<T>(static_cast<Wide>(old) - static_cast<Wide>(operand)); }
  if constexpr (op == FI_PROD) { return static_cast<T>(static_cast<Wide>(old) * static_cast<Wide>(operand)); }
  if constexpr (op == FI_LOR) { return truth(old != T(0) || operand != T(0)); }
  if constexpr (op == FI_LAND) { return truth(old != T(0) && operand != T(0)); }
  if constexpr (op == FI_LXOR) { return truth((old != T(0)) != (operand != T(0))); }
  if constexpr (op == FI_BOR) { return static_cast<T>(old | operand); }
  if constexpr (op == FI_BAND) { return static_cast<T>(old & operand); }
  if constexpr (op == FI_BXOR) { return static_cast<T>(old ^ operand); }
  if constexpr (op == FI_ATOMIC_WRITE) { return operand; }
  if constexpr (op == FI_CSWAP) { return compare == old ? operand : old; }
  if constexpr (op == FI_CSWAP_NE) { return compare != old ? operand : old; }
  if constexpr (op == FI_CSWAP_LE) { return compare <= old ? operand : old; }
  if constexpr (op == FI_CSWAP_LT) { return compare < old ? operand : old; }
  if constexpr (op == FI_CSWAP_GE) { return compare >= old ? operand : old; }
  if constexpr (op == FI_CSWAP_GT) { return compare > old ? operand : old; }
  if constexpr (op == FI_MSWAP) { return static_cast<T>((operand & compare) | (old & ~compare)); }
  if constexpr (op == and_xor) { return static_cast<T>((old & operand) ^ compare); }
  // clang-format on
  return old;
}

std::mutex& stripe_of(const std::byte* target) {
  struct alignas(os::cache_line_bytes) Stripe {
    std::mutex mutex;
  };
  static std::array<Stripe, 64> stripes;
  return stripes[reinterpret_cast<uintptr_t>(target) / 16 % stripes.size()].mutex;
}

/// Computes one element's new bytes from its old ones.
using Step = void (*)(std::byte* value, const std::byte* operand, const std::byte* compare);

template <typename T, unsigned op>
void step(std::byte* value, const std::byte* operand, const std::byte* compare) {
  std::array<T, 3> values{};
  std::memcpy(static_cast<void*>(&values[0]), value, sizeof(T));
  if constexpr (has_operand(op)) {
    std::memcpy(static_cast<void*>(&values[1]), operand, sizeof(T));
  }
  if constexpr (has_compare(op)) {
    std::memcpy(static_cast<void*>(&values[2]), compare, sizeof(T));
  }
  values[0] = combine<op>(values[0], values[1], values[2]);
  std::memcpy(value, &values[0], sizeof(T));
}

template <size_t bytes>
using Word = std::tuple_element_t<std::bit_width(bytes) - 1, std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

/// Updates one element and returns its old bytes. A null `step` only reads, and so works on read-only memory.
template <size_t bytes>
std::array<std::byte, bytes> update(Step step, std::byte* target, const std::byte* operand, const std::byte* compare) {
  using Value = std::array<std::byte, bytes>;
  if constexpr (bytes <= 8) {
    if (reinterpret_cast<uintptr_t>(target) % bytes == 0) [[likely]] {
      const std::atomic_ref word(*reinterpret_cast<Word<bytes>*>(target));
      auto old = word.load();
      for (Value fresh; step != nullptr;) {
        fresh = std::bit_cast<Value>(old);
        step(fresh.data(), operand, compare);
        if (word.compare_exchange_weak(old, std::bit_cast<Word<bytes>>(fresh))) {
          break;
        }
      }
      return std::bit_cast<Value>(old);
    }
  }
  const std::lock_guard lock(stripe_of(target));
  Value old;
  std::memcpy(old.data(), target, bytes);
  if (step != nullptr) {
    step(target, operand, compare);
  }
  return old;
}

template <size_t bytes>
[[gnu::noinline]] void update_all(Step step, std::byte* target, const std::byte* operand, const std::byte* compare,
                                  std::byte* result, size_t count) {
  for (size_t offset = 0; offset < count * bytes; offset += bytes) {
    const auto old = update<bytes>(step, target + offset, operand + offset, compare + offset);
    if (result != nullptr) {
      std::memcpy(result + offset, old.data(), bytes);
    }
  }
}

template <typename T, unsigned op>
constexpr Function function_for() {
  if constexpr (is_valid<T>(op)) {
    return [](std::byte* target, const std::byte* operand, const std::byte* compare, std::byte* result, size_t count) {
      update_all<sizeof(T)>(has_operand(op) ? step<T, op> : nullptr, target, operand, compare, result, count);
    };
  } else {
    return nullptr;
  }
}

// Only the operations that programs apply to whole arrays have a loop of their own.
template <typename T, unsigned op>
constexpr Function unshared_function_for() {
  if constexpr (op == FI_SUM || op == FI_ATOMIC_WRITE || op == FI_ATOMIC_READ) {
    return
        [](std::byte* target, const std::byte* operand, const std::byte* /*compare*/, std::byte* result, size_t count) {
          if (result != nullptr) {
            std::memcpy(result, target, count * sizeof(T));
          }
          for (size_t offset = 0; has_operand(op) && offset < count * sizeof(T); offset += sizeof(T)) {
            step<T, op>(target + offset, operand + offset, nullptr);
          }
        };
  } else {
    return function_for<T, op>();
  }
}

struct Row {
  size_t size;
  std::array<Function, operation_count> functions;
  std::array<Function, operation_count> unshared_functions;
};

template <typename T, unsigned... ops>
constexpr Row row_for(std::integer_sequence<unsigned, ops...> /*all*/) {
  static_assert(std::has_single_bit(sizeof(T)), "the target divides by shifting");
  return {sizeof(T), {function_for<T, ops>()...}, {unshared_function_for<T, ops>()...}};
}

constexpr auto table = std::apply(
    [](auto... values) {
      return std::array{row_for<decltype(values)>(std::make_integer_sequence<unsigned, operation_count>())...};
    },
    Types());

}  // namespace

Function find(unsigned datatype, unsigned operation) {
  return datatype < type_count && operation < operation_count ? table[datatype].functions[operation] : nullptr;
}

Function find_unshared(unsigned datatype, unsigned operation) {
  return find(datatype, operation) != nullptr ? table[datatype].unshared_functions[operation] : nullptr;
}

size_t size_of(unsigned datatype) { return datatype < type_count ? table[datatype].size : 0; }

}  // namespace weft::core::atomics
