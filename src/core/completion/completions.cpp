#include "core/completion/completions.hpp"

#include <algorithm>

namespace weft::core {

void Completions::bind(bool sending, std::shared_ptr<CompletionQueue> queue) {
  review_loss();
  (sending ? sends_ : receives_).bind(std::move(queue));
  errors_read_ = sends_.errors_read() + receives_.errors_read();
}

void Completions::bind(CounterEvent event, std::shared_ptr<Counter> counter) {
  counters_[static_cast<size_t>(event)] = std::move(counter);
}

void Completions::share_with(Completions& endpoint) {
  if (!endpoint.receives_.queue()) {
    endpoint.bind(false, receives_.queue());
  } else if (!receives_.queue()) {
    bind(false, endpoint.receives_.queue());
  }
  if (endpoint.counter(CounterEvent::receive) == nullptr) {
    endpoint.bind(CounterEvent::receive, counters_[static_cast<size_t>(CounterEvent::receive)]);
  }
}

void Completions::detach(bool sending) {
  using enum CounterEvent;
  bind(sending, nullptr);
  for (const CounterEvent event :
       sending ? std::array{send, write, read} : std::array{receive, remote_write, remote_read}) {
    bind(event, nullptr);
  }
}

void Completions::close() {
  begin_leaving();
  detach(true);
  detach(false);
  is_closed_ = true;
}

void Completions::report_transmit(Request::Kind kind, const CompletionRequest& request, uint64_t tag, size_t size,
                                  link::Failure failure) {
  struct Form {
    uint64_t flags;
    CounterEvent event;
  };
  static constexpr std::array<Form, 6> forms{{
      {FI_MSG | FI_SEND, CounterEvent::send},
      {FI_TAGGED | FI_SEND, CounterEvent::send},
      {FI_RMA | FI_WRITE, CounterEvent::write},
      {FI_RMA | FI_READ, CounterEvent::read},
      {FI_ATOMIC | FI_WRITE, CounterEvent::write},
      {FI_ATOMIC | FI_READ, CounterEvent::read},
  }};
  const Form& form = forms[static_cast<size_t>(kind)];
  if (!is_closed_) [[likely]] {
    sends_.report(request, {.context = request.context, .flags = form.flags, .tag = tag, .failure = failure},
                  counter(form.event), size);
  }
}

void Completions::report_lost_send(link::Failure failure) {
  if (sends_.queue()) {
    report_transmit(Request::Kind::message, {.counted = false}, 0, 0, failure);
  } else {
    report_receive({.counted = !receives_.queue()}, {.flags = FI_MSG | FI_SEND, .failure = failure});
  }
}

bool Completions::has_sleeper() const {
  const auto sleeps = [](const auto& object) { return object && object->has_sleeper(); };
  return sleeps(sends_.queue()) || sleeps(receives_.queue()) || std::any_of(counters_.begin(), counters_.end(), sleeps);
}

void Completions::note_loss(Loss loss) {
  review_loss();
  loss_ = {loss_.sends + loss.sends, loss.cause};
}

void Completions::begin_leaving() {
  review_loss();
  is_leaving_ = true;
}

void Completions::review_loss() {
  const uint64_t errors_read = sends_.errors_read() + receives_.errors_read();
  if (std::exchange(errors_read_, errors_read) != errors_read && !is_leaving_) {
    loss_ = {};
  }
}

void Completions::release_counters(const std::unordered_set<const Counter*>& needed) {
  std::erase_if(retained_,
                [&](const auto& counter) { return counter.use_count() == 1 && !needed.contains(counter.get()); });
  retained_kept_ = retained_.size();
}

}  // namespace weft::core
