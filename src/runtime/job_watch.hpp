#pragma once

#include <memory>
#include <vector>

#include "link/progress/service.hpp"
#include "os/text.hpp"

namespace weft::runtime {

class EndpointGroup;
using Groups = std::vector<std::shared_ptr<EndpointGroup>>;

/// Names a Unix socket of `weft exec --report`, to which a process sends its counts.
inline constexpr const char* report_listener_variable = "WEFT_REPORT_LISTENER";

/// Keeps track of what a rank does, for `weft inspect --job` and `weft exec --report`. It belongs to the service's
/// mutex.
class JobWatch final : public link::Task {
 public:
  JobWatch(link::Service& service, const Groups& groups);

  /// The rank, for how long it has not polled, and what its endpoints with these keys wait for. It holds no secret.
  os::Text describe(const std::array<uint8_t, 32>& auth) const;

  static bool is_reporting();
  /// Sends the counts of these endpoints to `weft exec --report`, if that has started this process. It never throws.
  static void report(const std::vector<const EndpointGroup*>& groups);

 private:
  void run(os::Time now) override;
  uint64_t count_polls() const;

  const Groups& groups_;
  os::Time began_;
  uint64_t polls_ = 0;
  os::Time last_poll_;  ///< The first look that found polls_ as it is.
  os::Time next_report_{};
};

}  // namespace weft::runtime
