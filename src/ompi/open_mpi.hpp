#pragma once

// Open MPI's internal headers, which are written for C.

// clang-format off
#include <ompi_config.h>
#include <opal/threads/thread_usage.h>
// clang-format on

// The original passes a void* for a void**.
#undef OPAL_THREAD_COMPARE_EXCHANGE_STRONG_PTR
#define OPAL_THREAD_COMPARE_EXCHANGE_STRONG_PTR(place, expected, value) \
  opal_thread_compare_exchange_strong_ptr((volatile intptr_t*)(place), (void**)(expected), (void*)(value))

#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/errhandler/errhandler.h>
#include <ompi/mca/coll/coll.h>
#include <ompi/mca/osc/osc.h>
#include <ompi/mca/pml/base/base.h>
#include <ompi/mca/pml/base/pml_base_bsend.h>
#include <ompi/message/message.h>
#include <ompi/win/win.h>
#include <opal/datatype/opal_convertor.h>
#include <opal/datatype/opal_datatype_internal.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/runtime/opal_progress.h>

#include <exception>

namespace weft::ompi {

/// Thrown to end a call with one of MPI's or Open MPI's error codes.
struct MpiError {
  int code;
};

inline void check(int code) {
  if (code != OMPI_SUCCESS) [[unlikely]] {
    throw MpiError{code};
  }
}

/// Tells the user why a call failed, and returns its error code.
int report(const std::exception& error);

/// `guarded<function>` is `function` for Open MPI's tables: it returns an error code where `function` throws.
template <auto function>
struct Guard;
template <typename... Arguments, void (*function)(Arguments...)>
struct Guard<function> {
  static int call(Arguments... arguments) {
    try {
      function(arguments...);
      return OMPI_SUCCESS;
    } catch (const MpiError& error) {
      return error.code;
    } catch (const std::exception& error) {
      return report(error);
    }
  }
};
template <auto function>
inline constexpr auto guarded = &Guard<function>::call;

}  // namespace weft::ompi
