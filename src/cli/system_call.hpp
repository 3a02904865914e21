#pragma once

#include <chrono>
#include <string_view>

namespace weft::cli {

/// Returns the result of a system call, or throws with errno and `what` if it is negative.
long checked(long result, std::string_view what);

/// Whether `fd` has something to read, or has been hung up, within the time.
bool readable(int fd, std::chrono::milliseconds patience);

}  // namespace weft::cli
