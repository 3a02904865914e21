// Shows ThreadSanitizer the order that a message gives. It is linked into the provider in that build alone.
//
// With both ends of a connection in one process, the target's thread may write a buffer and acknowledge that, and the
// origin's thread then read the buffer. ThreadSanitizer would report a race, because it can follow neither a raw system
// call nor a second mapping of a ring. Suppressing those reports would hide every real race on a buffer too.
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <list>

#include "os/descriptor.hpp"

extern "C" {
void __tsan_acquire(void* address);
void __tsan_release(void* address);
// The linker's --wrap sends the provider's calls to __wrap_NAME, and those of __real_NAME to the C library.
long __real_syscall(long number, ...);
void* __real_mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset);
int __real_munmap(void* address, size_t bytes);
}

namespace {

/// 0 unless the socket is TCP's. Both families keep the port in the same place.
size_t port_of(long fd, decltype(getsockname)& ask) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  const int earlier_error = errno;
  ask(static_cast<int>(fd), reinterpret_cast<sockaddr*>(&address), &size);
  errno = earlier_error;
  return address.sin6_family == AF_INET || address.sin6_family == AF_INET6 ? address.sin6_port : 0;
}

/// An address that stands for one direction of one connection.
void* stream_between(size_t from_port, size_t to_port) {
  static std::array<uint64_t, 65521> streams;
  return &streams[(from_port << 16 | to_port) % streams.size()];
}

struct SharedFile {
  pid_t process;  ///< A forked child inherits the list, but none of the mappings.
  dev_t device;
  ino_t inode;
  size_t bytes;
  void* address;
  size_t users;
};

/// Guarded by os::process_mutex(). It is never destroyed, since the provider's thread outlives the exit handlers.
std::list<SharedFile>& shared_files() {
  static auto* const files = new std::list<SharedFile>;
  return *files;
}

}  // namespace

/// What a thread did before it wrote to a connection comes before what another does after reading from it.
extern "C" long __wrap_syscall(long number, long fd, long second, long third, long fourth, long fifth, long sixth) {
  if (number == SYS_sendto || number == SYS_sendmsg) {
    __tsan_release(stream_between(port_of(fd, getsockname), port_of(fd, getpeername)));
  }
  const long result = __real_syscall(number, fd, second, third, fourth, fifth, sixth);
  if ((number == SYS_recvfrom || number == SYS_recvmsg) && result > 0) {
    __tsan_acquire(stream_between(port_of(fd, getpeername), port_of(fd, getsockname)));
  }
  return result;
}

/// Maps each file once, so that both ends of a ring use its atomics at the same addresses.
extern "C" void* __wrap_mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset) {
  struct stat status {};
  if (flags != MAP_SHARED || protection != (PROT_READ | PROT_WRITE) || offset != 0 || fstat(fd, &status) != 0) {
    return __real_mmap(address, bytes, protection, flags, fd, offset);
  }
  const std::lock_guard lock(weft::os::process_mutex());
  for (SharedFile& file : shared_files()) {
    if (file.process == getpid() && file.device == status.st_dev && file.inode == status.st_ino &&
        file.bytes == bytes) {
      ++file.users;
      return file.address;
    }
  }
  void* const mapped = __real_mmap(address, bytes, protection, flags, fd, offset);
  if (mapped != MAP_FAILED) {
    shared_files().push_back({getpid(), status.st_dev, status.st_ino, bytes, mapped, 1});
  }
  return mapped;
}

extern "C" int __wrap_munmap(void* address, size_t bytes) {
  const std::lock_guard lock(weft::os::process_mutex());
  auto& files = shared_files();
  const auto file = std::find_if(files.begin(), files.end(), [&](const SharedFile& one) {
    return one.process == getpid() && one.address == address;
  });
  if (file != files.end()) {
    if (--file->users > 0) {
      return 0;
    }
    files.erase(file);
  }
  return __real_munmap(address, bytes);
}
