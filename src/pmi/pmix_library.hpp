#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::pmi {

/// libpmix, loaded on first use: Hydra and PMI-2 clusters need not have it, and most starts do not pay for it.
/// One process can be its client or its server, but not both.
struct Pmix {
  /// Throws Error if the library is missing.
  static const Pmix& library();
  /// Throws Error, naming `action`, unless `status` is a success.
  void check(pmix_status_t status, std::string_view action) const;

  decltype(&PMIx_Error_string) error_string;
  decltype(&PMIx_Init) init;
  decltype(&PMIx_Finalize) finalize;
  decltype(&PMIx_Abort) abort;
  decltype(&PMIx_Put) put;
  decltype(&PMIx_Commit) commit;
  decltype(&PMIx_Fence) fence;
  decltype(&PMIx_Get) get;
  decltype(&PMIx_generate_regex) generate_regex;
  decltype(&PMIx_generate_ppn) generate_ppn;
  decltype(&PMIx_server_init) server_init;
  decltype(&PMIx_server_register_nspace) register_nspace;
  decltype(&PMIx_server_register_client) register_client;
  decltype(&PMIx_server_setup_fork) setup_fork;
  decltype(&PMIx_server_dmodex_request) dmodex_request;
};

pmix_proc_t make_process(std::string_view job, pmix_rank_t rank);

// These own nothing: a string must outlive the call that the attribute is passed to.
pmix_info_t make_attribute(std::string_view key, pmix_value_t value);
pmix_info_t make_flag(std::string_view key);
pmix_info_t make_count(std::string_view key, int count);
pmix_info_t make_text(std::string_view key, const char* text);

}  // namespace weft::pmi
