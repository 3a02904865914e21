#include "os/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/error.hpp"

namespace weft::os {

Descriptor create_memory(const char* label, size_t bytes) {
  auto memory = Descriptor::open([&] { return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!memory || ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_errno("make shared memory");
  }
  return memory;
}

Mapping::Mapping(const Descriptor& memory, size_t bytes) {
  struct stat status {};
  const int seals = fcntl(memory.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memory.get(), &status) != 0 ||
      static_cast<size_t>(status.st_size) != bytes) {
    throw Error(EPROTO, "the peer's shared memory is not sealed, or has the wrong size");
  }
  map(memory.get(), bytes);
}

void Mapping::map(int fd, size_t bytes) {
  void* const address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) {
    throw_errno("map shared memory (see ulimit -v and vm.max_map_count)");
  }
  madvise(address, bytes, MADV_DONTFORK);
  data_ = static_cast<std::byte*>(address);
  size_ = bytes;
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ != nullptr) {
    munmap(data_, size_);
  }
}

}  // namespace weft::os
