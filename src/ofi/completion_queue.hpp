#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "core/completion/completion_queue.hpp"
#include "ofi/domain.hpp"
#include "ofi/waitable.hpp"

namespace weft::ofi {

class CompletionQueue final : public Object<CompletionQueue, fid_cq>, public Waitable {
 public:
  CompletionQueue(Domain& domain, fi_cq_attr& attributes, void* context);
  ~CompletionQueue() override { leave_set(); }
  using Object::from;

  int control(int command, void* argument) const { return control_wait(command, argument); }

  bool progress() override { return progress_set.progress(); }
  void idle() override { progress_set.idle(); }
  void hand_over() override { progress_set.hand_over(); }
  bool has_news() override { return queue->has(1) || signal_pending_.exchange(false); }

  /// `Entry` is the structure of the queue's format.
  template <typename Entry>
  ssize_t read(void* buffer, size_t count);
  template <typename Entry>
  ssize_t read_from(void* buffer, size_t count, fi_addr_t* sources);
  template <typename Entry>
  ssize_t wait_and_read(void* buffer, size_t count, fi_addr_t* sources, const void* condition, int timeout_ms);
  ssize_t read_error(fi_cq_err_entry& entry);
  void signal();

  const Use<Domain> domain;
  const std::shared_ptr<core::CompletionQueue> queue;
  core::ProgressSet progress_set;

 private:
  template <typename Entry>
  ssize_t pop(void* buffer, size_t count, fi_addr_t* sources);
  template <typename Entry>
  ssize_t finish_read(void* buffer, size_t count, fi_addr_t* sources, bool has_worked);
  ssize_t announce_error();

  bool has_threshold_;
  std::atomic<int> last_printed_ = 0;
  std::atomic<uint64_t> signals_ = 0;
  std::atomic<bool> signal_pending_ = false;
  std::mutex error_mutex_;
  std::vector<std::byte> error_data_;
};

}  // namespace weft::ofi
