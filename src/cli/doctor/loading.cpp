#include "cli/doctor/loading.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "cli/doctor/words.hpp"
#include "cli/installation.hpp"
#include "cli/libfabric.hpp"
#include "cli/settings.hpp"
#include "os/error.hpp"
#include "os/parse.hpp"
#include "runtime/site_file.hpp"

namespace weft::cli::doctor {
namespace {

constexpr off_t log_tail_bytes = 16384;

/// The other checks have judged the user's own choice of provider; this one goes on as if it were mended.
void select_weft() {
  unsetenv("FI_PROVIDER");
  unsetenv("FI_WEFT_REPORT");
  unsetenv("FI_LOG_SUBSYS");
  setenv("FI_LOG_LEVEL", "warn", 1);
  setenv("FI_LOG_PROV", "weft", 1);
  unset_job_settings();
  apply_settings(libfabric_settings({}));
}

void note_settings(Survey& survey, const std::vector<std::string>& known) {
  std::vector<runtime::GivenSetting> lines;
  try {
    lines = runtime::read_site_file();
  } catch (const os::Error&) {
    lines.clear();  // The provider is about to refuse the file, and say why.
  }
  for (const std::string& name : known) {
    if (const auto given = runtime::find_setting(name, lines)) {
      survey.settings[name] = name == "FI_WEFT_KEY" ? "(hidden)" : given->value;
      survey.setting_sources[name] = given->place.empty() ? "environment" : given->place;
      if (name == "FI_WEFT_KEY" && !given->place.empty()) {
        survey.findings.push_back(
            {Severity::warning, "key-in-settings-file",
             fmt::format("{} holds the key, and every user of weft can read that file.", given->place),
             "Name a key file of each user's there, with FI_WEFT_KEY_FILE."});
      }
    }
  }
}

void check_settings(Survey& survey, const std::vector<std::string>& known) {
  note_settings(survey, known);
  std::vector<std::string> unknown;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view value = *entry;
    const std::string name(os::take_until(value, '='));
    if (name.starts_with("FI_WEFT_") && std::find(known.begin(), known.end(), name) == known.end()) {
      unknown.push_back(name);  // Not its value, which may be a key under a misspelt name.
    }
  }
  if (!unknown.empty()) {
    survey.findings.push_back({Severity::warning, "unknown-setting",
                               fmt::format("weft has no setting {}, and ignores it.", list_briefly(unknown)),
                               fmt::format("Use one of {}.", list_briefly(known, known.size()))});
  }
}

Finding explain_absence(const Library& libfabric) {
  // libfabric 1.17 does not log why a provider failed to load.
  const auto library = provider_library();
  const bool loads = dlopen(library.c_str(), RTLD_NOW) != nullptr;
  return {Severity::fault, "provider-unloadable",
          fmt::format("weft does not load in libfabric {} ({}): {}.", libfabric.version, libfabric.path,
                      loads ? "libfabric passed over " + library.string() : dlerror()),
          loads ? "Use a libfabric that was built to load providers (no --with-dlopen=no, no --enable-direct)."
                : "Install what is missing, or build weft on this system against the oldest libfabric in use."};
}

Finding explain_failure(const FabricError& error, const std::string& cause) {
  if (cause.starts_with("FI_WEFT_")) {
    const auto name = cause.substr(0, cause.find_first_of("= "));
    return {Severity::fault, "bad-setting", fmt::format("weft refuses to start: {}.", cause),
            fmt::format("Correct {}, or unset it.", name)};
  }
  if (cause.find("/weft.conf ") != std::string::npos) {
    return {Severity::fault, "bad-setting", fmt::format("weft refuses to start: {}.", cause),
            "Correct that line, or make the key file that it names."};
  }
  return {Severity::fault, "endpoint-failed",
          fmt::format("weft loads, but opens no endpoint: {}.", cause.empty() ? error.what() : cause),
          "Raise the limit or correct the setting that is named here; fi_weft(7) describes the settings."};
}

bool prepare(Survey& survey, const std::string& libfabric) {
  try {
    survey.libfabric = load_libfabric(libfabric);
  } catch (const std::runtime_error& error) {
    survey.findings.push_back({Severity::fault, "libfabric-missing",
                               fmt::format("libfabric does not load: {}.", error.what()),
                               "Install libfabric 1.17 or later, load its module, or add it to LD_LIBRARY_PATH."});
    return false;
  }
  if (cli::libfabric().version() < Libfabric::api_version) {
    survey.findings.push_back(
        {Severity::fault, "libfabric-old",
         fmt::format("{} is libfabric {}, and weft needs 1.17.", survey.libfabric.path, survey.libfabric.version),
         "Put a newer libfabric first in LD_LIBRARY_PATH; programs need no rebuilding for it."});
    return false;
  }
  try {
    select_weft();
  } catch (const std::runtime_error& error) {
    survey.findings.push_back({Severity::fault, "provider-missing", fmt::format("{}.", error.what()),
                               "Install weft whole, at the same path on every node."});
    return false;
  }
  return true;
}

}  // namespace

std::string last_logged(int log, std::string_view mark) {
  struct stat status {};
  fstat(log, &status);
  std::string tail(static_cast<size_t>(std::min(status.st_size, log_tail_bytes)), '\0');
  if (pread(log, tail.data(), tail.size(), status.st_size - std::ssize(tail)) < 0) {
    return {};
  }
  std::string_view last;
  for (std::string_view rest = tail; !rest.empty();) {
    const auto line = os::take_until(rest, '\n');
    if (const size_t at = line.find(mark); at != std::string_view::npos && !line.empty()) {
      last = line.substr(at + mark.size());
    }
  }
  return std::string(last);
}

// A line is like "libfabric:PID:TIME::weft:core:FUNCTION():LINE<warn> TEXT".
std::string last_complaint(int log) {
  const auto line = last_logged(log, ":weft:");
  const size_t end_of_level = line.find("> ");
  return end_of_level == std::string::npos ? line : line.substr(end_of_level + 2);
}

std::optional<Answerer> load_weft(Survey& survey, const std::string& libfabric, int log, Seconds timeout) {
  if (!prepare(survey, libfabric)) {
    return std::nullopt;
  }
  try {
    // The provider defines its settings as it loads, whatever their values.
    const auto known = known_settings();
    if (known.empty()) {
      survey.findings.push_back(explain_absence(survey.libfabric));
      return std::nullopt;
    }
    check_settings(survey, known);
    Answerer answerer(timeout);
    survey.provider = answerer.endpoint().provider();
    return answerer;
  } catch (const FabricError& error) {
    survey.findings.push_back(explain_failure(error, last_complaint(log)));
    return std::nullopt;
  }
}

}  // namespace weft::cli::doctor
