#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ofi/address_vector.hpp"
#include "ofi/completion_queue.hpp"
#include "ofi/counter.hpp"
#include "ofi/offer.hpp"
#include "ofi/sites.hpp"

namespace weft::ofi {

/// Every fid_ep: a plain or scalable endpoint, a context of a scalable one, a shared receive context, or an alias.
/// Each is a view of a worker, with its own default flags.
class Endpoint : public Object<Endpoint, fid_ep> {
 public:
  /// FI_CLASS_EP or FI_CLASS_SEP.
  Endpoint(Domain& domain, size_t fclass, const fi_info& info, void* context);
  /// A shared receive context.
  Endpoint(Domain& domain, const fi_rx_attr* attributes, void* context);
  /// A view of `parent`'s worker of that index: an alias, or with a class of its own a context.
  Endpoint(Endpoint& parent, size_t fclass, size_t index, void* context);

  int bind(struct fid* other, uint64_t flags);
  int control(int command, void* argument);
  int open_operations(const char* name, void** table);
  int close();

  void enable();
  void cancel(void* context);
  int open_context(size_t fclass, int index, uint64_t flags, fid_ep** result, void* context);
  /// For an endpoint that has not been enabled.
  void listen_at(const link::Address& wish);

  /// Whether an operation with these flags gets an entry when it succeeds.
  bool reports(bool sending, uint64_t flags) const {
    return !base_->selective_[sending ? 1 : 0] || (flags & FI_COMPLETION) != 0;
  }
  bool counts_sends() const { return base_->counts_sends_; }
  /// The endpoint that an alias stands for; else this one.
  Endpoint& base() const { return *base_; }
  Site& site() const { return *site_; }

  const Use<Domain> domain;
  core::Worker* worker = nullptr;
  uint64_t transmit_flags = 0;
  uint64_t receive_flags = 0;
  uint32_t gni_hashes_tags = 0;  ///< Only kept: the matcher decides for itself.

  /// What a connected endpoint has besides.
  struct Connection {
    Use<EventQueue> events;
    std::optional<link::Identity> requester;  ///< The peer that has asked for this connection.
    std::optional<link::Address> peer;
    std::atomic<bool> begun = false;
    std::atomic<bool> shut_down = false;
  } connection;

 private:
  struct Binding {
    Use<CompletionQueue> queue;
    Use<Counter> counter;
    bool joined = false;

    core::Crew& crew() const { return queue ? queue->crew : counter->crew; }
  };

  void set_tables();
  void open_port(const fi_info& info, const core::Worker::Config& config);
  void bind_addresses(AddressVector& addresses);
  void bind_shared_receive(Endpoint& receives);
  void bind_queue(CompletionQueue& queue, uint64_t flags);
  void bind_counter(Counter& counter, uint64_t flags);
  void join_crews();
  void require_disabled(const char* action) const;
  uint64_t& default_flags(uint64_t direction);

  Endpoint* base_ = this;
  std::array<bool, 2> selective_{};
  bool counts_sends_ = false;
  bool enabled_ = false;
  Use<Endpoint> parent_;
  Use<Endpoint> shared_receive_;
  Use<AddressVector> addresses_;
  std::vector<Binding> bindings_;
  std::array<bool, 2> has_queue_{};
  std::array<size_t, 2> context_counts_{1, 1};  ///< Receive and transmit.
  std::array<std::array<bool, contexts_max>, 2> contexts_open_{};
  size_t index_ = 0;
  link::kernel::Binding binding_;
  std::shared_ptr<Site> site_;
};

/// Endpoints have no transmit resource to save by sharing, so this only carries default flags.
class SharedTransmit : public Object<SharedTransmit, fid_stx> {
 public:
  SharedTransmit(Domain& domain, const fi_tx_attr* attributes, void* context);

  const Use<Domain> domain;
  const uint64_t flags;
};

extern fi_ops_ep endpoint_operations;
extern fi_ops_cm connection_operations;
/// The second half of fi_getopt.
int write_option(size_t option, void* value, size_t* size);
/// Has a connected endpoint's worker tell its event queue of changes.
void report_changes(Endpoint& endpoint);

}  // namespace weft::ofi
