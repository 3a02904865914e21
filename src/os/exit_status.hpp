#pragma once

#include "os/clock.hpp"

namespace weft::os {

/// Has exit() note its status. Exit handlers run last first, so only those that were registered before this call can
/// ask. Call it again whenever there may be new ones; it registers ever more rarely.
void watch_exit_status();
/// When this process began to exit with a failure status; never, if it has not.
Time failed_exit_time();

}  // namespace weft::os
