#include <fmt/core.h>

#include <cstdlib>

#include "cli/doctor/checks.hpp"
#include "cli/installation.hpp"
#include "cli/message.hpp"
#include "cli/settings.hpp"

namespace weft::cli::doctor {
namespace {

namespace fs = std::filesystem;

/// What one entry of FI_PROVIDER_PATH gives libfabric, from the least to the most.
enum class Yield : uint8_t { nothing, other_providers, weft };

Yield yield_of(std::string_view entry) {
  const auto of_file = [](const fs::path& file) {
    std::error_code unreadable;
    if (!file.string().ends_with("fi.so") || !fs::exists(file, unreadable)) {
      return Yield::nothing;
    }
    return file.filename() == provider_library().filename() ? Yield::weft : Yield::other_providers;
  };
  if (entry.starts_with('+')) {
    return of_file(entry.substr(1));
  }
  auto best = Yield::nothing;
  std::error_code missing;
  for (const auto& file : fs::directory_iterator(entry, missing)) {
    best = std::max(best, of_file(file));
  }
  return best;
}

std::string explain_emptiness(std::string_view entry) {
  std::error_code error;
  const fs::directory_iterator listing(entry, error);
  return fmt::format("{}: {}", entry, error ? error.message() : "no provider in it");
}

void check_provider_path(Survey& survey, std::string_view path) {
  std::string empty_entry;
  for (const auto& entry : provider_path_entries(path)) {
    const auto yield = yield_of(entry);
    if (yield == Yield::weft) {
      return;
    }
    if (yield == Yield::nothing && empty_entry.empty() && !entry.empty()) {
      empty_entry = " (" + explain_emptiness(entry) + ")";
    }
  }
  // A vendor's MPI sets the variable for its own providers, which is no mistake.
  const bool mistaken = !empty_entry.empty() || (std::getenv("FI_PROVIDER") != nullptr && user_admits("weft"));
  survey.findings.push_back(
      {mistaken ? Severity::fault : Severity::warning, "provider-path",
       fmt::format("FI_PROVIDER_PATH={} does not lead to libweft-fi.so{}, and libfabric searches nowhere else.", path,
                   empty_entry),
       fmt::format("Set FI_PROVIDER_PATH={}, or start the program through weft exec, which adds that folder.",
                   shell_word(provider_library().parent_path().string()))});
}

/// Whether this runs under `weft exec --as`, where weft goes by the name in FI_PROVIDER.
bool goes_by_alias(const std::string& provider, std::string_view path) {
  return !provider.empty() && path.find(alias_library(provider).parent_path().string()) != std::string_view::npos;
}

}  // namespace

void check_selection(Survey& survey) {
  for (const char* name : {"FI_PROVIDER", "FI_PROVIDER_PATH"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      survey.settings[name] = value;
    }
  }
  const auto setting = [&](const char* name) { return survey.settings.contains(name) ? survey.settings[name] : ""; };
  const auto provider = setting("FI_PROVIDER");
  const auto path = setting("FI_PROVIDER_PATH");
  if (goes_by_alias(provider, path)) {
    return;
  }
  if (!user_admits("weft")) {
    survey.findings.push_back(
        {Severity::fault, "provider-excluded",
         fmt::format("FI_PROVIDER={} excludes weft, so libfabric will not offer it, even under weft exec.", provider),
         "Unset FI_PROVIDER, or set FI_PROVIDER=weft."});
  }
  if (!path.empty()) {
    check_provider_path(survey, path);
  }
}

}  // namespace weft::cli::doctor
