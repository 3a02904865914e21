#include "os/named_memory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/error.hpp"

namespace weft::os {
namespace {

// Each further try means that another process made or removed the name at that very moment.
constexpr int joining_tries_max = 1000;

void set_lock(const Descriptor& file, short type) {
  struct flock whole {};
  whole.l_type = type;
  TEMP_FAILURE_RETRY(fcntl(file.get(), F_OFD_SETLKW, &whole));
}

}  // namespace

NamedMemory::NamedMemory(std::string name, size_t create_bytes) : name_(std::move(name)) {
  for (int tries = 0; tries < joining_tries_max; ++tries) {
    if (const size_t bytes = join(create_bytes); bytes != 0) {
      mapping_.map(file_.get(), bytes);
      return;
    }
  }
  throw Error(EAGAIN, "/dev/shm", name_, " keeps being removed");
}

// Every user holds a shared flock, so whoever gets the exclusive one is alone; unless the name is now another file's.
bool NamedMemory::is_alone() const {
  struct stat status {};
  return flock(file_.get(), LOCK_EX | LOCK_NB) == 0 && fstat(file_.get(), &status) == 0 && status.st_nlink != 0;
}

// Returns the size, or 0 to try again.
size_t NamedMemory::join(size_t create_bytes) {
  const int flags = O_RDWR | O_CLOEXEC | (create_bytes != 0 ? O_CREAT : 0);
  file_ = Descriptor::open([&] { return shm_open(name_.c_str(), flags, S_IRUSR | S_IWUSR); });
  struct stat status {};
  if (!file_ || fstat(file_.get(), &status) != 0) {
    throw_errno(Text("open /dev/shm", name_).view());
  }
  // In a user namespace, all unmapped users look alike. Only the owner can have opened a file that is closed to others.
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw Error(EACCES, "/dev/shm", name_, " belongs to another user, or is open to others");
  }
  if (is_alone()) {
    const int error = create_bytes == 0 || ftruncate(file_.get(), 0) != 0
                          ? ENOENT
                          : posix_fallocate(file_.get(), 0, static_cast<off_t>(create_bytes));
    if (error != 0) {
      shm_unlink(name_.c_str());
      throw Error(error, "cannot have ", create_bytes, " bytes in /dev/shm", name_, ": ", describe_errno(error));
    }
  }
  if (TEMP_FAILURE_RETRY(flock(file_.get(), LOCK_SH)) != 0 || fstat(file_.get(), &status) != 0) {
    throw_errno(Text("lock /dev/shm", name_).view());
  }
  return status.st_nlink != 0 ? static_cast<size_t>(status.st_size) : 0;
}

NamedMemory::~NamedMemory() {
  if (is_alone()) {
    shm_unlink(name_.c_str());
  }
}

void NamedMemory::lock() const {
  mutex_.lock();
  set_lock(file_, F_WRLCK);
}

void NamedMemory::unlock() const {
  set_lock(file_, F_UNLCK);
  mutex_.unlock();
}

}  // namespace weft::os
