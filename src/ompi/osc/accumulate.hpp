#pragma once

#include "ompi/osc/target.hpp"

/// MPI's atomics. The target carries them out for integers, floats, doubles and their complex forms. For any other
/// type, such as the pairs of MPI_MAXLOC, the origin does so under a lock at the target. The type alone chooses between
/// the two, because MPI promises atomicity only among operations on one type.
namespace weft::ompi {

/// `result` is null for MPI_Accumulate.
void accumulate(Target& target, const Data& remote, const Data& operand, const Data* result, ompi_op_t* operation);
void compare_and_swap(Target& target, const Data& remote, const void* value, const void* expected, void* result);

}  // namespace weft::ompi
