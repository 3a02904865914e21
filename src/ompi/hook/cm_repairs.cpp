#include "ompi/hook/cm_repairs.hpp"

#include <dlfcn.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <string_view>

#include "ompi/hook/abi.hpp"

namespace weft::ompi::hook {
namespace {

/// The parts of libmpi that the repairs use.
struct Library {
  void* handle;

  template <typename Pointer>
  Pointer find(const char* name) const {
    return reinterpret_cast<Pointer>(dlsym(handle, name));
  }

  Pml* selected_pml = find<Pml*>("mca_pml");
  Pml cm = *selected_pml;
  // The symbols of these two may have been copied into the program, so they are found by their numbers in Fortran.
  void* byte = find<void* (*)(int)>("PMPI_Type_f2c")(1);
  void* self = find<void* (*)(int)>("PMPI_Comm_f2c")(1);
  int (*type_size)(void*, long long*) = find<decltype(type_size)>("PMPI_Type_size_x");
  int (*type_extent)(void*, long long*, long long*) = find<decltype(type_extent)>("PMPI_Type_get_extent_x");
  int (*type_envelope)(void*, int*, int*, int*, int*) = find<decltype(type_envelope)>("PMPI_Type_get_envelope");
  int (*wait)(void**, Status*) = find<decltype(wait)>("PMPI_Wait");
  int (*start_request)(int (*)(void*, Status*), int (*)(void*), int (*)(void*, int), void*,
                       void**) = find<decltype(start_request)>("PMPI_Grequest_start");
  int (*complete_request)(void*) = find<decltype(complete_request)>("PMPI_Grequest_complete");
  int (*is_revoked)(void*, int*) = find<decltype(is_revoked)>("PMPIX_Comm_is_revoked");
};
const Library* mpi = nullptr;

size_t size_of(void* type) {
  long long size = 0;
  mpi->type_size(type, &size);
  return static_cast<size_t>(size);
}

bool may_have_gaps(void* type) {
  int ignored = 0;
  int combiner = 0;
  long long lower_bound = 0;
  long long extent = 0;
  mpi->type_envelope(type, &ignored, &ignored, &ignored, &combiner);
  mpi->type_extent(type, &lower_bound, &extent);
  return combiner != combiner_named || static_cast<size_t>(extent) != size_of(type);
}

// Unlike MPI_Unpack, a message to oneself may be of any size, and may end inside an element.
int unpack(const char* packed, size_t bytes, void* buffer, size_t count, void* type) {
  constexpr int tag = -0x7765;  // No wildcard matches a negative tag.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  void* request = nullptr;
  int result = mpi->cm.irecv(buffer, count, type, 0, tag, mpi->self, &request);
  result = result == success ? mpi->cm.send(packed, bytes, mpi->byte, 0, tag, standard_send, mpi->self) : result;
  return result == success ? mpi->wait(&request, nullptr) : result;
}

int receive_matched(void* buffer, size_t count, void* type, void** message, Status* status) {
  if (!may_have_gaps(type)) {
    return mpi->cm.mrecv(buffer, count, type, message, status);
  }
  const size_t room = count * size_of(type);
  const std::unique_ptr<char, decltype(&std::free)> packed(static_cast<char*>(std::malloc(room + 1)), std::free);
  if (!packed) {
    return out_of_resource;
  }
  Status own{};
  status = status != nullptr ? status : &own;
  const int result = mpi->cm.mrecv(packed.get(), room, mpi->byte, message, status);
  if (result != success && result != truncated) {
    return result;
  }
  const int unpacked = unpack(packed.get(), result == truncated ? room : status->bytes, buffer, count, type);
  return result == success ? unpacked : result;
}

// It may wait, because the message has been matched and weft sends its payload whatever the sender is doing.
int start_matched(void* buffer, size_t count, void* type, void** message, void** request) {
  if (!may_have_gaps(type)) {
    return mpi->cm.imrecv(buffer, count, type, message, request);
  }
  auto* const outcome = new (std::nothrow) Status{};
  if (outcome == nullptr) {
    return out_of_resource;
  }
  // This call returns any error, since the request could not lead to the communicator's handler.
  const int received = receive_matched(buffer, count, type, message, outcome);
  outcome->error = success;
  const auto query = [](void* state, Status* status) { return (*status = *static_cast<Status*>(state)).error; };
  const auto release = [](void* state) {
    delete static_cast<Status*>(state);
    return success;
  };
  const auto cancel = [](void* /*state*/, int /*is_complete*/) { return success; };
  const int result = mpi->start_request(query, release, cancel, outcome, request);
  return result == success && mpi->complete_request(*request) == success ? received : out_of_resource;
}

size_t revoked_flag_offset = 0;

int mark_revoked(void* communicator, bool only_collectives) {
  static_cast<bool*>(communicator)[revoked_flag_offset] |= !only_collectives;
  return success;
}

// The flag's place depends on how Open MPI was configured. So each byte is tried in a copy of MPI_COMM_SELF.
bool find_revoked_flag() {
  alignas(std::max_align_t) std::array<char, predefined_communicator_bytes> copy{};
  for (revoked_flag_offset = 0; revoked_flag_offset < copy.size(); ++revoked_flag_offset) {
    std::memcpy(copy.data(), mpi->self, copy.size());
    copy.at(revoked_flag_offset) |= 1;
    if (int flag = 0; mpi->is_revoked(copy.data(), &flag) == success && flag != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

void repair_cm(void* libmpi) {
  const auto* const selected = static_cast<const Component*>(dlsym(libmpi, "mca_pml_base_selected_component"));
  if (std::string_view(selected->name.data()) != "cm") {
    return;
  }
  static const Library library{libmpi};
  mpi = &library;
  library.selected_pml->mrecv = receive_matched;
  library.selected_pml->imrecv = start_matched;
  if (library.is_revoked != nullptr && find_revoked_flag()) {
    library.selected_pml->revoke = mark_revoked;
  }
}

}  // namespace weft::ompi::hook
