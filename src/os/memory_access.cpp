#include "os/memory_access.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace weft::os {
namespace {

int outcome(ssize_t copied, std::span<const iovec> local) {
  if (copied < 0) {
    return errno;
  }
  size_t wanted = 0;
  for (const iovec& part : local) {
    wanted += part.iov_len;
  }
  return static_cast<size_t>(copied) == wanted ? 0 : EFAULT;
}

// futex is the one call that touches a user's word on every kernel and that no container refuses.
bool is_page_accessible(uintptr_t page, bool writing) {
  uint32_t unused = 0;
  const long result = writing ? syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
                                        FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7ff))
                              : syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unused, 0);
  return result >= 0 || errno == EAGAIN;
}

}  // namespace

int read_process(pid_t pid, std::span<const iovec> local, std::span<const iovec> remote) {
  return outcome(process_vm_readv(pid, local.data(), local.size(), remote.data(), remote.size(), 0), local);
}

int write_process(pid_t pid, std::span<const iovec> local, std::span<const iovec> remote) {
  return outcome(process_vm_writev(pid, local.data(), local.size(), remote.data(), remote.size(), 0), local);
}

bool is_accessible(const std::byte* start, size_t bytes, bool writing) {
  static const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto first = reinterpret_cast<uintptr_t>(start);
  if (bytes > UINTPTR_MAX - first) {
    return false;
  }
  for (uintptr_t page = first - first % page_bytes; bytes != 0 && page < first + bytes; page += page_bytes) {
    if (!is_page_accessible(page, writing)) {
      return false;
    }
  }
  return true;
}

}  // namespace weft::os
