#include "os/descriptor.hpp"

#include <unistd.h>

#include <cerrno>
#include <new>
#include <vector>

namespace weft::os {
namespace {

struct OpenDescriptors {
  RecursiveMutex mutex;
  std::vector<bool> open;
};

// Never destroyed: descriptors are still closed while the process runs its destructors.
OpenDescriptors& open_descriptors() {
  static auto* const instance = new OpenDescriptors;
  return *instance;
}

}  // namespace

RecursiveMutex& process_mutex() { return open_descriptors().mutex; }

Descriptor::Descriptor(int fd) : generation_(current_generation_) {
  if (fd < 0) {
    return;
  }
  const std::lock_guard lock(process_mutex());
  auto& open = open_descriptors().open;
  const auto index = static_cast<size_t>(fd);
  try {
    open.resize(std::max(open.size(), index + 1));
  } catch (const std::bad_alloc&) {
    ::close(fd);
    errno = ENOMEM;
    return;
  }
  open[index] = true;
  fd_ = fd;
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this != &other) {
    close();
    fd_ = std::exchange(other.fd_, -1);
    generation_ = other.generation_;
  }
  return *this;
}

void Descriptor::close() {
  if (get() >= 0) {
    const int saved = errno;
    const std::lock_guard lock(process_mutex());
    open_descriptors().open[static_cast<size_t>(fd_)] = false;
    ::close(fd_);
    errno = saved;
  }
  fd_ = -1;
}

void Descriptor::close_inherited() {
  auto& open = open_descriptors().open;
  for (size_t fd = 0; fd < open.size(); ++fd) {
    if (open[fd]) {
      ::close(static_cast<int>(fd));
      open[fd] = false;
    }
  }
  ++current_generation_;
}

}  // namespace weft::os
