#include "ompi/hook/revoke.hpp"

#include <dlfcn.h>

#include <cstring>
#include <optional>

#include "ompi/hook/abi.hpp"

namespace weft::ompi::hook {
namespace {

size_t flag_offset = 0;

int mark_revoked(void* communicator, bool only_collectives) {
  static_cast<bool*>(communicator)[flag_offset] |= !only_collectives;
  return success;
}

// The flag's place depends on how Open MPI was configured. So each byte is tried in a copy of MPI_COMM_SELF.
std::optional<size_t> find_flag(const void* self, int (*is_revoked)(void*, int*)) {
  alignas(std::max_align_t) std::array<char, predefined_communicator_bytes> copy{};
  for (size_t offset = 0; offset < copy.size(); ++offset) {
    std::memcpy(copy.data(), self, copy.size());
    copy.at(offset) |= 1;
    if (int flag = 0; is_revoked(copy.data(), &flag) == success && flag != 0) {
      return offset;
    }
  }
  return std::nullopt;
}

}  // namespace

void supply_revoke(void* libmpi) {
  auto* const pml = static_cast<void**>(dlsym(libmpi, "mca_pml"));
  const void* const missing = dlsym(libmpi, "mca_pml_base_revoke_comm");
  const auto is_revoked = reinterpret_cast<int (*)(void*, int*)>(dlsym(libmpi, "PMPIX_Comm_is_revoked"));
  if (pml == nullptr || missing == nullptr || is_revoked == nullptr || pml[pml_revoke_index] != missing) {
    return;
  }
  if (const auto offset = find_flag(dlsym(libmpi, "ompi_mpi_comm_self"), is_revoked)) {
    flag_offset = *offset;
    pml[pml_revoke_index] = reinterpret_cast<void*>(mark_revoked);
  }
}

}  // namespace weft::ompi::hook
