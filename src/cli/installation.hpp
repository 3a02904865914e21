#pragma once

#include <filesystem>
#include <string_view>

namespace weft::cli {

/// The file of the running command.
std::filesystem::path own_executable();

/// The libweft-fi.so that belongs to this executable, wherever the prefix has been moved. It may not exist.
std::filesystem::path provider_library();

/// The library that registers weft under another provider's name, alone in its folder. It may not exist.
std::filesystem::path alias_library(std::string_view name);

/// The component through which Open MPI finds weft's others, alone in its folder. It may not exist.
std::filesystem::path open_mpi_hook();

}  // namespace weft::cli
