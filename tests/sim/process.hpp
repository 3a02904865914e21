#pragma once

#include <boost/circular_buffer.hpp>

#include "core/context.hpp"
#include "sim/world.hpp"

namespace weft::sim {

/// A process with one endpoint, put together as src/ofi does it. Its service has no thread, and is turned by hand.
class Process {
 public:
  Process(Host& host, uint16_t port, link::Address::Kind kind, const core::Config& config);
  Process(const Process&) = delete;

  /// Turns the service, but only if its thread would have woken, so that a lost wake-up shows. True if it did.
  bool serve();
  /// Lets peers read and write `memory`.
  void expose(link::Room memory, uint64_t key);
  /// As fi_trywait does, before the application sleeps.
  void announce_sleep() { alarm_->arm_descriptor(); }
  /// Ends every session as SIGKILL does: the sockets close, and nobody says goodbye.
  void kill();

  const link::Address& address() const { return port_->credentials().address; }
  link::Identity identity() const { return port_->credentials().identity; }
  Host& host() const { return host_; }
  core::Context& context() { return context_; }
  core::Worker& worker() { return *context_.worker(); }
  core::AddressTable& addresses() { return *addresses_; }
  /// Polls as fi_cq_read does, with room for `count` entries that next_completion() then gives first.
  bool progress(size_t count);
  /// The next entry of the completion queue, be it an error or not.
  std::optional<core::Completion> next_completion();

 private:
  Host& host_;
  FakePoller* poller_ = nullptr;
  bool woken_ = true;
  Time next_turn_ = os::never;
  std::shared_ptr<link::Service> service_;
  std::shared_ptr<link::Port> port_;
  std::shared_ptr<core::AddressTable> addresses_ = std::make_shared<core::AddressTable>(0);
  std::shared_ptr<os::Alarm> alarm_ = std::make_shared<os::Alarm>(false);
  std::shared_ptr<core::CompletionQueue> queue_;
  boost::circular_buffer<core::Completion> direct_entries_{8};
  core::Domain domain_;
  core::Context context_;
};

}  // namespace weft::sim
