#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/crew.hpp"
#include "core/flow_control.hpp"
#include "core/linger.hpp"
#include "core/outlet.hpp"
#include "core/peer.hpp"
#include "core/routes.hpp"
#include "link/hub.hpp"

namespace weft::core {

/// One context, with its peers and its lock: the centre of weft. An RDM endpoint is a worker, a scalable endpoint is
/// several, and a connected endpoint is a worker with one fixed peer.
///
/// The calls down to the line take the lock; those below it are for the worker's parts, which run under it.
class Worker final : private link::Hub::Owner {
 public:
  struct Config {
    link::Options link;
    Limits limits;
    link::Digest auth{};
    std::optional<os::Duration> linger;
    size_t queue_size = 1024;  ///< Operations that may wait for one peer.
    size_t eager_bytes_max = SIZE_MAX;
    bool connected = false;
    bool keep_reads_in_order = true;  ///< No write, atomic or other read may overtake a read.
    bool keep_sends_behind_reads = true;
    bool directed_receives = false;
    bool sources = false;
    bool source_errors = false;
    bool is_target = true;
  };
  enum class Event : uint8_t { send, receive, write, read, remote_write, remote_read };
  /// Tells a connected endpoint that it is up, or that it is down and whether it ever was up.
  struct Change {
    bool up;
    bool was_up;
    link::Failure failure;
    Bytes data;
  };

  /// The largest message that goes through shared memory unasked, where a larger one is copied only once.
  static constexpr size_t local_eager_bytes = size_t{32} << 10;

  Worker(Domain& domain, const Config& config);
  ~Worker();

  // Setting up. The first three come before start().
  void share_mailbox(const Worker& other);
  void bind(std::shared_ptr<AddressTable> addresses);
  void on_change(std::function<void(const Change&)> listener) { listener_ = std::move(listener); }
  void bind(bool sending, std::shared_ptr<CompletionQueue> queue);
  void bind(Event event, std::shared_ptr<Counter> counter);
  /// For a worker that only holds a shared mailbox: whichever of it and its user has no queue takes the other's.
  void adopt_bindings(Worker& user);
  /// A context closes: one direction reports to nobody any more, and its buffers are free. Sessions go on.
  void detach(bool sending);
  /// Keeps a counter alive that some Notice points to.
  void retain(const std::shared_ptr<Counter>& counter);
  void start(const std::shared_ptr<link::Port>& port, uint8_t context);
  void connect(const link::Address& address, Bytes data);
  /// Takes the connection that `peer` has asked the port for.
  bool accept(Identity peer, Bytes data);

  /// These return 0 or a negative error. -FI_EAGAIN comes after a round of progress.
  ssize_t transmit(const Request& request);
  ssize_t receive(const Posting& posting);
  void cancel(const void* context);
  /// Ends an operation that never started.
  void fail(const Request& request, link::Failure failure);
  void fail(const Posting& posting, link::Failure failure);

  /// Does what can be done now, unless another thread is at it. True if anything happened.
  bool progress();
  /// The application is not going to poll for a while.
  void hand_over();
  void forget(const Region& region);
  /// Counts calls of progress(), for other threads to see.
  uint64_t polls() const { return polls_.load(std::memory_order_relaxed); }
  size_t min_multi_receive_bytes(std::optional<size_t> change);

  // Leaving has three steps: one of the next two, linger() for as long as it says so, and conclude().
  /// Nothing is reported any more, and what peers are owed goes out.
  void begin_closing(link::Farewell farewell = link::Farewell::closed);
  /// The same for a connected endpoint's session alone. What does not go out is cancelled.
  void begin_shutdown();
  /// Whether to go on waiting for peers. The service does the work meanwhile.
  bool linger();
  /// Gives up on the rest. If completed sends were lost and the application has not heard so, tells the user and
  /// returns the cause.
  link::Failure conclude();
  /// Drops whatever is left. The worker is of no use afterwards.
  void stop();

  /// For FI_WEFT_REPORT, after stop(): one line a path.
  std::vector<os::Text> report() const;
  /// For `weft inspect`, under the service's mutex: appends the worker's records, after what `heading` begins with.
  void inspect(std::string& out, const os::Text& heading);

  // ------------------------------------------------------------------------------------------------------------------

  const Config& config() const { return config_; }
  link::Hub* hub() const { return hub_.get(); }
  Mailbox& mailbox() const { return *mailbox_; }
  FlowControl& flow_control() { return flow_control_; }
  Budget& budget() { return flow_control_.budget(); }
  RegionCache& regions() { return regions_; }
  Outlet& send_outlet() { return send_outlet_; }
  Outlet& receive_outlet() { return receive_outlet_; }
  Counter* counter(Event event) const { return counters_[static_cast<size_t>(event)].get(); }
  Pool<Operation>& operations() { return operations_; }
  Pool<Arrival>& arrivals() { return arrivals_; }
  Pool<Reply>& spare_replies() { return replies_; }
  bool shares_mailbox() const { return mailbox_.use_count() > 1; }
  uint64_t next_serial() { return ++last_serial_; }
  bool is_closing() const { return closing_; }
  /// Whether it is closing, or has shut its connection down.
  bool is_leaving() const { return linger_.has_value(); }
  bool is_exiting() const { return hub_->farewell() == link::Farewell::exited; }
  /// Whether the application sleeps until this worker reports something.
  bool has_sleeper() const;
  /// How many operations have ended in an error.
  uint64_t errors() const { return send_outlet_.errors() + receive_outlet_.errors(); }
  /// The largest message that goes out before it is asked for.
  size_t eager_bytes_max(link::Link& link) const;

  /// Whether anybody is to hear that this message was sent.
  bool has_listener(const Notice& notice) const {
    return notice.entry || notice.counter != nullptr || counter(Event::send) != nullptr;
  }
  void report_request(Request::Kind kind, const Notice& notice, uint64_t tag, size_t size, link::Failure failure);
  /// A send that has ended already, and was counted then, has not arrived after all.
  void report_lost_send(link::Failure failure) {
    report_request(Request::Kind::message, {.counted = false}, 0, 0, failure);
  }
  void report_receive(Peer& peer, Receive& receive, size_t place, uint64_t tag, const Summary& summary,
                      link::Failure failure);
  /// A receive ends without a message.
  void report_return(const Receive& receive);
  Completion describe(Peer& peer, uint64_t tag, const Summary& summary);
  fi_addr_t source_of(Peer& peer) const { return config_.sources ? routes_.address_of(peer) : FI_ADDR_NOTAVAIL; }

  void mark_busy(Peer& peer);

  void on_connected(Peer& peer, Bytes data);
  void on_ended(Peer& peer, const link::Ending& ending, const Outcome& outcome);
  void on_taken_over(Peer& old, Peer& heir);

 private:
  struct PathTotal {
    Traffic traffic;
    std::vector<std::string> names;
    size_t peer_count = 0;
  };

  /// Completed sends that were lost, while the application may not know.
  struct Loss {
    size_t sends = 0;
    link::Failure cause;
    uint64_t errors_read = 0;  ///< By then. An application that reads another one has been told.
  };

  std::unique_ptr<link::Contact> make_contact(link::PeerKey key) override;
  void on_renamed(Identity before, Identity after) override;
  std::unordered_set<Identity> awaited_sources() override;
  bool turn() override;
  bool owes() const override { return !busy_.empty(); }

  bool poll();
  bool pump();
  bool is_inherited() const { return generation_ != os::Descriptor::generation(); }
  Peer* route(fi_addr_t address) {
    Peer* const known = routes_.known(address);
    return known != nullptr ? known : find_route(address);
  }
  Peer* find_route(fi_addr_t address);
  ssize_t transmit_later(Peer& peer, const Request& request);
  void look_for_pause();
  ssize_t receive_unusual(const Posting& posting);
  link::Failure introduce(Peer& peer);
  Identity resolve(Identity name) const;
  void release_counters();
  void add_to_report(const Peer& peer, link::Path path);
  void report_loss(const link::Ending& ending, const Outcome& outcome);
  void review_loss();
  void begin_lingering();
  Debt debt() const;
  template <typename Visit>
  void for_each_peer(Visit visit) const {
    for (const auto& entry : hub_->contacts()) {
      visit(static_cast<Peer&>(*entry.second));
    }
  }

  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  uint32_t generation_ = os::Descriptor::generation();
  bool closing_ = false;
  bool turning_ = false;
  uint16_t direct_sends_ = 0;
  std::atomic<uint64_t> polls_ = 0;
  List<Peer, Busy> busy_;
  Routes routes_;
  Outlet send_outlet_;
  Outlet receive_outlet_;
  std::array<std::shared_ptr<Counter>, 6> counters_;
  std::unordered_set<std::shared_ptr<Counter>> retained_;
  size_t retained_kept_ = 0;  ///< By the last release_counters().
  Config config_;
  FlowControl flow_control_;
  uint64_t last_serial_ = 0;
  uint64_t polls_at_last_look_ = 0;
  std::optional<Linger> linger_;
  Loss loss_;
  Peer* fixed_peer_ = nullptr;
  std::function<void(const Change&)> listener_;
  Domain& domain_;
  RegionCache regions_;
  Pool<Operation> operations_;
  Pool<Arrival> arrivals_;
  Pool<Reply> replies_;
  std::array<PathTotal, link::path_count> totals_;
  std::unique_ptr<link::Hub> hub_;
};

}  // namespace weft::core
