#pragma once

#include "os/clock.hpp"

namespace weft::os {

/// Has exit() note its status, before the application's exit handlers run if it is this thread that exits. For any
/// other thread that holds only of the handlers registered so far, so call it again whenever there may be new ones.
void watch_exit_status();
/// When this process began to exit with a failure status; never, if it has not.
Time failed_exit_time();

}  // namespace weft::os
