#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/domain.hpp"
#include "core/flow/flow_control.hpp"
#include "core/linger.hpp"

namespace weft::core {

/// What libfabric calls a transmit context and a receive context, as one: the application's operations come in here,
/// and go to the peer or the queue that they concern. An endpoint has one, and a scalable endpoint several.
///
/// Every call takes the worker's lock, unless it says otherwise.
class Context : private link::SessionTable::Owner, protected Peer::Owner {
 public:
  Context(Domain& domain, const Config& config);
  virtual ~Context();

  // Setting up, in this order. Only start() takes a lock.
  /// Uses the receives, and so the lock, of a context that stands for a shared receive context.
  void share_receives(Context& holder);
  /// The worker must have lock(), unless this context's receives are its own.
  void attach(std::shared_ptr<Worker> worker);
  void start(const std::shared_ptr<link::Port>& port, uint8_t index);
  bool is_started() const { return sessions_ != nullptr; }

  /// These return 0 or a negative error. -FI_EAGAIN comes after a round of progress.
  ssize_t transmit(const Request& request);
  ssize_t receive(const ReceiveRequest& request);
  /// Sends a message only if all of it can leave now, so that its buffer is free on return.
  bool try_send(const Request& request);
  /// The fast paths: an inject of a few bytes inside a node, and a plain receive that has to wait for its message. They
  /// are inline and make no call before they are done, which keeps their arguments in registers. Whatever is unusual,
  /// they leave to transmit() and receive(): they then return false, having done nothing.
  bool try_inject(const Inject& inject);
  bool try_receive(const ReceiveRequest& request);
  void cancel(const void* context);
  /// Drops the unexpected messages that a tagged receive from any source would match.
  void discard(uint64_t tag, uint64_t ignore);
  /// These end an operation that never started.
  void fail(const Request& request, link::Failure failure);
  void fail(const ReceiveRequest& request, link::Failure failure);
  /// Keeps a counter alive that some CompletionRequest points to.
  void retain(const std::shared_ptr<Counter>& counter);

  /// A multi-receive buffer is given back when it has less than this left.
  size_t min_multi_receive_bytes() const;
  void set_min_multi_receive_bytes(size_t bytes);

  /// Closes the transmit or the receive side alone. That side reports no more completions and no longer touches the
  /// application's buffers. The sessions stay open.
  void detach(bool sending);
  // Closing has four steps. linger() is called for as long as it returns true.
  void begin_closing(link::Farewell farewell = link::Farewell::closed);
  bool linger();
  /// Returns why completed sends were lost, if any were and the application has not heard so.
  link::Failure conclude();
  void stop();

  // The parts. The caller holds lock().
  const std::shared_ptr<os::BiasedLock>& lock() const { return lock_; }
  const Config& config() const { return config_; }
  Completions& completions() { return completions_; }
  MatchQueues& queues() const { return receives_->queues; }
  Routes& routes() { return routes_; }
  const link::RailTable& rails() const { return rails_; }
  Worker* worker() const { return worker_.get(); }
  /// sessions() and flow_control() are valid only after start().
  link::SessionTable& sessions() const { return *sessions_; }
  FlowControl& flow_control() { return *flow_control_; }

  /// If set, hears of each link's traffic when the link ends.
  std::function<void(const Peer&, link::Path)> on_link_ended;

 protected:
  /// The peer for an address that Routes does not know yet. Returns null and sets `error` if there is none.
  virtual Peer* find_peer(fi_addr_t address, int& error);
  void on_connected(Peer& peer, Bytes data) override;
  void on_ended(Peer& peer, const link::Ending& ending) override;
  /// Starts the wait that linger() checks, and has the service poll the worker meanwhile. The caller holds the lock.
  void begin_lingering();

 private:
  static constexpr int sends_between_looks = 4096;

  class FlowTimer;
  struct Receives {
    MatchQueues queues;
    std::vector<Context*> contexts;  ///< The running ones that receive into it.
  };

  std::unique_ptr<link::Session> make_session(link::Session::Supervisor& supervisor, link::PeerKey key) override;
  void on_renamed(Identity before, Identity after) override;
  std::unordered_set<Identity> awaited_sources() override;

  bool is_inherited() const { return generation_ != os::Descriptor::generation(); }
  bool is_directed(const ReceiveRequest& request) const {
    return request.source != FI_ADDR_UNSPEC && config_.directed_receives &&
           (request.tagged || !config_.directs_only_tagged);
  }
  ssize_t transmit_to_new_peer(const Request& request);
  ssize_t transmit_to(Peer& peer, const Request& request);
  ssize_t transmit_later(Peer& peer, const Request& request);
  void count_direct_send() {
    if (--sends_until_look_ <= 0) [[unlikely]] {
      look_for_pause();
    }
  }
  void look_for_pause();
  Identity resolve(Identity name) const;

  std::shared_ptr<os::BiasedLock> lock_ = std::make_shared<os::BiasedLock>();
  uint32_t generation_ = os::Descriptor::generation();
  bool is_running_ = false;  ///< It has started, and has not begun to close.
  int64_t sends_until_look_ = sends_between_looks;
  std::shared_ptr<Receives> receives_ = std::make_shared<Receives>();
  Routes routes_;
  Completions completions_;
  Config config_;
  Domain& domain_;
  uint64_t polls_at_last_look_ = 0;
  std::shared_ptr<Worker> worker_;
  link::RailTable rails_;
  std::optional<Operations> operations_;
  std::optional<FlowControl> flow_control_;
  std::unique_ptr<FlowTimer> flow_timer_;
  std::optional<Peer::Shared> shared_;
  std::unique_ptr<link::SessionTable> sessions_;
  std::optional<Linger> linger_;
};

inline bool Context::try_inject(const Inject& inject) {
  os::BiasedLock& lock = *lock_;
  if (inject.payload.size() > TransmitQueue::line_payload_bytes || is_inherited() || !lock.enter_biased())
      [[unlikely]] {
    return false;
  }
  auto* const peer = static_cast<Peer*>(routes_.known_first(inject.destination));
  const bool has_left = peer != nullptr && is_running_ && completions_.counter(CounterEvent::send) == nullptr &&
                        --sends_until_look_ > 0 && peer->transmit_queue().try_inject(inject);
  lock.leave_biased();
  return has_left;
}

[[gnu::always_inline]] inline bool Context::try_receive(const ReceiveRequest& request) {
  os::BiasedLock& lock = *lock_;
  if ((request.flags & (FI_PEEK | FI_CLAIM)) != 0 || is_inherited() || !lock.enter_biased()) [[unlikely]] {
    return false;
  }
  const Channel* const peer = is_directed(request) ? routes_.known_first(request.source) : nullptr;
  const bool is_posted = (!is_directed(request) || (peer != nullptr && peer->link() != nullptr)) &&
                         !completions_.is_closed() &&
                         queues().try_post(completions_, request, peer != nullptr ? peer->key().identity : any_source);
  lock.leave_biased();
  return is_posted;
}

}  // namespace weft::core
