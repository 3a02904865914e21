#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <thread>

#include "os/text.hpp"

namespace weft::os {

/// "host[pid]", as reports and errors name a process.
Text process_name();

/// Whether the process `pid`, which the kernel shows as `uid`, belongs to this process's user. A pid of 0 is unknown.
bool is_own_user(uid_t uid, pid_t pid);
bool has_exited(pid_t pid);

/// The soft limit on open descriptors.
size_t descriptor_limit();
/// How many more descriptors this process may open.
size_t descriptors_left();

/// Runs `body` on a thread that takes no signals.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace weft::os
