#include "cli/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "cli/components.hpp"
#include "cli/installation.hpp"
#include "cli/open_mpi.hpp"
#include "ompi/hook/orders.hpp"
#include "os/environment.hpp"
#include "os/parse.hpp"

namespace weft::cli {
namespace {

using os::from_environment;

// An MPI cannot recover from a peer that is given up, so a job is best served by waiting as long as TCP would.
Setting wait_like_kernel() { return {"FI_WEFT_TIMEOUT", "kernel"}; }
Setting warn_of_silence() { return {"FI_WEFT_WARN", "yes"}; }
Setting no_dead_peer_errors() { return {"FI_WEFT_DEAD_PEER_ERRORS", "no"}; }
Setting no_null_context() { return {"FI_WEFT_NULL_CONTEXT", "no"}; }
Setting mpich_workaround() { return {"FI_WEFT_MPICH_WORKAROUND", "yes"}; }

bool user_told_mpich(const std::string& setting) {
  const auto variables = mpich_variables(setting);
  return std::any_of(variables.begin(), variables.end(),
                     [](const auto& name) { return !from_environment(name).empty(); });
}

std::string provider_folder(const Selection& selection) {
  const auto library = selection.library();
  if (!exists(library)) {
    throw std::runtime_error(
        fmt::format("{} is missing; install weft whole, or give --keep-provider to run without it", library.string()));
  }
  auto folder = library.parent_path().string();
  if (folder.find(':') != std::string::npos) {
    throw std::runtime_error(fmt::format("libfabric cannot search {}, whose name has a colon; move weft", folder));
  }
  return folder;
}

bool may_hide_an_mpi(const Program& program) {
  using enum Program::Runtime;
  return (program.runtime == unknown || program.runtime == pmi_client) && program.libfabric.empty();
}

// A program that calls libfabric itself is owed every error entry, and MPICH and Sandia OpenSHMEM can take them.
bool may_be_open_mpi(const Program& program) { return program.is_open_mpi() || may_hide_an_mpi(program); }

// Open MPI refuses to have both kinds of list.
std::vector<Setting> narrow_open_mpi_lists(const std::string& provider) {
  std::vector<Setting> settings;
  const std::string kept = open_mpi_provider_variables("include").front();
  for (const char* kind : {"include", "exclude"}) {
    for (const auto& variable : open_mpi_provider_variables(kind)) {
      if (const auto value = variable == kept ? provider : ""; from_environment(variable) != value) {
        settings.push_back({variable, value});
      }
    }
  }
  return settings;
}

std::vector<Setting> open_mpi_settings(const Program& program, const Hazards& hazards) {
  auto settings = OpenMpiPath(hazards).settings();
  // No Open MPI does well by an error entry without a context: it crashes, drops it, or ends without the reason. One
  // that tolerates faults hears of a dead rank from its launcher, and most error entries would end it.
  const Setting errors = ompi::hook::tolerates_faults() ? no_dead_peer_errors() : no_null_context();
  if (may_be_open_mpi(program) && !is_users_own(errors.name)) {
    settings.push_back(errors);
  }
  return settings;
}

}  // namespace

std::vector<std::string> provider_path_entries(std::string_view path) {
  std::vector<std::string> entries;
  for (auto rest = path.substr(path.starts_with('@') ? 1 : 0); !rest.empty();) {
    entries.emplace_back(os::take_until(rest, ':'));
  }
  return entries;
}

std::filesystem::path Selection::library() const { return alias.empty() ? provider_library() : alias_library(alias); }

std::vector<Setting> libfabric_settings(const Selection& selection) {
  // A list that merely admits weft would leave libfabric to rank another provider first.
  std::vector<Setting> settings;
  if (user_admits(selection.provider()) && from_environment("FI_PROVIDER") != selection.provider()) {
    settings.push_back({"FI_PROVIDER", selection.provider()});
  }
  const auto folder = provider_folder(selection);
  const auto path = from_environment("FI_PROVIDER_PATH");
  auto entries = provider_path_entries(path);
  // Intel MPI's libfabric finds weft only in the first folder.
  if (entries.empty() || entries.front() != folder) {
    std::erase(entries, folder);
    entries.insert(entries.begin(), folder);
    settings.push_back(
        {"FI_PROVIDER_PATH", fmt::format("{}{}", path.starts_with('@') ? "@" : "", fmt::join(entries, ":"))});
  }
  if (selection.explain) {
    settings.push_back({"FI_WEFT_EXPLAIN", "1"});
  }
  return settings;
}

std::vector<Setting> runtime_settings(const Selection& selection, const Program& program, const Hazards& hazards) {
  // An MPI that is told to use a libfabric which it lacks would refuse to start.
  if (!find_provider_choice(program, selection.provider()).empty() || program.has_libfabric == false) {
    return as_revocable({});
  }
  auto settings =
      without_users_own({wait_like_kernel(), warn_of_silence(), {"SHMEM_OFI_PROVIDER", selection.provider()}});
  const auto lists = narrow_open_mpi_lists(selection.provider());
  settings.insert(settings.end(), lists.begin(), lists.end());
  if (!user_told_mpich("CH4_NETMOD")) {
    settings.push_back({"MPIR_CVAR_CH4_NETMOD", "ofi"});
  }
  if ((program.runtime == Program::Runtime::mpich || may_hide_an_mpi(program)) &&
      !is_users_own(mpich_workaround().name)) {
    settings.push_back(mpich_workaround());
  }
  // On libfabric's RMA, Intel MPI gives a dynamic window the size -1.
  const bool may_be_intel =
      program.is_intel_mpi || (may_hide_an_mpi(program) && !from_environment("I_MPI_ROOT").empty());
  if (may_be_intel && !user_told_mpich("CH4_OFI_ENABLE_RMA")) {
    settings.push_back({"MPIR_CVAR_CH4_OFI_ENABLE_RMA", "0"});
  }
  if (selection.all_traffic && !user_told_mpich("NOLOCAL") && !user_told_mpich("NO_LOCAL")) {
    settings.push_back({"MPIR_CVAR_NOLOCAL", "1"});
  }
  if (const OpenMpiPath path(hazards); path.offers_components() || (path.needs_hook() && may_be_open_mpi(program))) {
    const auto hook_path = hook_path_settings();
    settings.insert(settings.end(), hook_path.begin(), hook_path.end());
  }
  const auto open_mpi = as_revocable(open_mpi_settings(program, hazards));
  settings.insert(settings.end(), open_mpi.begin(), open_mpi.end());
  return settings;
}

void unset_job_settings() {
  for (const auto& setting :
       {wait_like_kernel(), warn_of_silence(), no_null_context(), no_dead_peer_errors(), mpich_workaround()}) {
    if (from_environment(setting.name) == setting.value) {
      apply_settings({{setting.name, ""}});
    }
  }
}

}  // namespace weft::cli
