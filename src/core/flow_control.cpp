#include "core/flow_control.hpp"

#include <cerrno>

#include "core/worker.hpp"
#include "os/log.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration check_interval = 25ms;
// A receiver that asks for something which a paused peer could send is plainly stuck. One that does not may be stuck
// all the same, in a barrier behind a third rank for one, but may as well be waiting for something else.
constexpr os::Duration plain_stall = 250ms;
constexpr os::Duration doubtful_stall = 5s;
// Fewer polls than this are a computation's odd look at its queue.
constexpr int stalled_checks_min = 4;

}  // namespace

class FlowControl::Timer final : public link::Task {
 public:
  Timer(link::Service& service, FlowControl& flow) : Task(service), flow_(flow) {}

 private:
  void run(os::Time now) override {
    const std::lock_guard lock(flow_.worker_.mailbox().lock());
    flow_.is_timing_ = now < next_check_ || flow_.check(now);
    next_check_ = now < next_check_ ? next_check_ : now + check_interval;
    run_at(flow_.is_timing_ ? next_check_ : os::never);
    flow_.worker_.hub()->settle();
  }

  FlowControl& flow_;
  os::Time next_check_;
};

FlowControl::FlowControl(Worker& worker, const Limits& limits) : worker_(worker), budget_(limits) {}

FlowControl::~FlowControl() = default;

void FlowControl::start(link::Service& service) { timer_ = std::make_unique<Timer>(service, *this); }

void FlowControl::stop() { timer_.reset(); }

void FlowControl::start_timer() {
  if (!std::exchange(is_timing_, true)) {
    timer_->post();
  }
}

void FlowControl::pause(Peer& peer) {
  if (!static_cast<Hook<Paused>&>(peer).is_linked()) {
    paused_.push_back(peer);
    peer.replies().send({.kind = wire::Kind::pause});
    start_timer();
  }
}

void FlowControl::resume_paused(Peer& peer, size_t envelopes) {
  const bool is_innocent = envelopes < budget_.limits().envelopes_of_innocent / 2 + 1;
  if (!budget_.is_under_cap() && !is_innocent) {
    return;
  }
  paused_.remove_and_dispose_if([&](const Peer& other) { return &other == &peer || budget_.is_under_cap(); },
                                [](Peer* other) { other->replies().send({.kind = wire::Kind::proceed}); });
}

void FlowControl::on_demand() {
  if (budget_.is_low()) {
    start_timer();
  }
}

bool FlowControl::check(os::Time now) {
  if (worker_.is_closing()) {
    return false;
  }
  if (paused_.empty()) {
    stall_ = {};
  } else {
    observe(now);
    break_deadlock(now);
  }
  return (budget_.is_low() && recall_credit()) || !paused_.empty();
}

void FlowControl::observe(os::Time now) {
  const Mailbox& mailbox = worker_.mailbox();
  const Marks marks{worker_.polls(), mailbox.matches(), budget_.removed_envelopes(), mailbox.missed_peeks().count};
  const Marks before = std::exchange(marks_, marks);
  if (stall_.began == os::never || marks.removed_envelopes != before.removed_envelopes) {
    stall_ = {.began = now, .last_match = now};
    return;
  }
  const int waited = marks.polls != before.polls || worker_.has_sleeper() ? 1 : 0;
  stall_.checks_waiting += waited;
  stall_.checks_unmatched += waited;
  stall_.has_peeked |= marks.missed_peeks != before.missed_peeks && is_paused(mailbox.missed_peeks().source);
  if (marks.matches != before.matches) {
    stall_.last_match = now;
    stall_.checks_unmatched = 0;
  }
}

void FlowControl::break_deadlock(os::Time now) {
  if (stall_.checks_waiting < stalled_checks_min || now - stall_.began < plain_stall) {
    return;
  }
  const os::Duration unmatched_for = stall_.checks_unmatched >= stalled_checks_min ? now - stall_.last_match : 0s;
  if (budget_.is_at_hard_limit()) {
    if (unmatched_for >= doubtful_stall) {
      fail_at_hard_limit();
      stall_ = {};
    }
    return;
  }
  // MPI libraries keep untagged receives posted at all times, so only those of the flood's own kind show a wish.
  const auto is_wanted = [&](bool tagged) {
    return !worker_.mailbox().matcher(tagged).unexpected().empty() && could_match(tagged);
  };
  const bool has_wish = stall_.has_peeked || stall_.is_blocked || is_wanted(true) || is_wanted(false);
  if (has_wish ? unmatched_for >= plain_stall || now - stall_.began >= doubtful_stall
               : unmatched_for >= doubtful_stall) {
    os::inform("the caps on unexpected messages rise, as nothing is received while ", budget_.held_bytes(),
               " bytes wait");
    budget_.raise_caps();
    paused_.clear_and_dispose([](Peer* peer) { peer->replies().send({.kind = wire::Kind::proceed}); });
    stall_ = {};
  }
}

bool FlowControl::is_paused(Identity source) const {
  const link::Hub::Contacts& contacts = worker_.hub()->contacts();
  for (auto next = contacts.lower_bound({source, 0}); next != contacts.end() && next->first.identity == source;
       ++next) {
    if (static_cast<Hook<Paused>&>(static_cast<Peer&>(*next->second)).is_linked()) {
      return true;
    }
  }
  return source == any_source;
}

bool FlowControl::could_match(bool tagged) {
  const auto& posted = worker_.mailbox().matcher(tagged).posted();
  return std::any_of(posted.begin(), posted.end(), [&](const Pattern& pattern) { return is_paused(pattern.source); });
}

// Nothing is dropped: an application that goes on to receive what is waiting gets all of it, and then the rest.
void FlowControl::fail_at_hard_limit() {
  const auto failure =
      link::Failure::of(ENOBUFS, "messages that no receive wants have reached the hard limit of ",
                        budget_.limits().held_bytes_max >> 20, " MiB, so ", paused_.front().name(),
                        " cannot send what comes after them; receive them sooner, or raise FI_WEFT_UNEXPECTED_BUDGET");
  if (!std::exchange(has_told_of_limit_, true)) {
    os::alert(link::Failure::explain(failure.detail));
  }
  Mailbox& mailbox = worker_.mailbox();
  if (stall_.has_peeked) {
    mailbox.fail_next_missed_peek(failure);
  }
  mailbox.fail_receives(worker_, any_source, failure);
  for (const Peer& peer : paused_) {
    mailbox.fail_receives(worker_, peer.key().identity, failure);
  }
}

// Quiet peers are cut down to a share that lets them all together hold a quarter of the budget, until half of it is
// free. Returns whether a peer was spared only because it has just been given credit.
bool FlowControl::recall_credit() {
  const link::Hub::Contacts& contacts = worker_.hub()->contacts();
  const size_t budget_bytes = budget_.limits().budget_bytes;
  const size_t share = budget_bytes / 8 / std::max<size_t>(contacts.size(), 1);
  size_t expected = budget_.unpromised();
  bool has_spared = false;
  for (auto next = contacts.begin(); next != contacts.end() && expected < budget_bytes / 2; ++next) {
    auto& peer = static_cast<Peer&>(*next->second);
    Allowance& allowance = peer.inbox().allowance();
    if (!peer.can_write() || allowance.is_recalled() || allowance.idle_bytes() <= 2 * share) {
      continue;
    }
    if (allowance.was_renewed()) {
      has_spared = true;
      continue;
    }
    expected += allowance.idle_bytes() - share;
    allowance.recall(budget_);
    peer.replies().send(
        {.kind = wire::Kind::recall, .count = static_cast<uint32_t>(std::min<size_t>(share, UINT32_MAX))});
    peer.link()->wake_peer();
  }
  return has_spared;
}

}  // namespace weft::core
