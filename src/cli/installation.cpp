#include "cli/installation.hpp"

#include <string>

namespace weft::cli {
namespace {

std::filesystem::path beside_executable(const std::filesystem::path& relative) {
  return (own_executable().parent_path() / relative).lexically_normal();
}

}  // namespace

std::filesystem::path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::filesystem::path provider_library() { return beside_executable(WEFT_BIN_TO_PROVIDER_DIR) / "libweft-fi.so"; }

std::filesystem::path alias_library(std::string_view name) {
  return beside_executable(WEFT_BIN_TO_ALIAS_DIR) / name / ("lib" + std::string(name) + "-fi.so");
}

std::filesystem::path open_mpi_hook() {
  return beside_executable(WEFT_BIN_TO_ALIAS_DIR) / "openmpi" / "mca_hook_weft.so";
}

}  // namespace weft::cli
