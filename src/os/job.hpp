#pragma once

#include <cstdint>
#include <functional>

#include "os/environment.hpp"

/// What a launcher's variables tell this process of its job.
namespace weft::os {

inline std::optional<int> rank_in_job() {
  const auto rank = number_from_environment("PMIX_RANK");
  return rank ? rank : number_from_environment("PMI_RANK");
}

/// 0 if the launcher does not tell.
inline int job_size() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto size = number_from_environment(name)) {
      return *size;
    }
  }
  return 0;
}

struct JobPlace {
  int32_t rank = -1;  ///< Negative outside a job.
  uint32_t job = 0;   ///< Tells a job from one that it has spawned, and under PMIx from any other.

  static JobPlace own() {
    const std::string name = from_environment("PMIX_NAMESPACE") + from_environment("PMI_SPAWNED");
    return {rank_in_job().value_or(-1), name.empty() ? 0 : static_cast<uint32_t>(std::hash<std::string>()(name))};
  }
  /// The rank of `other` in this one's job, or -1.
  int rank_of(const JobPlace& other) const { return other.job == job ? other.rank : -1; }
};

}  // namespace weft::os
