#pragma once

#include "os/clock.hpp"

namespace weft::os {

/// Has exit() note its status. If the calling thread is the one that exits, that comes before any exit handler runs.
void watch_exit_status();
/// If another thread exits, it comes only before the handlers that were registered by the last call of this.
void renew_exit_watch();
/// When this process began to exit with a failure status; never, if it has not.
Time failed_exit_time();

}  // namespace weft::os
