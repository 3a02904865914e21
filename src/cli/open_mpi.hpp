#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/hazards.hpp"
#include "cli/variables.hpp"

namespace weft::cli {

/// The components that carry Open MPI's messages, chosen from the job's hazards and the user's own variables.
class OpenMpiPath {
 public:
  explicit OpenMpiPath(const Hazards& hazards);

  /// The variables that select it, less those of the user's that must stay.
  std::vector<Setting> settings() const;

  /// Whether weft's own components take over, if the program's Open MPI turns out to be the one that they are for.
  bool offers_components() const { return offers_components_; }
  /// Whether the hook has anything to do on this path.
  bool needs_hook() const { return offers_components_ || kind_ == Kind::cm || kind_ == Kind::ob1; }
  /// The user's variable that keeps messages off weft, or empty.
  const std::string& detour() const { return detour_; }
  /// The user's variable that keeps only windows off weft, or empty.
  std::string window_detour() const;
  /// Why messages stay off weft although no variable is to blame, or empty.
  std::string obstacle() const;
  /// The most that a rank may open. mtl ofi and btl ofi each open one.
  unsigned endpoints_per_rank() const {
    const bool may_be_cm = kind_ == Kind::cm || (offers_cm_ && hazards_.has(Hazards::unknown_mpi));
    const bool has_components = offers_components_ && !hazards_.has(Hazards::unknown_mpi);
    return may_be_cm && !has_components && window_detour().empty() ? 2 : 1;
  }
  /// Whether the user's OMPI_MCA_pml insists on a pml cm that has, or may have, known faults.
  bool is_risky() const { return kind_ == Kind::cm && hazards_.has(Hazards::faulty_cm); }
  static std::string describe_risk();
  /// The components, and why they were chosen.
  std::string describe() const;

 private:
  enum class Kind : uint8_t {
    cm,      ///< pml cm and mtl ofi: weft matches the tags. This is the faster.
    ob1,     ///< pml ob1 and btl ofi: Open MPI matches them.
    native,  ///< pml ob1 or any other but cm with mtl ofi, over Open MPI's own transports.
    users,   ///< Another pml or mtl, which the user has named.
  };

  bool has_stale_buffered_send() const;
  bool prefers_rdma_windows() const;

  Hazards hazards_;
  Kind kind_ = Kind::native;
  bool offers_components_ = false;
  bool offers_cm_ = false;  ///< pml cm takes over, if that Open MPI turns out to be a release in which it is right.
  std::string detour_;
};

}  // namespace weft::cli
