#pragma once

#include <cstdlib>

namespace weft::test {

/// Ends a forked process without its parent's exit handlers, unless those have line counts to write.
[[noreturn]] inline void exit_child(int status) {
#ifdef WEFT_COVERAGE
  std::exit(status);
#else
  std::_Exit(status);
#endif
}

}  // namespace weft::test
