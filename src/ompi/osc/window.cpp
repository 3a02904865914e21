#include "ompi/osc/window.hpp"

#include <vector>

#include "os/cpu.hpp"

namespace weft::ompi {

Exposed::Exposed(void* base, size_t size) {
  region_->buffers.append(base, size);
  region_->access = FI_REMOTE_READ | FI_REMOTE_WRITE;
  region_->sparse = base == nullptr;
  Transport::current->domain().regions.add(region_, false);
}

Exposed::~Exposed() { Transport::current->domain().close_region(*region_); }

Window::Window(void*& base, size_t size, int displacement_unit, ompi_communicator_t* parent, int flavor)
    : is_dynamic_(flavor == MPI_WIN_FLAVOR_DYNAMIC) {
  ompi_communicator_t* duplicate = nullptr;
  check(ompi_comm_dup(parent, &duplicate));
  communicator_.reset(duplicate);

  // A rank that has no memory says so, since the others would otherwise wait for it.
  constexpr int64_t no_memory = -1;
  bool has_memory = true;
  if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
    base = nullptr;
    has_memory = size == 0 || posix_memalign(&base, os::cache_line_bytes, size) == 0;
    allocated_.reset(base);
  }
  size = is_dynamic_ ? SIZE_MAX : has_memory ? size : 0;
  exposed_memory_.emplace(is_dynamic_ ? nullptr : base, size);

  const Target::Exposure own{exposed_memory_->key(), exposed_words_.key(), size,
                             has_memory ? displacement_unit : no_memory};
  std::vector<Target::Exposure> all(static_cast<size_t>(ompi_comm_size(duplicate)));
  check(duplicate->c_coll->coll_allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, duplicate,
                                          duplicate->c_coll->coll_allgather_module));
  for (const Target::Exposure& exposure : all) {
    check(exposure.displacement_unit != no_memory ? MPI_SUCCESS : MPI_ERR_NO_MEM);
    targets_.emplace_back(*ompi_comm_peer_lookup(duplicate, static_cast<int>(targets_.size())), exposure);
  }
  Transport::current->begin_serving();
}

Window::~Window() { Transport::current->end_serving(); }

void Window::barrier() const {
  check(communicator_->c_coll->coll_barrier(communicator(), communicator_->c_coll->coll_barrier_module));
}

void Window::attach(const void* base, size_t size) {
  check(is_dynamic_ ? MPI_SUCCESS : MPI_ERR_RMA_FLAVOR);
  const auto start = reinterpret_cast<uintptr_t>(base);
  const std::lock_guard lock(mutex_);
  const auto next = attached_.lower_bound(start + size);
  check(size == 0 || next == attached_.begin() || std::prev(next)->second <= start ? MPI_SUCCESS : MPI_ERR_RMA_ATTACH);
  attached_.emplace(start, start + size);
}

void Window::detach(const void* base) {
  check(is_dynamic_ ? MPI_SUCCESS : MPI_ERR_RMA_FLAVOR);
  const std::lock_guard lock(mutex_);
  const auto found = attached_.find(reinterpret_cast<uintptr_t>(base));
  check(found != attached_.end() ? MPI_SUCCESS : MPI_ERR_BASE);
  attached_.erase(found);
}

}  // namespace weft::ompi
