#pragma once

// Open MPI's internal headers, which are written for C, and all that differs between its releases 4.1 and 5.0.

#include <ompi_config.h>

#if OMPI_MAJOR_VERSION == 4
#include <opal/mca/pmix/pmix.h>
#include <opal/threads/thread_usage.h>
// The original passes a void* for a void**.
#undef OPAL_THREAD_COMPARE_EXCHANGE_STRONG_PTR
#define OPAL_THREAD_COMPARE_EXCHANGE_STRONG_PTR(place, expected, value) \
  opal_thread_compare_exchange_strong_ptr((volatile intptr_t*)(place), (void**)(expected), (void*)(value))
#else
// This header opens more blocks of C linkage than it closes.
#pragma push_macro("BEGIN_C_DECLS")
#pragma push_macro("END_C_DECLS")
#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS
extern "C" {
#include <opal/util/event.h>
}
#pragma pop_macro("BEGIN_C_DECLS")
#pragma pop_macro("END_C_DECLS")
#include <opal/class/opal_hash_table.h>
#include <opal/mca/pmix/pmix-internal.h>
// An inline function passes it a void* for a void**.
#define opal_hash_table_get_value_ptr(table, key, size, value) \
  opal_hash_table_get_value_ptr(table, key, size, (void**)(value))
#endif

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

#if OMPI_MAJOR_VERSION == 4
#define WEFT_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define WEFT_MODEX_GLOBAL OPAL_PMIX_GLOBAL
inline constexpr int pml_flags = 0;

/// The number by which all ranks of a communicator know it.
inline uint32_t number_of(const ompi_communicator_t* communicator) { return communicator->c_contextid; }
#else
#define WEFT_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#define WEFT_MODEX_GLOBAL PMIX_GLOBAL
inline constexpr int pml_flags = MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;

// One that was made from groups alone has a serial number from the launcher, and an intercommunicator shares that with
// the communicator of its leaders.
inline uint32_t number_of(const ompi_communicator_t* communicator) {
  const ompi_comm_extended_cid_t& id = communicator->c_contextid;
  const auto serial = static_cast<uint32_t>(id.cid_base) & 0x1fffffff;
  return OMPI_COMM_IS_GLOBAL_INDEX(communicator) ? communicator->c_index
                                                 : 1U << 31 | serial << 1 | (id.cid_sub.u64 != 0 ? 1 : 0);
}
#endif

/// Tells the user why a call failed, and returns its error code.
int report(const std::exception& error);

/// `guarded<function>` is `function` for Open MPI's tables: it returns an error code where `function` throws.
template <auto function>
struct Guard;
template <typename... Arguments, void (*function)(Arguments...)>
struct Guard<function> {
  [[gnu::noinline]] static int call(Arguments... arguments) {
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
