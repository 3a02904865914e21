#pragma once

#include "os/text.hpp"

namespace weft::link {

inline constexpr const char* damage_reason = "the network between the two damages the bytes that it carries";

/// Why something failed: a positive errno, and a sentence that explain() finds again from one int.
struct Failure {
  int code = 0;
  int detail = 0;  ///< What libfabric calls prov_errno.

  template <typename... Parts>
  [[gnu::cold, gnu::noinline]] static Failure of(int code, const Parts&... parts) {
    return record(code, os::Text(parts...));
  }
  /// A failure that its code explains well enough, or that is too common to be worth a sentence.
  static Failure plain(int code) { return {code, code}; }

  explicit operator bool() const { return code != 0; }

  /// The sentence behind a detail. The last few hundred are kept; for any other the text is empty.
  static os::Text explain(int detail);
  static int code_of(int detail);

 private:
  static Failure record(int code, const os::Text& text);
};

}  // namespace weft::link
