#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// What the hook needs of Open MPI's headers. It must load into any release, and be built where there is none.
namespace weft::ompi::hook {

inline constexpr int success = 0;
/// Open MPI unloads a component that answers so, without a word.
inline constexpr int not_available = -16;
inline constexpr size_t library_version_bytes = 256;
inline constexpr size_t predefined_communicator_bytes = 512;
inline constexpr int out_of_resource = -2;
inline constexpr int truncated = 15;
inline constexpr int init_started = 1;
inline constexpr int combiner_named = 0;
inline constexpr int standard_send = 4;

/// MPI_Status.
struct Status {
  int source;
  int tag;
  int error;
  int is_cancelled;
  size_t bytes;
};

/// The start of mca_pml_base_module_t, in Open MPI 5.0.
struct Pml {
  std::array<void*, 6> setting_up;
  int (*revoke)(void* communicator, bool only_collectives);
  void* irecv_init;
  int (*irecv)(void* buffer, size_t count, void* type, int rank, int tag, void* communicator, void** request);
  std::array<void*, 3> recv_to_isend;
  int (*send)(const void* buffer, size_t count, void* type, int rank, int tag, int mode, void* communicator);
  std::array<void*, 5> iprobe_to_mprobe;
  int (*imrecv)(void* buffer, size_t count, void* type, void** message, void** request);
  int (*mrecv)(void* buffer, size_t count, void* type, void** message, Status* status);
};

/// The start of ompi_osc_base_module_t, in Open MPI 5.0.
struct Osc {
  void* shared_query;
  int (*attach)(void* window, void* base, size_t size);
  int (*detach)(void* window, const void* base);
  int (*free)(void* window);
};

/// ompi_hook_base_component_1_0_0_t, in version 2.1.0 of Open MPI's component architecture. Every kind
/// of component has the same fields up to `register_parameters`.
struct Component {
  using Version = std::array<int, 3>;

  Version architecture_version{2, 1, 0};
  std::array<char, 16> project{"ompi"};
  Version project_version{};
  std::array<char, 32> framework{"hook"};
  Version framework_version{1, 0, 0};
  std::array<char, 64> name{"weft"};
  Version version{};
  std::array<void*, 3> open_close_and_query{};
  int (*register_parameters)() = nullptr;
  std::array<int32_t, 8> flags_and_reserved{};
  std::array<uint32_t, 9> data{};
  std::array<void*, 8> earlier_hooks{};
  void (*after_init)(int argc, char** argv, int requested, int* provided) = nullptr;
  std::array<void*, 3> later_hooks{};
};

}  // namespace weft::ompi::hook
