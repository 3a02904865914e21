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
/// Of pml_revoke_comm, in the table of a pml of Open MPI 5.
inline constexpr size_t pml_revoke_index = 6;

/// ompi_hook_base_component_1_0_0_t, in version 2.1.0 of Open MPI's component architecture.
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
