#include "ofi/object.hpp"

#include <cstdlib>
#include <cstring>
#include <new>

#include "os/log.hpp"
#include "runtime/alerts.hpp"

namespace weft::ofi {

[[gnu::noinline]] int report(const std::exception& error) {
  const bool is_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  os::warn(is_memory ? "this process has run out of memory (see ulimit -v)" : error.what());
  // The machine or the settings are to blame for these, and the program is unlikely to pass on more than the code.
  if (const int code = os::code_of(error); code == EMFILE || code == ENFILE || code == EADDRINUSE) {
    runtime::tell_first_cause(error);
  }
  return -os::code_of(error);
}

namespace {

// The libfabric that calls weft may be a later one than weft is linked to, such as the one inside MPICH. Its
// structures have grown only at their tails, so these get zeroed room for any release.
template <typename Structure>
void widen(Structure*& structure) {
  constexpr size_t room_bytes = 1024;
  void* const wide = std::calloc(1, room_bytes);
  if (wide == nullptr) {
    throw std::bad_alloc();
  }
  if (structure != nullptr) {
    std::memcpy(wide, structure, sizeof *structure);
  }
  std::free(std::exchange(structure, static_cast<Structure*>(wide)));
}

}  // namespace

Info copy_of(const fi_info* info) {
  Info copy(fi_dupinfo(info));
  if (!copy) {
    throw std::bad_alloc();
  }
  widen(copy->tx_attr);
  widen(copy->rx_attr);
  widen(copy->ep_attr);
  widen(copy->domain_attr);
  widen(copy->fabric_attr);
  fi_info* whole = copy.get();
  widen(whole);
  (void)copy.release();
  copy.reset(whole);
  return copy;
}

void* duplicate(const void* bytes, size_t size) {
  void* const copy = std::malloc(size);
  if (copy == nullptr) {
    throw std::bad_alloc();
  }
  return std::memcpy(copy, bytes, size);
}

}  // namespace weft::ofi
