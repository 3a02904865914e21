#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

namespace weft::cli::exec {

/// Whether the program runs its arguments in another file system tree.
bool is_container_runtime(const std::filesystem::path& program);

/// Adds to FI_PROVIDER_PATH the folders where an image would have weft installed, since setting it hides them.
void search_image_folders();

/// Whether some process under `ancestor` has `library`'s name in no folder of FI_PROVIDER_PATH, as it sees them.
bool is_hidden_from_descendant(const std::filesystem::path& library, pid_t ancestor);

/// How to make `library` visible in a container.
std::string binding_advice(const std::filesystem::path& library);

}  // namespace weft::cli::exec
