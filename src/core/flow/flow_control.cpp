#include "core/flow/flow_control.hpp"

#include <cerrno>

#include "os/log.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

// How long a receiver is stalled before its caps rise. It is plainly stuck if it matches nothing and waits for a
// message that a held-up peer could send. Any other receiver may be stuck too, as in a barrier behind a third rank, but
// more likely is not. Its caps rise after ever longer waits, so its memory grows only with the square root of the wait.
constexpr os::Duration plain_stall = 250ms;
constexpr os::Duration doubtful_stall = 5s;
// A receiver counts as waiting once it has polled or slept in this many checks. One that computes polls less often.
constexpr int stalled_checks_min = 4;

}  // namespace

void FlowControl::add(InboundFlow& flow) {
  connected_.push_back(flow);
  ++connected_count_;
}

void FlowControl::remove(InboundFlow& flow) {
  connected_count_ -= static_cast<Hook<Connected>&>(flow).is_linked() ? 1 : 0;
  link::delist<Connected>(flow);
  link::delist<Paused>(flow);
  link::delist<Deferring>(flow);
}

void FlowControl::start_checks() {
  if (!std::exchange(is_checking_, true)) {
    want_checks_();
  }
}

void FlowControl::pause(InboundFlow& flow) {
  if (!static_cast<Hook<Paused>&>(flow).is_linked()) {
    paused_.push_back(flow);
    flow.sender_.send_control({.kind = wire::Kind::pause});
    start_checks();
  }
}

void FlowControl::on_deferred(InboundFlow& flow) {
  if (!static_cast<Hook<Deferring>&>(flow).is_linked()) {
    deferring_.push_back(flow);
    start_checks();
  }
}

void FlowControl::resume(InboundFlow& flow) {
  is_pulling_ = false;
  relief_ += static_cast<Hook<Paused>&>(flow).is_linked() || static_cast<Hook<Deferring>&>(flow).is_linked() ? 1 : 0;
  const bool is_innocent = flow.unexpected_count() < budget_.limits().envelopes_of_innocent / 2 + 1;
  if (budget_.is_under_cap() || is_innocent) {
    paused_.remove_and_dispose_if(
        [&](const InboundFlow& other) { return &other == &flow || budget_.is_under_cap(); },
        [](InboundFlow* other) { other->sender_.send_control({.kind = wire::Kind::proceed}); });
  }
}

void FlowControl::on_demand() {
  if (budget_.is_low()) {
    start_checks();
  }
}

bool FlowControl::check(os::Time now, uint64_t polls, bool has_deferred_sends) {
  if (completions_.is_closed()) {
    return false;
  }
  if (!holds_up_peers()) {
    stall_ = {};
  } else {
    observe(now, polls);
    stall_.is_blocked |= has_deferred_sends;
    break_deadlock(now);
  }
  return is_checking_ = (budget_.is_low() && recall_credit()) || holds_up_peers();
}

// The sources of the receives that a held-up peer could match, sorted.
std::vector<Identity> FlowControl::held_up_sources(bool only_paused) const {
  std::vector<Identity> sources{any_source};
  for (const InboundFlow& flow : paused_) {
    sources.push_back(flow.sender_.identity());
  }
  for (auto flow = deferring_.begin(); flow != deferring_.end() && !only_paused; ++flow) {
    sources.push_back(flow->sender_.identity());
  }
  std::sort(sources.begin(), sources.end());
  return sources;
}

void FlowControl::observe(os::Time now, uint64_t polls) {
  const Marks marks{polls, queues_.matches(), relief_, queues_.missed_peeks().count};
  const Marks before = std::exchange(marks_, marks);
  if (stall_.began == os::never || marks.relief != before.relief) {
    stall_ = {.began = now, .last_match = now};
    return;
  }
  const int waited = marks.polls != before.polls || completions_.has_sleeper() ? 1 : 0;
  stall_.checks_waiting += waited;
  stall_.checks_unmatched += waited;
  if (marks.matches != before.matches) {
    stall_.last_match = now;
    stall_.checks_unmatched = 0;
  }
  if (marks.missed_peeks != before.missed_peeks && !stall_.has_peeked) {
    const std::vector<Identity> sources = held_up_sources();
    stall_.has_peeked = std::binary_search(sources.begin(), sources.end(), queues_.missed_peeks().source);
  }
}

void FlowControl::break_deadlock(os::Time now) {
  if (stall_.checks_waiting < stalled_checks_min || now - stall_.began < plain_stall) {
    return;
  }
  const os::Duration unmatched_for = stall_.checks_unmatched >= stalled_checks_min ? now - stall_.last_match : 0s;
  const bool is_wanted = wants_held_up_peer();
  const auto scale = static_cast<os::Duration::rep>(budget_.scale());
  if (budget_.is_at_hard_limit()) {
    if (!paused_.empty() && unmatched_for >= doubtful_stall && wants_held_up_peer(true)) {
      fail_at_hard_limit();
      stall_ = {};
    }
  } else if ((is_wanted && unmatched_for >= plain_stall) ||
             now - stall_.began >= doubtful_stall * scale * (is_wanted ? 1 : scale)) {
    relieve();
    stall_ = {};
  }
}

void FlowControl::relieve() {
  os::inform("the caps on unexpected messages rise, as nothing is received while ", budget_.held_bytes(),
             " bytes wait");
  budget_.raise_caps();
  paused_.clear_and_dispose([](InboundFlow* flow) { flow->sender_.send_control({.kind = wire::Kind::proceed}); });
  if (deferring_.empty()) {
    return;
  }
  if (budget_.is_at_pull_limit() && !std::exchange(has_told_of_pull_limit_, true)) {
    os::alert(os::Text("messages that no receive wants fill ", budget_.held_bytes() >> 20, " MiB, so the sends of ",
                       deferring_.front().sender_.sender_name(),
                       " now wait for their receives; receive them sooner, or raise FI_WEFT_UNEXPECTED_BUDGET"));
  }
  is_pulling_ = true;
  queues_.find_unexpected([&](UnexpectedMessage& message) {
    message.from->pull(message);
    return !may_pull();
  });
}

// MPI libraries keep untagged receives posted at all times, so only receives of the flood's own kind count.
bool FlowControl::wants_held_up_peer(bool only_paused) {
  const std::vector<Identity> sources = held_up_sources(only_paused);
  bool found = stall_.has_peeked || stall_.is_blocked;
  queues_.find_posted([&](const PostedReceive& receive) {
    return found = found || (!queues_.matcher(receive.tagged).unexpected().empty() &&
                             std::binary_search(sources.begin(), sources.end(), receive.source));
  });
  return found;
}

// Nothing is dropped: an application that goes on to receive what is waiting gets all of it, and then the rest.
void FlowControl::fail_at_hard_limit() {
  const auto failure =
      link::Failure::of(ENOBUFS, "messages that no receive wants have reached the hard limit of ",
                        budget_.limits().held_bytes_max >> 20, " MiB, so ", paused_.front().sender_.sender_name(),
                        " cannot send what comes after them; receive them sooner, or raise FI_WEFT_UNEXPECTED_BUDGET");
  if (!std::exchange(has_told_of_limit_, true)) {
    os::alert(link::Failure::explain(failure.detail));
  }
  if (stall_.has_peeked) {
    queues_.fail_next_missed_peek(failure);
  }
  for (const Identity source : held_up_sources(true)) {
    queues_.fail_receives(completions_, source, failure);
  }
}

// Quiet peers are cut down to a share that lets them all together hold a quarter of the budget, until half of it is
// free. Returns whether a peer was spared only because it has just been given credit.
bool FlowControl::recall_credit() {
  const size_t budget_bytes = budget_.limits().budget_bytes;
  const size_t share = budget_bytes / 8 / std::max<size_t>(connected_count_, 1);
  size_t expected = budget_.unpromised();
  bool has_spared = false;
  for (auto flow = connected_.begin(); flow != connected_.end() && expected < budget_bytes / 2; ++flow) {
    CreditWindow& window = flow->window_;
    if (window.is_recalled() || window.idle_bytes() <= 2 * share) {
      continue;
    }
    if (window.was_renewed()) {
      has_spared = true;
      continue;
    }
    expected += window.idle_bytes() - share;
    window.recall(budget_);
    flow->sender_.send_control(
        {.kind = wire::Kind::recall, .count = static_cast<uint32_t>(std::min<size_t>(share, UINT32_MAX))});
    flow->sender_.wake();
  }
  return has_spared;
}

}  // namespace weft::core
