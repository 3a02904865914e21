#pragma once

#include <map>
#include <mutex>

#include "ompi/open_mpi.hpp"
#include "os/idler.hpp"
#include "runtime/endpoint_group.hpp"

namespace weft::ompi {

/// The context of an operation. Only a thread that is inside an MPI call ends one.
class Pending {
 public:
  virtual void on_done(const core::Completion& completion) = 0;
  /// Does the same for a success, if it can without calling the transport or the application. A lock is held.
  virtual bool try_end(const core::Completion& /*completion*/) { return false; }

 protected:
  ~Pending() = default;
};

/// The MPI error class for the failure of an operation.
int error_class(link::Failure failure);

/// The process's one endpoint, which the pml opens and the osc uses too.
class Transport {
 public:
  /// Reads the settings, listens, and publishes the address.
  Transport();
  ~Transport();

  /// Null unless the pml is selected.
  static inline Transport* current = nullptr;

  core::Context& context() const { return *context_; }
  core::Domain& domain() { return domain_; }

  /// Asks the launcher for a process's address, the first time. Throws if it has none.
  fi_addr_t address_of(const ompi_proc_t& process);
  void forget(const ompi_proc_t& process);

  /// Polls once, and ends the operations that are done. Returns how many were.
  int progress();
  /// The same, without the poll.
  int end_done() { return queue_->size() != 0 ? drain() : 0; }
  template <typename Condition>
  void wait_until(Condition is_done) {
    // Open MPI's other work, such as a nonblocking collective, may be what the peer is waiting for.
    // Where there are more ranks than cores, it is also Open MPI that yields.
    const unsigned others_mask = opal_progress_yield_when_idle ? 0 : 63;
    for (unsigned polls = 1; !is_done(); ++polls) {
      if ((polls & others_mask) == 0) {
        opal_progress();
      } else {
        progress();
      }
    }
  }
  /// Waits while the peer has no room for it.
  void transmit(const core::Request& request) {
    ssize_t result = 0;
    wait_until([&] { return (result = context_->transmit(request)) != -FI_EAGAIN; });
    check_accepted(result);
  }
  static void check_accepted(ssize_t result) { check(result == 0 ? OMPI_SUCCESS : OMPI_ERROR); }

  /// Between these two, which nest, peers are served while this process computes.
  void begin_serving();
  void end_serving();

 private:
  int drain();
  static void on_loss(link::Failure failure);

  core::Domain domain_;
  os::Idler idler_;
  std::shared_ptr<core::CompletionQueue> queue_;
  std::shared_ptr<core::AddressTable> addresses_ = std::make_shared<core::AddressTable>(0);
  std::shared_ptr<runtime::EndpointGroup> group_;
  core::Context* context_ = nullptr;
  std::mutex mutex_;
  std::map<std::pair<opal_jobid_t, opal_vpid_t>, fi_addr_t> known_;
};

}  // namespace weft::ompi
