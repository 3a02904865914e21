#include "os/error.hpp"

#include <cerrno>
#include <cstring>
#include <new>
#include <stdexcept>

#include "os/process.hpp"

namespace weft::os {

int code_of(const std::exception& error) {
  if (const auto* own = dynamic_cast<const Error*>(&error)) {
    return own->code();
  }
  const bool is_size = dynamic_cast<const std::length_error*>(&error) != nullptr;
  return is_size || dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? ENOMEM : EINVAL;
}

Text describe_errno(int code) {
  if (code == EMFILE) {
    return Text("this process has used all of its ", descriptor_limit(),
                " file descriptors; raise the limit with ulimit -n (RLIMIT_NOFILE)");
  }
  if (code == ENFILE) {
    return Text("the system has run out of file descriptors; raise fs.file-max");
  }
  std::array<char, 128> buffer{};
  return Text(strerror_r(code, buffer.data(), buffer.size()));
}

void throw_errno(std::string_view action) {
  const int code = errno;
  throw Error(code, "cannot ", action, ": ", describe_errno(code));
}

}  // namespace weft::os
