#pragma once

#include <array>
#include <atomic>

#include "core/completion/counter.hpp"
#include "ofi/domain.hpp"
#include "ofi/waitable.hpp"

namespace weft::ofi {

class Counter final : public Object<Counter, fid_cntr>, public Waitable {
 public:
  Counter(Domain& domain, const fi_cntr_attr& attributes, void* context);
  ~Counter() override { leave_set(); }
  using Object::from;

  int control(int command, void* argument);
  void check_unused();

  bool progress() override;
  void idle() override { progress_set.idle(); }
  void hand_over() override;
  bool has_news() override;

  uint64_t read(bool errors);
  void change(bool errors, uint64_t amount, bool relative);
  int wait_for(uint64_t threshold, int timeout_ms);
  uint64_t total() const { return counter->successes() + counter->errors(); }

  const Use<Domain> domain;
  const std::shared_ptr<core::Counter> counter;
  core::ProgressSet progress_set;
  /// It counts for a region, which any endpoint of the domain may serve.
  std::atomic<bool> serves_region = false;

 private:
  bool tell(bool errors);

  std::array<std::atomic<uint64_t>, 2> told_{};  ///< Successes and errors that a read or a wait object has told of.
  std::atomic<uint64_t> errors_seen_ = 0;        ///< Errors that a read or fi_cntr_wait has reported.
  uint64_t flags_ = 0;
};

}  // namespace weft::ofi
