#include "cli/open_mpi.hpp"

#include <fmt/format.h>

#include "cli/components.hpp"
#include "ompi/hook/orders.hpp"
#include "os/parse.hpp"

namespace weft::cli {
namespace {

constexpr const char* pml_variable = "OMPI_MCA_pml";
constexpr const char* mtl_variable = "OMPI_MCA_mtl";
constexpr const char* btl_variable = "OMPI_MCA_btl";
constexpr const char* osc_variable = "OMPI_MCA_osc";
constexpr const char* mode_variable = "OMPI_MCA_btl_ofi_mode";

// btl=self is what a user of pml cm gives to skip the second that btl ofi sleeps at its end. It reaches no other rank,
// so it cannot be a wish for another network.
bool is_btl_self_alone() { return users_value(btl_variable) == "self"; }

bool is_btl_allowed() { return admits(users_value(btl_variable), "ofi") || is_btl_self_alone(); }

// A list of other hooks gets weft's added.
bool admits_hook() {
  const auto hooks = users_value("OMPI_MCA_hook");
  return !hooks.starts_with('^') || admits(hooks, "weft");
}

std::string osc_without_ucx() {
  const auto users = users_value(osc_variable);
  if (users.empty() || users.starts_with('^')) {
    return users.empty() ? "^ucx" : admits(users, "ucx") ? users + ",ucx" : users;
  }
  std::vector<std::string_view> kept;
  for (std::string_view rest = users; !rest.empty();) {
    kept.push_back(os::take_until(rest, ','));
  }
  std::erase(kept, "ucx");
  return fmt::to_string(fmt::join(kept, ","));
}

/// The user's variable that keeps pml ob1 from sending through btl ofi, or empty.
std::string find_btl_detour() {
  if (!is_btl_allowed()) {
    return btl_variable;
  }
  // Mode 0 is one-sided only.
  return users_value(mode_variable) == "0" ? mode_variable : "";
}

}  // namespace

OpenMpiPath::OpenMpiPath(const Hazards& hazards) : hazards_(hazards) {
  const auto pml = users_value(pml_variable) == "weft" ? "" : users_value(pml_variable);
  const auto mtl = users_value(mtl_variable);
  const bool allows_cm = admits(pml, "cm") && admits(mtl, "ofi");
  const bool names_other_mtl = admits(pml, "cm") && !admits(mtl, "ofi") && !mtl.starts_with('^');
  // weft's components need no btl. But where they may not fit, a btl that rules libfabric out must get its warning.
  offers_components_ = !hazards.has(Hazards::no_components) && admits(pml, "weft") && !names_other_mtl &&
                       admits_hook() && (!hazards.has(Hazards::unknown_mpi) || find_btl_detour().empty());

  // Only ob1 tolerates faults.
  if (allows_cm &&
      (!admits(pml, "ob1") || !(hazards.has(Hazards::faulty_cm) || ompi::hook::tolerates_faults() || !admits_hook()))) {
    kind_ = Kind::cm;
    offers_cm_ = admits(pml, "ob1");
  } else if (!admits(pml, "ob1") || names_other_mtl) {
    kind_ = Kind::users;
    offers_components_ = false;
    detour_ = admits(pml, "cm") ? mtl_variable : pml_variable;
  } else if (!hazards.has(Hazards::no_btl_ofi) && !has_stale_buffered_send()) {
    detour_ = find_btl_detour();
    kind_ = detour_.empty() ? Kind::ob1 : Kind::native;
    offers_cm_ = kind_ == Kind::ob1 && allows_cm && hazards.has(Hazards::faulty_cm) && admits_hook();
    detour_ = offers_components_ ? "" : detour_;
  }
}

std::string OpenMpiPath::window_detour() const {
  const auto osc = users_value(osc_variable);
  if (kind_ != Kind::users && !admits(osc, "rdma") && !admits(osc, "pt2pt") && !admits(osc, "weft")) {
    return osc_variable;
  }
  return kind_ == Kind::cm && !offers_components_ && !is_btl_allowed() ? btl_variable : "";
}

// The eager limit of btl ofi is that of Open MPI's shared memory, 4 KiB, so on one node weft makes nothing worse.
// Open MPI's TCP has 64 KiB.
bool OpenMpiPath::has_stale_buffered_send() const {
  return hazards_.has(Hazards::stale_buffered_send) && hazards_.has(Hazards::several_nodes);
}

// Open MPI 4 has two kinds of window. osc pt2pt is right, but refuses MPI_THREAD_MULTIPLE. osc rdma allows it, and is
// what a job on one node gets without weft, but its dynamic windows deadlock between nodes.
bool OpenMpiPath::prefers_rdma_windows() const {
  const bool suits_threads = hazards_.has(Hazards::asks_for_threads) && !hazards_.has(Hazards::several_nodes) &&
                             !hazards_.has(Hazards::faulty_rdma_atomics);
  // Under pml cm this variable is Open MPI's own switch between the two, and weft gives it that meaning under ob1 too.
  const auto mtls = users_value("OMPI_MCA_osc_rdma_mtls");
  return mtls.empty() ? suits_threads || hazards_.has(Hazards::python) : !admits(mtls, "ofi");
}

std::vector<Setting> OpenMpiPath::settings() const {
  std::vector<Setting> settings;
  // pml cm is right only with the hook's repairs, so it is the hook that selects it.
  const Kind kind = kind_ != Kind::cm || !offers_cm_ ? kind_ : find_btl_detour().empty() ? Kind::ob1 : Kind::native;
  switch (kind) {
    case Kind::cm:
      settings = {{pml_variable, "cm"}, {mtl_variable, "ofi"}};
      break;
    case Kind::ob1:
      settings = {{pml_variable, "ob1"}, {mtl_variable, "^ofi"}, {mode_variable, "2"}};
      // osc pt2pt answers a compare-and-swap by a blocking send, with its lock held. On btl ofi that send polls, and a
      // second receive would bring in another atomic, which would wait for the same lock for ever.
      settings.push_back({"OMPI_MCA_osc_pt2pt_receive_count", "1"});
      break;
    case Kind::native:
      // Left alone, Open MPI would find weft in libfabric and take cm.
      settings = {{mtl_variable, "^ofi"}};
      break;
    case Kind::users:
      return {};
  }
  if (!hazards_.has(Hazards::no_btl_ofi)) {
    if (kind != Kind::native) {
      settings.push_back({btl_variable, "self,ofi"});
    }
    settings.insert(settings.end(), {{osc_variable, osc_without_ucx()}, {"OMPI_MCA_osc_rdma_btls", "ofi"}});
    // Its cache of registrations ends a job that frees a window's memory first, and weft has no use for it.
    settings.push_back({"OMPI_MCA_mpi_leave_pinned", "0"});
    if (hazards_.has(Hazards::faulty_cm)) {
      // osc pt2pt has 10, and osc sm 100. Open MPI 5 has no osc pt2pt, and still takes osc rdma.
      settings.push_back({"OMPI_MCA_osc_rdma_priority", prefers_rdma_windows() ? "50" : "5"});
    }
    // osc rdma's limit is 64, and Open MPI's other kinds of window allow more.
    settings.push_back({"OMPI_MCA_osc_rdma_max_attach", "16384"});
  }
  // Open MPI would tell weft only of the ranks that it has talked to, and `weft inspect --job` could ask no others.
  if ((kind != Kind::native || offers_components_) && users_value("OMPI_MCA_pmix_base_async_modex").empty()) {
    settings.push_back({"OMPI_MCA_mpi_add_procs_cutoff", "1025"});
  }
  if (offers_components_) {
    settings.push_back(hook_setting());
  }
  if (offers_cm_) {
    settings.push_back({ompi::hook::cm_variable,
                        fmt::format("pml=cm mtl=ofi btl_ofi_mode=0{}", is_btl_self_alone() ? " btl=self" : "")});
  }
  // A list of the user's that admits the path is narrowed to it, since Open MPI might prefer something else on it.
  const auto is_narrowed = [&](const std::string& name) {
    const bool narrows_btl = is_btl_self_alone() ? kind == Kind::ob1 : is_btl_allowed();
    return (name == pml_variable && users_value(name) != "weft") || (name == mtl_variable && kind == Kind::cm) ||
           (name == btl_variable && narrows_btl) || (name == osc_variable && window_detour() != osc_variable);
  };
  std::erase_if(settings, [&](const Setting& setting) {
    const auto users = users_value(setting.name);
    return !users.empty() && (users == setting.value || !is_narrowed(setting.name));
  });
  return settings;
}

std::string OpenMpiPath::obstacle() const {
  if (kind_ != Kind::native || !detour_.empty() || offers_components_) {
    return {};
  }
  if (hazards_.has(Hazards::no_btl_ofi)) {
    return "this Open MPI has no btl ofi, and its pml cm can deliver wrong data or hang";
  }
  return "the program calls MPI_Bsend_init, and between nodes Open MPI before 5.0.11 would resend old data on "
         "libfabric";
}

std::string OpenMpiPath::describe() const {
  const bool is_unknown = hazards_.has(Hazards::unknown_mpi);
  const bool is_release_4 = offers_components_ && !is_unknown && components_build().starts_with("Open MPI 4");
  if (kind_ == Kind::ob1 && ompi::hook::tolerates_faults() && !is_release_4) {
    return "pml ob1 and btl ofi, because only ob1 tolerates faults";
  }
  if (offers_components_ && !is_unknown) {
    return "weft's own pml and osc, which were built for this Open MPI";
  }
  const char* path = "Open MPI's own transports";
  if (kind_ == Kind::cm) {
    path = offers_cm_ ? "pml cm and mtl ofi, or ob1 and btl ofi if a session or MPI_T starts before MPI_Init"
                      : "pml cm and mtl ofi";
  } else if (kind_ == Kind::ob1) {
    path = !offers_cm_  ? "pml ob1 and btl ofi"
           : is_unknown ? "pml cm and mtl ofi from 5.0.11 on, and pml ob1 and btl ofi before"
                        : "pml ob1 and btl ofi, because pml cm has faults before 5.0.11";
  }
  const std::string build = components_build();
  if (offers_components_) {
    return fmt::format("weft's own pml and osc if it runs {}; otherwise {}", build, path);
  }
  return fmt::format("{}; {}", path,
                     build.empty() ? "this weft was built without a pml and osc of its own"
                     : hazards_.has(Hazards::no_components)
                         ? "weft's own pml and osc were built for " + build
                         : "your OMPI_MCA_ variables rule out weft's own pml and osc");
}

std::string OpenMpiPath::describe_risk() {
  return fmt::format("{}={} selects pml cm, which can deliver wrong data or hang in Open MPI before 5.0.11",
                     pml_variable, users_value(pml_variable));
}

}  // namespace weft::cli
