#pragma once

#include <sys/resource.h>

namespace weft::cli {

/// Raises a soft limit, such as RLIMIT_NOFILE, as far as any process may.
inline void raise_to_hard_limit(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

}  // namespace weft::cli
