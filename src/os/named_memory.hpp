#pragma once

#include <mutex>
#include <string>

#include "os/shared_memory.hpp"

namespace weft::os {

/// This user's POSIX shared memory of some name. Its contents last while some process has it open, however that ends.
class NamedMemory {
 public:
  /// If nobody has it open, makes it afresh with `create_bytes` reserved; or throws, if that is 0.
  NamedMemory(std::string name, size_t create_bytes);
  NamedMemory(const NamedMemory&) = delete;
  ~NamedMemory();

  const Mapping& mapping() const { return mapping_; }

  /// A lock among those who have it open, which a holder's death releases.
  void lock() const;
  void unlock() const;

 private:
  bool is_alone() const;
  size_t join(size_t create_bytes);

  std::string name_;
  Descriptor file_;
  Mapping mapping_;
  mutable std::mutex mutex_;  ///< The file's lock does not tell threads apart.
};

}  // namespace weft::os
