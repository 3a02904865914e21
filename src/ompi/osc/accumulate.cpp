#include "ompi/osc/accumulate.hpp"

#include <vector>

#include "core/rma/atomics.hpp"

namespace weft::ompi {
namespace {

std::optional<fi_datatype> native_type(const ompi_datatype_t& element) {
  static_assert(sizeof(long) == 8);
  // Some builds give long an id of its own.
  static const std::array<std::pair<int, fi_datatype>, 15> types{{{MPI_LONG->super.id, FI_INT64},
                                                                  {MPI_UNSIGNED_LONG->super.id, FI_UINT64},
                                                                  {OPAL_DATATYPE_INT1, FI_INT8},
                                                                  {OPAL_DATATYPE_INT2, FI_INT16},
                                                                  {OPAL_DATATYPE_INT4, FI_INT32},
                                                                  {OPAL_DATATYPE_INT8, FI_INT64},
                                                                  {OPAL_DATATYPE_UINT1, FI_UINT8},
                                                                  {OPAL_DATATYPE_UINT2, FI_UINT16},
                                                                  {OPAL_DATATYPE_UINT4, FI_UINT32},
                                                                  {OPAL_DATATYPE_UINT8, FI_UINT64},
                                                                  {OPAL_DATATYPE_FLOAT4, FI_FLOAT},
                                                                  {OPAL_DATATYPE_FLOAT8, FI_DOUBLE},
                                                                  {OPAL_DATATYPE_FLOAT_COMPLEX, FI_FLOAT_COMPLEX},
                                                                  {OPAL_DATATYPE_DOUBLE_COMPLEX, FI_DOUBLE_COMPLEX},
                                                                  {OPAL_DATATYPE_BOOL, FI_UINT8}}};
  const auto* const found =
      std::find_if(types.begin(), types.end(), [&](const auto& one) { return one.first == element.super.id; });
  return found != types.end() && element.super.nbElems == 1 ? std::optional(found->second) : std::nullopt;
}

fi_op native_operation(ompi_op_t* operation, fi_datatype type) {
  static const std::array<std::pair<ompi_op_t*, fi_op>, 12> operations{{{MPI_SUM, FI_SUM},
                                                                        {MPI_REPLACE, FI_ATOMIC_WRITE},
                                                                        {MPI_NO_OP, FI_ATOMIC_READ},
                                                                        {MPI_PROD, FI_PROD},
                                                                        {MPI_MIN, FI_MIN},
                                                                        {MPI_MAX, FI_MAX},
                                                                        {MPI_LAND, FI_LAND},
                                                                        {MPI_LOR, FI_LOR},
                                                                        {MPI_LXOR, FI_LXOR},
                                                                        {MPI_BAND, FI_BAND},
                                                                        {MPI_BOR, FI_BOR},
                                                                        {MPI_BXOR, FI_BXOR}}};
  const auto* const found =
      std::find_if(operations.begin(), operations.end(), [&](const auto& one) { return one.first == operation; });
  check(found != operations.end() && core::atomics::find(type, found->second) != nullptr ? MPI_SUCCESS : MPI_ERR_OP);
  return found->second;
}

/// The one predefined type that the data consists of.
ompi_datatype_t* element_of(const Data& data) {
  ompi_datatype_t* const element = ompi_datatype_is_predefined(data.type)
                                       ? data.type
                                       : ompi_datatype_get_single_predefined_type_from_args(data.type);
  check(element != nullptr ? MPI_SUCCESS : MPI_ERR_TYPE);
  return element;
}

/// An array of one predefined type, as MPI's operations need it.
class Elements {
 public:
  Elements(size_t count, ompi_datatype_t* type)
      : storage_(count * static_cast<size_t>(type->super.ub - type->super.lb) / sizeof(std::max_align_t) + 1),
        data{storage_.data(), count, type} {}
  void* address() { return storage_.data(); }

 private:
  std::vector<std::max_align_t> storage_;

 public:
  const Data data;
};

void copy_data(const Data& from, const Data& to) {
  check(ompi_datatype_sndrcv(from.base, static_cast<int>(from.count), from.type, const_cast<void*>(to.base),
                             static_cast<int>(to.count), to.type));
}

/// Reads the target's elements, has `change` work on them, and writes them back if that returns true.
template <typename Change>
void change_under_lock(Target& target, const Data& remote, ompi_datatype_t* element, Change change) {
  Elements values(remote.size() / element->super.size, element);
  while (target.compare_swap(Target::Word::accumulate_lock, 0, 1) != 0) {
  }
  const auto unlock = [&] {
    target.add(Target::Word::accumulate_lock, UINT64_MAX);
    target.flush();
  };
  try {
    target.access({.kind = core::Request::Kind::read}, remote, &values.data, nullptr);
    target.flush();
    if (change(values)) {
      target.access({.kind = core::Request::Kind::write}, remote, &values.data, nullptr);
    }
  } catch (...) {
    unlock();
    throw;
  }
  unlock();
}

}  // namespace

void accumulate(Target& target, const Data& remote, const Data& operand, const Data* result, ompi_op_t* operation) {
  if (remote.size() == 0) {
    return;
  }
  ompi_datatype_t* const element = element_of(remote);
  const bool only_reads = operation == MPI_NO_OP;
  if (const auto type = native_type(*element)) [[likely]] {
    target.access({.kind = result != nullptr ? core::Request::Kind::fetching_atomic : core::Request::Kind::atomic,
                   .datatype = static_cast<uint8_t>(*type),
                   .operation = static_cast<uint8_t>(native_operation(operation, *type))},
                  remote, only_reads ? nullptr : &operand, result);
    return;
  }
  change_under_lock(target, remote, element, [&](Elements& values) {
    if (result != nullptr) {
      copy_data(values.data, *result);
    }
    if (operation == MPI_REPLACE) {
      copy_data(operand, values.data);
    } else if (!only_reads) {
      Elements operands(std::min(operand.size() / element->super.size, values.data.count), element);
      copy_data(operand, operands.data);
      check(PMPI_Reduce_local(operands.address(), values.address(), static_cast<int>(operands.data.count), element,
                              operation));
    }
    return !only_reads;
  });
}

void compare_and_swap(Target& target, const Data& remote, const void* value, const void* expected, void* result) {
  const size_t size = remote.size();
  if (const auto type = native_type(*remote.type)) [[likely]] {
    const iovec compare{const_cast<void*>(expected), size};
    const Data operand{value, 1, remote.type};
    const Data before{result, 1, remote.type};
    target.access({.kind = core::Request::Kind::fetching_atomic,
                   .datatype = static_cast<uint8_t>(*type),
                   .operation = FI_CSWAP,
                   .compare = {&compare, 1}},
                  remote, &operand, &before);
    return;
  }
  change_under_lock(target, remote, element_of(remote), [&](Elements& values) {
    const bool is_equal = std::memcmp(values.address(), expected, size) == 0;
    std::memcpy(result, values.address(), size);
    std::memcpy(values.address(), value, size);
    return is_equal;
  });
}

}  // namespace weft::ompi
