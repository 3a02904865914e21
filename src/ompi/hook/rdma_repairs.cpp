#include "ompi/hook/rdma_repairs.hpp"

#include <dlfcn.h>

#include <mutex>
#include <set>

#include "ompi/hook/abi.hpp"

namespace weft::ompi::hook {
namespace {

// Linux maps nothing below this address.
constexpr uintptr_t first_address = 65536;
constexpr size_t address_space_bytes = size_t{1} << 57;

Osc rdma;
std::mutex windows_mutex;
std::set<void*> whole_windows;

int attach_all(void* window, void* /*base*/, size_t /*size*/) {
  const std::lock_guard lock(windows_mutex);
  const int result = whole_windows.contains(window)
                         ? success
                         : rdma.attach(window, reinterpret_cast<void*>(first_address), address_space_bytes);
  if (result == success) {
    whole_windows.insert(window);
  }
  return result;
}

int detach_nothing(void* window, const void* base) {
  const std::lock_guard lock(windows_mutex);
  return whole_windows.contains(window) ? success : rdma.detach(window, base);
}

int free_window(void* window) {
  std::unique_lock lock(windows_mutex);
  whole_windows.erase(window);
  lock.unlock();
  return rdma.free(window);
}

}  // namespace

void repair_osc_rdma(void* libmpi) {
  auto* const table = static_cast<Osc*>(dlsym(libmpi, "ompi_osc_rdma_module_rdma_template"));
  if (table != nullptr && table->attach != attach_all) {
    rdma = *table;
    *table = {rdma.shared_query, attach_all, detach_nothing, free_window};
  }
}

}  // namespace weft::ompi::hook
