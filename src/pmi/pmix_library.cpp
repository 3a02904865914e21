#include "pmi/pmix_library.hpp"

#include <dlfcn.h>

#include "pmi/error.hpp"

namespace weft::pmi {
namespace {

/// Converts to whichever function pointer it initializes.
struct Symbol {
  void* address;

  template <typename Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address);
  }
};

Pmix load() {
  const auto found = [](void* result) {
    if (result == nullptr) {
      throw Error(std::string("this job needs the PMIx library (Debian's libpmix2), version 3 or later: ") + dlerror());
    }
    return result;
  };
  // Its plugins expect to find its symbols in the global scope.
  void* const handle = found(dlopen("libpmix.so.2", RTLD_LAZY | RTLD_GLOBAL));
  const auto symbol = [&](const char* name) { return Symbol{found(dlsym(handle, name))}; };
  return {
      .error_string = symbol("PMIx_Error_string"),
      .init = symbol("PMIx_Init"),
      .finalize = symbol("PMIx_Finalize"),
      .abort = symbol("PMIx_Abort"),
      .put = symbol("PMIx_Put"),
      .commit = symbol("PMIx_Commit"),
      .fence = symbol("PMIx_Fence"),
      .get = symbol("PMIx_Get"),
      .generate_regex = symbol("PMIx_generate_regex"),
      .generate_ppn = symbol("PMIx_generate_ppn"),
      .server_init = symbol("PMIx_server_init"),
      .register_nspace = symbol("PMIx_server_register_nspace"),
      .register_client = symbol("PMIx_server_register_client"),
      .setup_fork = symbol("PMIx_server_setup_fork"),
      .dmodex_request = symbol("PMIx_server_dmodex_request"),
  };
}

}  // namespace

const Pmix& Pmix::library() {
  static const Pmix instance = load();
  return instance;
}

void Pmix::check(pmix_status_t status, std::string_view action) const {
  if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED) {
    throw Error("cannot " + std::string(action) + ": PMIx says " + error_string(status));
  }
}

pmix_proc_t make_process(std::string_view job, pmix_rank_t rank) {
  pmix_proc_t process{.rank = rank};
  job.copy(process.nspace, PMIX_MAX_NSLEN);
  return process;
}

pmix_info_t make_attribute(std::string_view key, pmix_value_t value) {
  pmix_info_t attribute{.value = value};
  key.copy(attribute.key, PMIX_MAX_KEYLEN);
  return attribute;
}

pmix_info_t make_flag(std::string_view key) { return make_attribute(key, {PMIX_BOOL, {.flag = true}}); }

pmix_info_t make_count(std::string_view key, int count) {
  return make_attribute(key, {PMIX_UINT32, {.uint32 = static_cast<uint32_t>(count)}});
}

pmix_info_t make_text(std::string_view key, const char* text) {
  return make_attribute(key, {PMIX_STRING, {.string = const_cast<char*>(text)}});
}

}  // namespace weft::pmi
