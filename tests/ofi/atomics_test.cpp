// fi_atomic(3).
#include <algorithm>
#include <complex>
#include <cstring>
#include <numeric>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

enum class Form { base, fetching, compare };
/// For each form.
constexpr std::array validity_calls{fi_atomicvalid, fi_fetch_atomicvalid, fi_compare_atomicvalid};

enum class Family { integer, real, complex };

template <typename T>
constexpr Family family = std::is_floating_point_v<T> ? Family::real
                          : std::is_class_v<T>        ? Family::complex
                                                      : Family::integer;

/// FI_DIFF, which libfabric 1.17's headers lack.
constexpr auto difference = static_cast<fi_op>(FI_MSWAP + 1);

bool is_valid(Family kind, fi_op op, Form form) {
  if (op == difference) {
    return form != Form::compare;
  }
  const bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
  const bool ordering = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);
  if ((bitwise && kind != Family::integer) || (ordering && kind == Family::complex)) {
    return false;
  }
  return form == Form::compare ? op >= FI_CSWAP : op < FI_CSWAP && (op != FI_ATOMIC_READ || form == Form::fetching);
}

/// The manual's definition of each operation.
template <typename T>
T model(fi_op op, T target, T operand, T compare) {
  const T zero{};
  if constexpr (family<T> == Family::integer) {
    // Sums, differences and products wrap, for signed types too.
    if (op == difference) {
      return static_cast<T>(static_cast<Uint128>(target) - static_cast<Uint128>(operand));
    }
    switch (op) {
      case FI_SUM:
        return static_cast<T>(static_cast<Uint128>(target) + static_cast<Uint128>(operand));
      case FI_PROD:
        return static_cast<T>(static_cast<Uint128>(target) * static_cast<Uint128>(operand));
      case FI_BOR:
        return target | operand;
      case FI_BAND:
        return target & operand;
      case FI_BXOR:
        return target ^ operand;
      case FI_MSWAP:
        return (operand & compare) | (target & ~compare);
      default:
        break;
    }
  } else if (op == difference) {
    return target - operand;
  } else if (op == FI_SUM || op == FI_PROD) {
    return op == FI_SUM ? target + operand : target * operand;
  }
  if constexpr (family<T> != Family::complex) {
    switch (op) {
      case FI_MIN:
        return std::min(target, operand);
      case FI_MAX:
        return std::max(target, operand);
      case FI_CSWAP_LE:
        return compare <= target ? operand : target;
      case FI_CSWAP_LT:
        return compare < target ? operand : target;
      case FI_CSWAP_GE:
        return compare >= target ? operand : target;
      case FI_CSWAP_GT:
        return compare > target ? operand : target;
      default:
        break;
    }
  }
  switch (op) {
    case FI_LOR:
      return T(target != zero || operand != zero);
    case FI_LAND:
      return T(target != zero && operand != zero);
    case FI_LXOR:
      return T((target != zero) != (operand != zero));
    case FI_ATOMIC_WRITE:
      return operand;
    case FI_CSWAP:
      return compare == target ? operand : target;
    case FI_CSWAP_NE:
      return compare != target ? operand : target;
    default:
      return target;
  }
}

/// Four values that tell signed from unsigned, wide from narrow, and real from imaginary.
template <typename T>
T sample(size_t index) {
  if constexpr (family<T> == Family::integer) {
    return std::array<T, 4>{0, 5, static_cast<T>(-3), static_cast<T>(T{1} << (8 * sizeof(T) - 2))}.at(index);
  } else if constexpr (family<T> == Family::real) {
    // Negative zero equals zero although its bits differ.
    return std::array<T, 4>{0, 2.5, -3, -T{0}}.at(index);
  } else {
    return std::array<T, 4>{T(0, 0), T(2, 0), T(0, -3), T(2, -3)}.at(index);
  }
}

/// A datatype behind an untyped face, so that the test itself is compiled once.
struct Datatype {
  fi_datatype id;
  size_t size;
  Family kind;
  void (*store_sample)(size_t index, uint8_t* to);
  /// Whether `after` is what the model makes of the other three.
  bool (*agrees)(fi_op op, const uint8_t* after, const uint8_t* target, const uint8_t* operand, const uint8_t* compare);
};

template <typename T>
T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
constexpr Datatype describe(fi_datatype id) {
  return {id, sizeof(T), family<T>,
          [](size_t index, uint8_t* to) {
            const T value = sample<T>(index);
            std::memcpy(to, &value, sizeof value);
          },
          [](fi_op op, const uint8_t* after, const uint8_t* target, const uint8_t* operand, const uint8_t* compare) {
            return load<T>(after) == model(op, load<T>(target), load<T>(operand), load<T>(compare));
          }};
}

constexpr std::array datatypes{
    describe<int8_t>(FI_INT8),
    describe<uint8_t>(FI_UINT8),
    describe<int16_t>(FI_INT16),
    describe<uint16_t>(FI_UINT16),
    describe<int32_t>(FI_INT32),
    describe<uint32_t>(FI_UINT32),
    describe<int64_t>(FI_INT64),
    describe<uint64_t>(FI_UINT64),
    describe<Int128>(FI_INT128),
    describe<Uint128>(FI_UINT128),
    describe<float>(FI_FLOAT),
    describe<double>(FI_DOUBLE),
    describe<long double>(FI_LONG_DOUBLE),
    describe<std::complex<float>>(FI_FLOAT_COMPLEX),
    describe<std::complex<double>>(FI_DOUBLE_COMPLEX),
    describe<std::complex<long double>>(FI_LONG_DOUBLE_COMPLEX),
};

void for_each_combination(const std::function<void(const Datatype&, fi_op, Form)>& body) {
  for (const Datatype& type : datatypes) {
    for (int op = FI_MIN; op <= FI_MSWAP; ++op) {
      for (const Form form : {Form::base, Form::fetching, Form::compare}) {
        SCOPED_TRACE(testing::Message() << "datatype " << type.id << ", op " << op << ", form " << int(form));
        body(type, static_cast<fi_op>(op), form);
      }
    }
  }
}

class Atomics : public WithPair {
 protected:
  ssize_t submit(Form form, fi_datatype type, fi_op op, size_t count, uint64_t offset, const void* operand,
                 const void* compare, void* result) {
    switch (form) {
      case Form::base:
        return fi_atomic(a, operand, count, nullptr, to_b, offset, key, type, op, context(1));
      case Form::fetching:
        return fi_fetch_atomic(a, operand, count, nullptr, result, nullptr, to_b, offset, key, type, op, context(1));
      default:
        return fi_compare_atomic(a, operand, count, nullptr, compare, nullptr, result, nullptr, to_b, offset, key, type,
                                 op, context(1));
    }
  }

  /// Applies the operation to every combination of samples, in vectors of 16.
  void check_against_model(const Datatype& type, fi_op op, Form form, size_t offset) {
    constexpr size_t count = 16;
    Bytes before(count * type.size);
    Bytes operand = before;
    Bytes compare = before;
    Bytes result = before;
    for (size_t round = 0; round < (form == Form::compare ? 4 : 1); ++round) {
      for (size_t i = 0; i < count; ++i) {
        type.store_sample(i % 4, &before[i * type.size]);
        type.store_sample(i / 4, &operand[i * type.size]);
        type.store_sample(round, &compare[i * type.size]);
      }
      uint8_t* target = reinterpret_cast<uint8_t*>(words.data()) + offset;
      std::copy(before.begin(), before.end(), target);
      WEFT_POST(submit(form, type.id, op, count, offset, op == FI_ATOMIC_READ ? nullptr : operand.data(),
                       compare.data(), result.data()));
      ASSERT_EQ(a.tx.next().flags, FI_ATOMIC | (form == Form::base ? FI_WRITE : FI_READ));
      for (size_t at = 0; at < before.size(); at += type.size) {
        ASSERT_TRUE(type.agrees(op, target + at, &before[at], &operand[at], &compare[at])) << "at byte " << at;
        ASSERT_TRUE(form == Form::base ||
                    type.agrees(FI_ATOMIC_READ, &result[at], &before[at], &operand[at], &compare[at]));
      }
    }
  }

  void check_or_expect_refusal(bool is_offered, const Datatype& type, fi_op op, Form form) {
    if (is_offered) {
      check_against_model(type, op, form, 0);
      check_against_model(type, op, form, 1);
    } else {
      std::array<uint64_t, 4> any{};
      EXPECT_EQ(submit(form, type.id, op, 1, 0, &any, &any, &any), -FI_EOPNOTSUPP);
    }
  }

  explicit Atomics(uint32_t version = api_version)
      : WithPair(
            {.version = version, .adjust = [](fi_info& hints) { hints.tx_attr->op_flags = FI_DELIVERY_COMPLETE; }}) {}

  std::vector<uint64_t> words = std::vector<uint64_t>(128);
  Owned<fid_mr> region = b.domain->expose(words.data(), words.size() * sizeof(uint64_t), key);
};
WEFT_ON_PATHS(Atomics, all_paths);

TEST_P(Atomics, EveryValidOperationAgreesWithTheManualAndTheRestAreRefused) {
  for_each_combination([&](const Datatype& type, fi_op op, Form form) {
    check_or_expect_refusal(is_valid(type.kind, op, form), type, op, form);
  });
}

TEST_P(Atomics, DifferenceIsRefusedBeforeVersionTwo) {
  check_or_expect_refusal(false, datatypes[0], difference, Form::base);
}

/// Asks for the version of the libfabric that is loaded. The tests run in 1.17 and again in 2.
class NewestAtomics : public Atomics {
 protected:
  NewestAtomics() : Atomics(fi_version()) {}
};
WEFT_ON_PATHS(NewestAtomics, all_paths);

TEST_P(NewestAtomics, DifferenceAgreesWithTheManualFromVersionTwo) {
  for (const Datatype& type : datatypes) {
    for (const Form form : {Form::base, Form::fetching, Form::compare}) {
      SCOPED_TRACE(testing::Message() << "datatype " << type.id << ", form " << int(form));
      const bool is_offered = fi_version() >= FI_VERSION(2, 0) && is_valid(type.kind, difference, form);
      size_t count = 0;
      EXPECT_EQ(validity_calls.at(static_cast<size_t>(form))(a, type.id, difference, &count),
                is_offered ? 0 : -FI_EOPNOTSUPP);
      check_or_expect_refusal(is_offered, type, difference, form);
    }
  }
}

TEST(AtomicQueries, AreTruthful) {
  const Endpoint endpoint;
  for_each_combination([&](const Datatype& type, fi_op op, Form form) {
    const auto index = static_cast<size_t>(form);
    constexpr std::array<uint64_t, 3> flags{0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
    const int expected = is_valid(type.kind, op, form) ? 0 : -FI_EOPNOTSUPP;
    size_t count = 0;
    fi_atomic_attr attr{};
    EXPECT_EQ(validity_calls.at(index)(endpoint, type.id, op, &count), expected);
    EXPECT_EQ(fi_query_atomic(*endpoint.domain, type.id, op, &attr, flags.at(index)), expected);
    EXPECT_TRUE(expected != 0 || (count > 0 && attr.count == count && attr.size == type.size));
  });
  fi_atomic_attr attr{};
  EXPECT_LT(fi_query_atomic(*endpoint.domain, FI_INT32, FI_SUM, &attr, FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC), 0);
  EXPECT_LT(fi_query_atomic(*endpoint.domain, FI_INT32, FI_SUM, &attr, FI_TAGGED), 0);
  EXPECT_EQ(fi_query_atomic(*endpoint.domain, static_cast<fi_datatype>(40), FI_SUM, &attr, 0), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_query_atomic(*endpoint.domain, FI_INT32, static_cast<fi_op>(40), &attr, 0), -FI_EOPNOTSUPP);
}

TEST_P(Atomics, TheAdvertisedCountWorksAndOneMoreIsRefused) {
  size_t count = 0;
  WEFT_CHECK(fi_compare_atomicvalid(a, FI_UINT8, FI_CSWAP, &count));
  const Bytes before = pattern(count + 1, 1);
  const Bytes operand = pattern(count + 1, 2);
  Bytes memory = before;
  Bytes result(count + 1);
  region.reset();
  const auto large = b.domain->expose(memory, key);
  EXPECT_EQ(submit(Form::compare, FI_UINT8, FI_CSWAP, count + 1, 0, operand.data(), before.data(), result.data()),
            -FI_EMSGSIZE);
  WEFT_POST(submit(Form::compare, FI_UINT8, FI_CSWAP, count, 0, operand.data(), before.data(), result.data()));
  a.tx.next();
  EXPECT_TRUE(same_bytes(std::span(memory).first(count), std::span(operand).first(count)));
  EXPECT_TRUE(same_bytes(std::span(result).first(count), std::span(before).first(count)));
}

TEST_P(Atomics, VectorCallsGatherOperandsAndScatterResults) {
  using Three = std::array<uint64_t, 3>;
  // The last element comes first.
  const auto rotated = [](Three& values) { return std::array<fi_ioc, 2>{{{&values[2], 1}, {values.data(), 2}}}; };
  const auto at_target = [&] { return Three{words[0], words[1], words[2]}; };
  Three operand{1, 2, 3};
  Three result{};
  Three compare{2, 0, 6};
  WEFT_POST(fi_atomicv(a, rotated(operand).data(), nullptr, 2, to_b, 0, key, FI_UINT64, FI_SUM, nullptr));
  WEFT_POST(fi_fetch_atomicv(a, rotated(operand).data(), nullptr, 2, rotated(result).data(), nullptr, 2, to_b, 0, key,
                             FI_UINT64, FI_SUM, nullptr));
  a.tx.drain(2);
  EXPECT_EQ(result, operand);
  EXPECT_EQ(at_target(), (Three{6, 2, 4}));
  WEFT_POST(fi_compare_atomicv(a, rotated(operand).data(), nullptr, 2, rotated(compare).data(), nullptr, 2,
                               rotated(result).data(), nullptr, 2, to_b, 0, key, FI_UINT64, FI_CSWAP, nullptr));
  a.tx.next();
  EXPECT_EQ(result, (Three{2, 4, 6}));
  EXPECT_EQ(at_target(), (Three{3, 1, 4}));

  const std::array<fi_rma_ioc, 2> targets{{{16, 1, key}, {0, 2, key}}};
  const fi_ioc whole{operand.data(), 3};
  const fi_msg_atomic request{&whole, nullptr, 1, to_b, targets.data(), 2, FI_UINT64, FI_CSWAP_NE};
  compare = {};
  WEFT_POST(
      fi_compare_atomicmsg(a, &request, rotated(compare).data(), nullptr, 2, rotated(result).data(), nullptr, 2, 0));
  a.tx.next();
  EXPECT_EQ(result, (Three{3, 1, 4}));
  EXPECT_EQ(at_target(), (Three{2, 3, 1}));
}

TEST_P(Atomics, InjectedOperandsMayBeReusedAndTheResultIsStillDue) {
  uint64_t operand = 5;
  WEFT_POST(fi_inject_atomic(a, &operand, 1, to_b, 0, key, FI_UINT64, FI_SUM));
  operand = 7;
  uint64_t result = 0;
  const fi_ioc local{&operand, 1};
  fi_ioc fetched{&result, 1};
  const fi_rma_ioc remote{0, 1, key};
  const fi_msg_atomic request{&local, nullptr, 1, to_b, &remote, 1, FI_UINT64, FI_SUM, context(1)};
  WEFT_POST(fi_fetch_atomicmsg(a, &request, &fetched, nullptr, 1, FI_INJECT));
  operand = 1000;
  EXPECT_EQ(a.tx.next().op_context, context(1));
  EXPECT_EQ(result, 5U);
  EXPECT_EQ(words[0], 12U);
}

TEST_P(Atomics, AnAtomicWithDataTellsTheTarget) {
  uint64_t operand = 5;
  post_sum(a, {.buffer = bytes_of(operand), .peer = to_b, .key = key, .data = 99, .flags = FI_REMOTE_CQ_DATA});
  const Completion arrival = b.rx.next();
  EXPECT_EQ(arrival.flags, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
  EXPECT_EQ(arrival.data, 99U);
  EXPECT_EQ(words[0], 5U);
  a.tx.next();
}

TEST_P(Atomics, FetchingNeedsTheRightToReadAndReadingNeedsNoOther) {
  uint64_t operand = 1;
  uint64_t result = 0;
  words[0] = 3;
  for (const uint64_t access : {FI_REMOTE_WRITE, FI_REMOTE_READ}) {
    region.reset();
    region = b.domain->expose(bytes_of(words[0]), key, access);
    WEFT_POST(submit(Form::fetching, FI_UINT64, FI_SUM, 1, 0, &operand, nullptr, &result));
    EXPECT_EQ(a.tx.next_error().error, FI_EACCES);
  }
  WEFT_POST(submit(Form::fetching, FI_UINT64, FI_ATOMIC_READ, 1, 0, nullptr, nullptr, &result));
  a.tx.next();
  EXPECT_EQ(result, 3U);
  EXPECT_EQ(submit(Form::fetching, FI_UINT64, FI_SUM, 1, 0, &operand, nullptr, nullptr), -FI_EINVAL);
  EXPECT_EQ(submit(Form::compare, FI_UINT64, FI_CSWAP, 1, 0, &operand, nullptr, &result), -FI_EINVAL);
}

void fetch_and_add(const Endpoint& origin, fi_addr_t target, std::span<uint64_t> results) {
  static constexpr uint64_t one = 1;
  constexpr size_t window = 100;
  for (size_t i = 0; i < results.size(); ++i) {
    WEFT_POST(
        fi_fetch_atomic(origin, &one, 1, nullptr, &results[i], nullptr, target, 0, key, FI_UINT64, FI_SUM, nullptr));
    if (i % window == window - 1) {
      origin.tx.drain(window);
    }
  }
}

TEST(Atomicity, ThreeOriginsOnThreePathsNeverSeeTheSameValue) {
  WEFT_REQUIRE_NODES(2);
  constexpr size_t each = scaled(100'000);
  const Pages shared(3 * each * sizeof(uint64_t), MAP_SHARED);
  const std::span seen(reinterpret_cast<uint64_t*>(shared.data()), 3 * each);
  const auto origin = [&](size_t index) {
    return [&seen, index](Channel& parent) {
      const Endpoint endpoint;
      const fi_addr_t target = parent.introduce(endpoint);
      fetch_and_add(endpoint, target, seen.subspan(index * each, each));
      parent.signal();
    };
  };
  const Child near(origin(1));
  const Child far("n2", origin(2));
  const Endpoint target;
  uint64_t word = 0;
  const auto region = target.domain->expose(bytes_of(word), key);
  near.introduce(target);
  far.introduce(target);
  // The local origin is by far the fastest, so it starts last.
  WEFT_AWAIT(peek(word) > 0);
  fetch_and_add(target, target.insert(target.name()), seen.first(each));
  near.wait(3 * patience);
  far.wait(3 * patience);
  EXPECT_EQ(word, seen.size());
  std::sort(seen.begin(), seen.end());
  EXPECT_EQ(std::adjacent_find(seen.begin(), seen.end()), seen.end());
  EXPECT_EQ(seen.back(), seen.size() - 1);
}

TEST(Atomicity, HoldsBetweenDomainsOnDifferentThreadsForNarrowAndWideTypes) {
  constexpr size_t each = scaled(50'000);
  struct {
    uint64_t word = 0;
    double real = 0;
    long double wide = 0;
  } sums;
  run_threads(2, [&](size_t) {
    const Pair pair(Path::self);
    const auto region = pair.b.domain->expose(bytes_of(sums), key);
    const decltype(sums) ones{1, 1, 1};
    for (size_t i = 0; i < each; ++i) {
      WEFT_POST(fi_inject_atomic(pair.a, &ones.word, 1, pair.to_b, 0, key, FI_UINT64, FI_SUM));
      WEFT_POST(fi_inject_atomic(pair.a, &ones.real, 1, pair.to_b, 8, key, FI_DOUBLE, FI_SUM));
      WEFT_POST(fi_inject_atomic(pair.a, &ones.wide, 1, pair.to_b, 16, key, FI_LONG_DOUBLE, FI_SUM));
    }
    deliver(pair.a, pair.to_b, pair.b);
  });
  EXPECT_EQ(sums.word, 2 * each);
  EXPECT_EQ(sums.real, 2 * each);
  EXPECT_EQ(sums.wide, 2 * each);
}

}  // namespace
}  // namespace weft::test
