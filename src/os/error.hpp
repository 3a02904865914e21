#pragma once

#include <exception>

#include "os/text.hpp"

namespace weft::os {

/// A call that cannot be carried out: a positive errno (libfabric's codes extend those) and the reason in words.
class Error : public std::exception {
 public:
  template <typename... Parts>
  [[gnu::cold, gnu::noinline]] explicit Error(int code, const Parts&... parts) : code_(code), text_(parts...) {}

  int code() const { return code_; }
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  int code_;
  Text text_;
};

/// The errno that stands for any exception.
int code_of(const std::exception& error);

/// What an errno means and, where it is a limit, how to raise it.
Text describe_errno(int code);

/// Throws the current errno, as "cannot ACTION: meaning".
[[noreturn]] void throw_errno(std::string_view action);

}  // namespace weft::os
