#pragma once

#include <csignal>

namespace weft::os {

/// Holds back this thread's signals while it lives. Those of a fault, such as SIGSEGV, cannot wait and are left alone.
class SignalsHeld {
 public:
  SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  ~SignalsHeld();

  /// Lets in those that have come. True if a handler ran.
  bool deliver() const;

 private:
  sigset_t before_{};
};

}  // namespace weft::os
