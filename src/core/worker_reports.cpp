// How a worker tells its application that an operation has ended.
#include "core/worker.hpp"

namespace weft::core {

using link::Failure;
using Kind = Request::Kind;

void Worker::report_request(Kind kind, const Notice& notice, uint64_t tag, size_t size, Failure failure) {
  struct Form {
    uint64_t flags;
    Event event;
  };
  static constexpr std::array<Form, 6> forms{{
      {FI_MSG | FI_SEND, Event::send},
      {FI_TAGGED | FI_SEND, Event::send},
      {FI_RMA | FI_WRITE, Event::write},
      {FI_RMA | FI_READ, Event::read},
      {FI_ATOMIC | FI_WRITE, Event::write},
      {FI_ATOMIC | FI_READ, Event::read},
  }};
  const Form& form = forms[static_cast<size_t>(kind)];
  if (!closing_) [[likely]] {
    send_outlet_.report(notice, {.context = notice.context, .flags = form.flags, .tag = tag, .failure = failure},
                        counter(form.event), size);
  }
}

Completion Worker::describe(Peer& peer, uint64_t tag, const Summary& summary) {
  const bool has_data = (summary.flags & wire::has_data) != 0;
  return {.flags = FI_RECV | (summary.is_tagged() ? FI_TAGGED : FI_MSG) | (has_data ? FI_REMOTE_CQ_DATA : 0),
          .size = summary.size,
          .data = has_data ? summary.data : 0,
          .tag = tag,
          .source = source_of(peer)};
}

void Worker::report_receive(Peer& peer, Receive& receive, size_t place, uint64_t tag, const Summary& summary,
                            Failure failure) {
  Notice notice = receive.notice;
  Completion completion = describe(peer, tag, summary);
  completion.context = notice.context;
  completion.buffer = receive.buffers.at(place).data();
  completion.failure = failure;
  if (const size_t room = receive.buffers.size() - place; failure) [[unlikely]] {
    completion.size = 0;
  } else if (summary.size > room) [[unlikely]] {
    completion.size = room;
    completion.overflow = summary.size - room;
    completion.failure = Failure::of(FI_ETRUNC, "a message of ", summary.size, " bytes from ", peer.name(),
                                     " was truncated to fit a buffer of ", room);
  } else if (config_.source_errors && completion.source == FI_ADDR_NOTAVAIL) [[unlikely]] {
    completion.failure = introduce(peer);
  }
  const bool is_last_of_many = receive.multi && receive.spent && receive.arriving == 1;
  if (is_last_of_many && !receive.parting) [[unlikely]] {
    completion.flags |= FI_MULTI_RECV;
    notice.entry = true;
  }
  if (!closing_) [[likely]] {
    receive_outlet_.report(notice, completion, counter(Event::receive), completion.size);
  }
  if (is_last_of_many && receive.parting) [[unlikely]] {
    report_return(receive);
  }
  mailbox_->settle(receive);
}

Failure Worker::introduce(Peer& peer) {
  try {
    if (receive_outlet_.queue()) {
      receive_outlet_.queue()->introduce(peer.introduction());
    }
  } catch (const std::bad_alloc&) {
    return {};  // The message is delivered as without FI_SOURCE_ERR.
  }
  return Failure::of(FI_EADDRNOTAVAIL, "the sender, ", peer.name(),
                     ", is not in the address vector; err_data has its address");
}

void Worker::report_return(const Receive& receive) {
  const uint64_t kind = FI_RECV | (receive.tagged ? FI_TAGGED : FI_MSG);
  const Completion completion{.context = receive.notice.context,
                              .flags = (receive.parting ? kind : 0) | (receive.multi ? FI_MULTI_RECV : 0),
                              .tag = receive.tag,
                              .failure = receive.parting};
  if (receive.parting && !closing_) {
    receive_outlet_.report(receive.notice, completion, counter(Event::receive), 0);
  } else {
    receive_outlet_.push(completion);
  }
}

// Two live endpoints may each be waiting for the other on account of a lost message. So if no operation has failed with
// the loss, it gets an entry of its own. A connected endpoint has FI_SHUTDOWN, and any other loss is told at closing.
void Worker::report_loss(const link::Ending& ending, const Outcome& outcome) {
  const Failure failure = ending.failure;
  const bool is_unheard = errors() == outcome.errors_before && !closing_ && !config_.connected;
  if (is_unheard && outcome.lost_sends != 0 && !ending.counts_as_dead) {
    report_lost_send(failure);
  } else if (is_unheard && ending.lost_input) {
    receive_outlet_.report({.counted = !receive_outlet_.queue()}, {.flags = FI_RECV, .failure = failure},
                           counter(Event::receive), 0);
  }
  if (outcome.lost_sends != 0) {
    review_loss();
    loss_.sends += outcome.lost_sends;
    loss_.cause = failure;
  }
}

void Worker::review_loss() {
  const uint64_t errors_read = send_outlet_.errors_read() + receive_outlet_.errors_read();
  if (errors_read > loss_.errors_read && !linger_) {
    loss_.sends = 0;
  }
  loss_.errors_read = errors_read;
}

void Worker::fail(const Request& request, Failure failure) {
  const std::lock_guard lock(mailbox_->lock());
  report_request(request.kind, request.notice, request.tag, 0, failure);
}

void Worker::fail(const Posting& posting, Failure failure) {
  Receive receive;
  receive.notice = posting.notice;
  receive.tagged = posting.tagged;
  receive.tag = posting.tag;
  receive.parting = failure;
  const std::lock_guard lock(mailbox_->lock());
  report_return(receive);
}

}  // namespace weft::core
