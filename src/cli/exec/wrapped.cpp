#include "cli/exec/wrapped.hpp"

#include <glob.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "cli/mapped_file.hpp"

namespace weft::cli::exec {
namespace {

// Every rank looks each word up on PATH, which may be on a shared file system.
constexpr size_t max_words = 400;
constexpr size_t max_script_bytes = 65536;

void add_words(std::vector<std::string>& words, std::string_view text) {
  while (!text.empty() && words.size() < max_words) {
    const auto word = text.substr(0, text.find_first_of(" \t\n\"'`;&|()<>=!"));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    if (!word.empty() && std::find(words.begin(), words.end(), word) == words.end()) {
      words.emplace_back(word);
    }
  }
}

void add_script(std::vector<std::string>& words, const std::filesystem::path& file) {
  if (const MappedFile script(file); script.bytes().starts_with("#!") || file.extension() == ".sh") {
    // Of a Python script, only the interpreter on its first line counts.
    const bool is_python = Program{.path = file}.is_python();
    add_words(words, script.bytes().substr(0, is_python ? script.bytes().find('\n') : max_script_bytes));
  }
}

void add_mpi4py(std::vector<Program>& programs, const std::filesystem::path& python) {
  const auto pattern = python.parent_path() / "../lib*/python3*/*-packages/mpi4py/MPI.*.so";
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  for (const char* const module : std::span(found.gl_pathv, found.gl_pathc)) {
    if (auto program = Program::examine(module); program && program->runtime != Program::Runtime::unknown) {
      programs.push_back(std::move(*program));
    }
  }
  globfree(&found);
}

// Launchers and their tools link libpmix too.
bool is_parallel(const Program& program) {
  return program.runtime != Program::Runtime::unknown &&
         (program.runtime != Program::Runtime::pmi_client || program.protocol != pmi::Protocol::pmix);
}

}  // namespace

std::vector<Program> find_parallel_programs(const Program& outer, const std::vector<std::string>& command) {
  if (is_parallel(outer)) {
    return {outer};
  }
  std::vector<std::string> words;
  for (const auto& argument : command) {
    words.push_back(argument);
    add_words(words, argument);
  }
  const size_t words_of_command = std::min(words.size(), max_words);
  std::vector<Program> programs;
  std::vector<Program> modules;
  for (size_t index = 0; index < std::min(words.size(), max_words); ++index) {
    const auto program = Program::examine(words[index]).value_or(Program{.path = words[index]});
    if (is_parallel(program)) {
      programs.push_back(program);
    } else if (program.path.has_parent_path() && program.path.filename().string().starts_with("python")) {
      add_mpi4py(modules, program.path);
    } else if (index < words_of_command) {
      add_script(words, program.path);
    }
  }
  return programs.empty() ? modules : programs;
}

}  // namespace weft::cli::exec
