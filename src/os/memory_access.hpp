#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstddef>
#include <span>

/// Access to memory through the kernel, which answers a bad address with an error instead of a signal.
namespace weft::os {

/// Copies all of `remote`, in another process, to `local`, which has the same size. Returns 0 or an errno.
int read_process(pid_t pid, std::span<const iovec> local, std::span<const iovec> remote);
/// The other direction.
int write_process(pid_t pid, std::span<const iovec> local, std::span<const iovec> remote);

/// Whether every page of a range in this process can be read, or written. No byte changes.
bool is_accessible(const std::byte* start, size_t bytes, bool writing);

}  // namespace weft::os
