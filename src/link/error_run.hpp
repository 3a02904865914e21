#pragma once

#include "link/options.hpp"
#include "os/clock.hpp"

namespace weft::link {

/// Times one system call's run of errors, so that retrying it has an end.
class ErrorRun {
 public:
  void on_success() { began_ = os::never; }
  /// True once the call has done nothing but fail for longer than `limit`.
  bool on_error(Time now, Duration limit) {
    // After a pause in the retries, nothing is known about the time in between.
    began_ = began_ == os::never || now - last_ > 2s ? now : began_;
    last_ = now;
    return now - began_ > limit;
  }

 private:
  Time began_ = os::never;
  Time last_;
};

}  // namespace weft::link
