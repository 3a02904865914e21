#include "ofi/object.hpp"

#include <cstdlib>
#include <cstring>
#include <new>

#include "os/log.hpp"

namespace weft::ofi {

int report(const std::exception& error) {
  const bool is_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  os::warn(is_memory ? "this process has run out of memory (see ulimit -v)" : error.what());
  return -os::code_of(error);
}

Info copy_of(const fi_info* info) {
  Info copy(fi_dupinfo(info));
  const Info empty(fi_allocinfo());
  if (!copy || !empty) {
    throw std::bad_alloc();
  }
  const auto fill = [&](auto member) {
    if ((*copy).*member == nullptr) {
      std::swap((*copy).*member, (*empty).*member);
    }
  };
  fill(&fi_info::tx_attr);
  fill(&fi_info::rx_attr);
  fill(&fi_info::ep_attr);
  fill(&fi_info::domain_attr);
  fill(&fi_info::fabric_attr);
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
