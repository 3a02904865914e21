// Preloaded, it flips one bit in the middle of every large read from a socket.

#define _GNU_SOURCE
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t recv(int fd, void* buffer, size_t length, int flags) {
  const ssize_t received = syscall(SYS_recvfrom, fd, buffer, length, flags, NULL, NULL);
  if (received > 20000) {
    ((char*)buffer)[received / 2] ^= 1;
  }
  return received;
}
