#include "cli/libraries.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "os/descriptor.hpp"
#include "os/parse.hpp"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

/// What the system's dynamic loader says it would load. Unlike ldd, --list hands control to nothing in the file.
std::string list_libraries(const fs::path& file, const std::string& library_path) {
  Dl_info loader{};
  std::array<int, 2> ends{};
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) == 0 || pipe2(ends.data(), O_CLOEXEC) != 0) {
    return {};
  }
  const os::Descriptor reading(ends[0]);
  os::Descriptor writing(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDERR_FILENO);
  std::array<const char*, 6> words = {loader.dli_fname, "--library-path", library_path.c_str(),
                                      "--list",         file.c_str(),     nullptr};
  pid_t child = 0;
  const int failure = posix_spawn(&child, words[0], &actions, nullptr, const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  writing.close();

  std::string listing;
  std::array<char, 4096> buffer;
  for (ssize_t count = 0; (count = read(reading.get(), buffer.data(), buffer.size())) > 0;) {
    listing.append(buffer.data(), static_cast<size_t>(count));
  }
  if (failure == 0) {
    waitpid(child, nullptr, 0);
  }
  return listing;
}

// The loader also complains of a script or a static file, which are no fault.
std::string find_load_error(std::string_view listing, const fs::path& file) {
  const auto speaker = file.string() + ": ";
  while (!listing.empty()) {
    auto line = os::take_until(listing, '\n');
    if (line.find("cannot open shared object file: No such") != std::string_view::npos ||
        line.find("not found (required by") != std::string_view::npos) {
      return std::string(line.substr(line.starts_with(speaker) ? speaker.size() : 0));
    }
  }
  return {};
}

}  // namespace

Libraries::Libraries(const fs::path& file, const std::string& library_path) {
  const auto listing = list_libraries(file, library_path);
  load_error_ = find_load_error(listing, file);
  // A line is like "\tlibmpi.so.40 => /lib/libmpi.so.40 (0x7f0000000000)".
  constexpr std::string_view arrow = " => ";
  for (std::string_view rest = listing; !rest.empty();) {
    const auto line = os::take_until(rest, '\n');
    if (const size_t at = line.find(arrow); at != std::string_view::npos) {
      const auto path = line.substr(at + arrow.size());
      paths_.emplace(line.substr(1, at - 1), path.substr(0, path.rfind(" (0x")));
    } else if (line.starts_with('\t') && line.find('/') != std::string_view::npos) {
      // One that was linked or preloaded by its path has no arrow.
      const fs::path path = line.substr(1, line.rfind(" (0x") - 1);
      paths_.emplace(path.filename(), path);
    }
  }
}

fs::path Libraries::find(const std::string& prefix) const {
  const auto next = paths_.lower_bound(prefix);
  return next != paths_.end() && next->first.starts_with(prefix) ? next->second : fs::path();
}

}  // namespace weft::cli
