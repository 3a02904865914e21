#pragma once

#include <cstdint>
#include <span>

#include "pmi/pmix_library.hpp"
#include "pmi/session.hpp"

namespace weft::pmi {

/// Who takes part in a collective. Nodes meet only in the launcher's barrier, so `some_ranks` cannot be served.
enum class Reach : uint8_t { whole_job, this_node, some_ranks };
Reach reach_of(const Session& session, std::span<const pmix_proc_t> members);

/// Makes and ends PMIx groups, on which Open MPI 5 builds MPI_Comm_create_from_group.
class PmixGroups {
 public:
  explicit PmixGroups(Session& session) : session_(session) {}

  /// Answers libpmix's upcall.
  pmix_status_t change(pmix_group_operation_t operation, std::string_view name, std::span<const pmix_proc_t> members,
                       std::span<const pmix_info_t> directives, pmix_info_cbfunc_t done, void* context);

 private:
  size_t next_context_id(Reach reach);

  Session& session_;
  size_t groups_of_job_ = 0;
  size_t groups_of_node_ = 0;
};

}  // namespace weft::pmi
