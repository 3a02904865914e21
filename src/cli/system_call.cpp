#include "cli/system_call.hpp"

#include <poll.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace weft::cli {

long checked(long result, std::string_view what) {
  if (result < 0) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), std::string(what));
  }
  return result;
}

bool readable(int fd, std::chrono::milliseconds patience) {
  pollfd watched{fd, POLLIN, 0};
  return ::poll(&watched, 1, static_cast<int>(patience.count())) > 0;
}

}  // namespace weft::cli
