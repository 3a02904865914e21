#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "core/completion/completion_queue.hpp"
#include "sim/buffer.hpp"
#include "sim/random.hpp"

namespace weft::sim {

/// Ends the run, which has a process to itself.
[[noreturn]] void fail(const os::Text& what);

/// An operation that the provider has accepted. Ranks are numbered as in every address vector.
struct Record {
  enum class Kind : uint8_t { send, write, read, add, fetch_add, bad_key, receive, multi_receive, peek, claim };
  static constexpr uint64_t tag_count = 5;
  static constexpr uint64_t last_tag = tag_count - 1;  ///< Only for the message that a rank asks for out of turn.

  Kind kind{};
  size_t id = 0;  ///< Rises in the order of request, and is a message's CQ data.
  size_t rank = 0;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  bool tagged = false;
  bool quiet = false;  ///< An inject: success gets no entry.
  bool cancelled = false;
  bool ended = false;
  int error = 0;
  uint64_t flags = 0;
  uint64_t tag = 0;
  uint64_t ignore = 0;
  size_t size = 0;
  Buffer buffer;
  std::vector<std::byte> expected;  ///< Of a read or a fetch.
  Record* match = nullptr;          ///< For a send, the receive or peek that took it; for a claim, the send.

  bool is_receiving() const { return kind >= Kind::receive; }
  bool accepts(bool is_tagged, uint64_t other_tag) const {
    return tagged == is_tagged && ((tag ^ other_tag) & ~ignore) == 0;
  }
  /// Whether the application has been given to understand that a send is done.
  bool counts_as_complete() const { return kind == Kind::send && (quiet || (ended && error == 0)); }
  os::Text text() const;
};

/// What has befallen a rank. Only these excuse an error: resets, short blackouts, stops and failed system calls
/// excuse nothing. And nothing excuses a loss that nobody hears of, or a message that passes a lost one.
struct Fate {
  bool closed = false;  ///< It has begun to close.
  bool killed = false;
  bool starved = false;      ///< An allocation has failed since the last audit.
  bool has_sources = false;  ///< Its entries name their senders.
  bool cut_off = false;      ///< For longer than the timeout, since the last audit.
  bool was_ever_troubled = false;
  bool reported_loss = false;  ///< When it closed.

  bool is_gone() const { return closed || killed; }
  bool is_troubled() const { return is_gone() || starved || cut_off; }
};

/// The memory that one rank exposes to one other. It starts with the counter that atomics add to.
struct Window {
  std::vector<std::byte> memory;
  std::vector<std::byte> model;  ///< As it will be once everything that was posted has taken effect.
  uint64_t unconfirmed_adds = 0;
};

/// Knows every operation of a run, and judges each completion against the promises.
class Ledger {
 public:
  Ledger(Random& random, size_t bytes_max);

  /// The last record may be taken back, if the provider refuses it.
  Record& open(Record::Kind kind, size_t rank);
  /// Whether any rank is troubled, or any pair severed.
  bool has_trouble() const { return !severed_.empty() || is_troubled(0, FI_ADDR_UNSPEC); }
  void take_back() { records_.pop_back(); }
  link::Bytes payload(const Record& record) const;
  Window& window(size_t origin, size_t target) { return windows_[{origin, target}]; }

  /// Returns the operation that the entry belongs to, if any.
  Record* on_completion(size_t rank, const core::Completion& completion);
  /// The oldest transmission that has yet to end, or to arrive. With `rank`, only one that needs that rank to poll.
  const Record* find_unfinished(std::optional<size_t> rank = {});
  /// Once everything has finished: checks order, losses and memory, and then forgives the living.
  void audit();
  bool is_troubled(size_t rank, fi_addr_t peer) const;
  size_t size() const { return records_.size(); }

  std::deque<Fate> fates;
  bool sends_are_cancelled = false;
  bool has_open_addresses = false;
  size_t errors = 0;

 private:
  bool is_unfinished(const Record& record) const;
  bool is_loss_known(const Record& send) const;
  bool was_told(size_t rank, size_t peer) const;
  /// Notes that a rank has heard of trouble with a peer. False if there is no excuse for that.
  bool hear(size_t rank, fi_addr_t peer, link::Failure failure);
  void on_error(Record& record, link::Failure failure);
  void on_message(Record& receive, const core::Completion& completion);
  void audit_messages();
  void audit_holes();
  void audit_windows();

  std::deque<Record> records_;
  size_t audited_ = 0;
  size_t finished_ = 0;
  std::vector<std::byte> noise_;
  std::map<std::pair<size_t, size_t>, Window> windows_;
  std::map<size_t, int64_t> reported_losses_;
  using Pairs = std::set<std::pair<size_t, size_t>>;
  Pairs told_;  ///< The first has had an error about the second, since the last audit or for good if they are severed.
  Pairs severed_;  ///< Either way round.
  Pairs holed_;    ///< A completed send from the first to the second never arrived.
};

}  // namespace weft::sim
