#include "cli/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <stdexcept>

#include "cli/installation.hpp"
#include "cli/message.hpp"
#include "pmi/text.hpp"

namespace weft::cli {
namespace {

using pmi::from_environment;
using pmi::lists;

bool user_told_mpich(const std::string& setting) {
  const auto variables = mpich_variables(setting);
  return std::any_of(variables.begin(), variables.end(),
                     [](const auto& name) { return !from_environment(name).empty(); });
}

std::vector<Setting> without_users_own(std::vector<Setting> settings) {
  std::erase_if(settings, [](const Setting& setting) { return !from_environment(setting.name).empty(); });
  return settings;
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

void add_open_mpi(std::vector<Setting>& settings, const std::string& provider, bool is_python) {
  settings.push_back({"OMPI_MCA_opal_common_ofi_provider_include", provider});
  // The rest hang together: under another pml or mtl they would leave it no way to the other ranks.
  if (admits(from_environment("OMPI_MCA_pml"), "cm") && admits(from_environment("OMPI_MCA_mtl"), "ofi")) {
    settings.insert(settings.end(), {{"OMPI_MCA_pml", "cm"},
                                     {"OMPI_MCA_mtl", "ofi"},
                                     {"OMPI_MCA_btl", "self,ofi"},
                                     {"OMPI_MCA_osc", "^ucx"},
                                     {"OMPI_MCA_osc_rdma_btls", "ofi"}});
    // Only Open MPI 4 has this one. It puts windows on messages, since its dynamic ones fail on libfabric's RMA.
    // But it has no such windows under MPI_THREAD_MULTIPLE, which mpi4py asks for.
    settings.push_back({"OMPI_MCA_osc_rdma_mtls", is_python ? "none" : "ofi"});
  }
}

}  // namespace

void apply_settings(const std::vector<Setting>& settings) {
  for (const auto& setting : settings) {
    setenv(setting.name.c_str(), setting.value.c_str(), 1);
  }
}

std::vector<std::string> provider_path_entries(std::string_view path) {
  std::vector<std::string> entries;
  for (auto rest = path.substr(path.starts_with('@') ? 1 : 0); !rest.empty();) {
    entries.emplace_back(pmi::take_until(rest, ':'));
  }
  return entries;
}

std::vector<std::string> mpich_variables(const std::string& setting) {
  return {"MPIR_CVAR_" + setting, "MPIR_PARAM_" + setting, "MPICH_" + setting};
}

bool admits(std::string_view filter, std::string_view name) {
  std::string list(filter);
  std::transform(list.begin(), list.end(), list.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return list.empty() || (list.starts_with('^') ? !lists(list.substr(1), ',', name) : lists(list, ',', name));
}

bool user_admits(std::string_view provider) { return admits(from_environment("FI_PROVIDER"), provider); }

std::filesystem::path Selection::library() const { return alias.empty() ? provider_library() : alias_library(alias); }

void warn_if_ruled_out(const Selection& selection) {
  if (!user_admits(selection.provider())) {
    say(fmt::format("your FI_PROVIDER={} rules out {}, which will carry nothing; unset it to use weft",
                    from_environment("FI_PROVIDER"), selection.provider()));
  }
}

std::vector<Setting> libfabric_settings(const Selection& selection) {
  auto settings = without_users_own({{"FI_PROVIDER", selection.provider()}});
  const auto folder = provider_folder(selection);
  const auto path = from_environment("FI_PROVIDER_PATH");
  const auto entries = provider_path_entries(path);
  if (std::find(entries.begin(), entries.end(), folder) == entries.end()) {
    settings.push_back({"FI_PROVIDER_PATH", path.empty() ? folder : path + ":" + folder});
  }
  if (selection.explain) {
    settings.push_back({"FI_WEFT_EXPLAIN", "1"});
  }
  return settings;
}

std::vector<Setting> runtime_settings(const Selection& selection, bool is_python) {
  if (!user_admits(selection.provider())) {
    return {};
  }
  std::vector<Setting> settings;
  if (!user_told_mpich("CH4_NETMOD")) {
    settings.push_back({"MPIR_CVAR_CH4_NETMOD", "ofi"});
  }
  if (selection.all_traffic && !user_told_mpich("NOLOCAL") && !user_told_mpich("NO_LOCAL")) {
    settings.push_back({"MPIR_CVAR_NOLOCAL", "1"});
  }
  add_open_mpi(settings, selection.provider(), is_python);
  settings.push_back({"SHMEM_OFI_PROVIDER", selection.provider()});
  return without_users_own(std::move(settings));
}

}  // namespace weft::cli
