#include "core/message/message_receiver.hpp"

namespace weft::core {

using link::Bulk;
using link::Failure;
using State = UnexpectedMessage::State;

bool MessageReceiver::on_message(Bytes frame, size_t body_bytes) {
  wire::Message message{};
  if (frame.size() < sizeof message || !wire::take(frame, message.header) || !wire::take(frame, message.tag) ||
      !wire::take(frame, message.data) || frame.size() + body_bytes > message.header.count) [[unlikely]] {
    return false;
  }
  const MessageInfo info{message.data, message.header.count, message.header.flags};
  if (!flow_.allows(info)) [[unlikely]] {
    return false;
  }
  // These are locals because the compiler would reload the members after each copy of payload, which may alias them.
  MatchQueues& queues = shared_.queues;
  Completions& completions = shared_.completions;
  Matcher& matcher = queues.matcher(info.is_tagged());
  completions.receives().ensure();
  auto* const receive = completions.is_closed()
                            ? nullptr
                            : static_cast<PostedReceive*>(matcher.find_posted(message.tag, channel_.key().identity));
  const Room buffer = receive != nullptr ? receive->buffers.front() : Room();
  if (receive == nullptr || receive->multi || receive->packer != nullptr || frame.size() != info.size ||
      buffer.size() < info.size || (info.flags & wire::wants_answer) != 0 || shared_.config.source_errors)
      [[unlikely]] {
    begin_eager(message.tag, info, frame, receive);
    return true;
  }
  // The usual case needs no IncomingMessage: all of the payload is here, and it fits.
  link::copy_bytes(buffer.data(), frame.data(), frame.size());
  Completion completion = describe(message.tag, info);
  completion.context = receive->completion.context;
  completion.buffer = buffer.data();
  completions.report_receive(receive->completion, completion);
  matcher.remove(*receive);
  queues.recycle(*receive);
  channel_.traffic.count_received(info.size);
  if ((info.flags & wire::injected) == 0) {
    flow_.on_eager(info);
    flow_.on_received(info);
  }
  return true;
}

[[gnu::noinline]] void MessageReceiver::begin_eager(uint64_t tag, MessageInfo info, Bytes bytes,
                                                    PostedReceive* receive) {
  assert(eager_ == nullptr);
  if (receive != nullptr && receive->multi) {
    receive = shared_.queues.match(shared_.completions, tag, channel_.key().identity, info);
  }
  auto incoming = shared_.spares.lease();
  open(*incoming, tag, info, 0);
  if (receive != nullptr) {
    direct(*incoming, *receive);
  } else {
    auto unexpected = shared_.queues.spare_messages.lease();
    const Room storage = unexpected->storage.prepare(info.size);
    incoming->copy.local.append(storage.data(), storage.size());
    incoming->unexpected = &file(*unexpected.release(), tag, info, State::arriving);
  }
  flow_.on_eager(info);
  eager_ = incoming.release();
  channel_.feed(*eager_, bytes, info.size);
}

bool MessageReceiver::on_request_to_send(Bytes frame) {
  wire::RequestToSend request{};
  Bulk::Offer offer;
  if (!wire::take(frame, request) || request.id == 0) {
    return false;
  }
  const uint64_t tag = request.message.tag;
  const bool offered = wire::take(frame, offer);
  const MessageInfo info{
      request.message.data, request.size,
      static_cast<uint8_t>(request.message.header.flags & (wire::tagged | wire::has_data | wire::deferred))};
  if ((offered && (channel_.link()->bulk() == nullptr || offer.buffers().size() != info.size)) ||
      (info.is_deferred() && (info.size == 0 || info.size > tcp_eager_bytes))) {
    return false;
  }
  Completions& completions = shared_.completions;
  completions.receives().ensure();
  if (PostedReceive* const receive =
          completions.is_closed() ? nullptr : shared_.queues.match(completions, tag, channel_.key().identity, info)) {
    auto incoming = shared_.spares.lease();
    completions.receives().ensure();
    if (!offered || channel_.link()->bulk()->take(offer)) {
      direct(open(*incoming, tag, info, request.id), *receive);
      rendezvous_.begin(*incoming.release(), offered ? &offer : nullptr);
    }
    return true;
  }
  auto unexpected = shared_.queues.spare_messages.lease();
  if (offered) {
    wire::put(unexpected->storage.prepare(sizeof offer), offer);
  }
  unexpected->id = request.id;
  pull(file(*unexpected.release(), tag, info, offered ? State::offered : State::requested));
  return true;
}

// It comes in frames even where it could be copied, so that a receive can take it over at any point.
void MessageReceiver::pull(UnexpectedMessage& message) try {
  if (!message.info.is_deferred() || !message.is_with_sender() || !flow_.may_pull() ||
      rendezvous_.find_asked_for(message.id) != nullptr) {
    return;
  }
  auto incoming = shared_.spares.lease();
  const Room storage = message.storage.prepare(message.info.size);
  flow_.on_pulled(message.info);
  message.state = State::arriving;
  --with_sender_count_;
  open(*incoming, message.tag, message.info, message.id).unexpected = &message;
  incoming->copy.local.append(storage.data(), storage.size());
  rendezvous_.begin(*incoming.release(), nullptr);
} catch (const std::bad_alloc&) {
  return;  // The payload stays with its sender.
}

IncomingMessage& MessageReceiver::arrival_of(const UnexpectedMessage& message) {
  IncomingMessage* const arrival =
      eager_ != nullptr && eager_->unexpected == &message ? eager_ : rendezvous_.find_asked_for(message.id);
  assert(arrival != nullptr && arrival->unexpected == &message);
  return *arrival;
}

bool MessageReceiver::on_withdraw(Bytes frame) {
  wire::Transfer transfer{};
  if (!wire::take(frame, transfer)) {
    return false;
  }
  const Failure cancelled = Failure::of(FI_ECANCELED, channel_.name(), " cancelled the message");
  if (IncomingMessage* const incoming = rendezvous_.find_asked_for(transfer.id)) {
    // A plain receive can still get another message. One that had claimed this one, or given it room, cannot.
    if (PostedReceive* const receive = incoming->receive;
        receive != nullptr && !receive->multi && receive->sequence != 0 && !shared_.completions.is_closed()) {
      incoming->receive = nullptr;
      shared_.completions.receives().release();
      shared_.queues.reopen(shared_.completions, *receive);
    }
    fail(*incoming, cancelled, false);
    return true;
  }
  shared_.queues.find_unexpected([&](UnexpectedMessage& message) {
    const bool found = message.from == this && message.is_with_sender() && message.id == transfer.id;
    if (found) {
      lose(message, cancelled, false);
    }
    return found;
  });
  return true;
}

IncomingMessage& MessageReceiver::open(IncomingMessage& message, uint64_t tag, const MessageInfo& info, uint64_t id) {
  message.owner = this;
  message.receive = nullptr;
  message.unexpected = nullptr;
  message.packer = nullptr;
  message.tag = tag;
  message.info = info;
  message.id = id;
  message.arrived = 0;
  message.copy.local.clear();
  message.copy.size = info.size;
  return message;
}

void MessageReceiver::direct(IncomingMessage& message, PostedReceive& receive) {
  shared_.completions.receives().hold();
  message.receive = &receive;
  message.packer = receive.packer;
  message.place = shared_.queues.commit(receive, message.info.size);
  message.copy.local = receive.buffers.slice(message.place, message.info.size);
}

void MessageReceiver::on_arrived(IncomingMessage& message) {
  channel_.traffic.count_received(message.info.size);
  if (message.id != 0) {
    rendezvous_.finish(message.id);
  }
  if (message.unexpected != nullptr) {
    message.unexpected->state = State::stored;
  } else if (message.id == 0) {
    flow_.on_received(message.info);
  }
  if ((message.info.flags & wire::wants_answer) != 0) {
    replies_.acknowledge();
  }
  retire(message, {});
}

void MessageReceiver::retire(IncomingMessage& message, Failure failure) {
  if (message.receive != nullptr) {
    PostedReceive& receive = *message.receive;
    shared_.completions.receives().release();
    // A shared receive outlives an endpoint that closes, and can serve another.
    if (shared_.completions.is_closed() && shared_.queues.is_shared && !receive.multi && receive.sequence != 0) {
      shared_.queues.reopen(shared_.completions, receive);
    } else {
      complete(receive, message.place, message.tag, message.info, failure);
    }
  }
  eager_ = eager_ == &message ? nullptr : eager_;
  link::delist<Queued>(message);
  static_cast<ById&>(message).unlink();
  shared_.spares.give(message);
}

void MessageReceiver::fail(IncomingMessage& message, Failure failure, bool keep) {
  if (message.unexpected != nullptr) {
    message.unexpected->storage.trim();
    lose(*message.unexpected, failure, keep);
  }
  retire(message, failure);
}

bool MessageReceiver::deliver(UnexpectedMessage& message, PostedReceive& receive) {
  if (shared_.completions.is_closed() && !message.claimed) {
    discard(message);  // The receive is a shared one, and this context reports nothing any more.
    return false;
  }
  shared_.completions.receives().ensure();
  const MessageInfo info = message.info;
  if (message.is_with_sender()) {
    auto incoming = shared_.spares.lease();
    Bulk::Offer offer;
    Bytes stored = message.state == State::offered ? message.storage.view(sizeof offer) : Bytes();
    const bool offered = wire::take(stored, offer);
    if (!offered || channel_.link()->bulk()->take(offer)) {
      direct(open(*incoming, message.tag, info, message.id), receive);
      unfile(message);
      rendezvous_.begin(*incoming.release(), offered ? &offer : nullptr);
      return true;
    }
    const bool claimed = message.claimed;
    lose(message, Failure::of(FI_ECANCELED, channel_.name(), " cancelled the message"), false);
    if (!claimed) {
      return false;
    }
  }
  if (message.state == State::arriving) {
    IncomingMessage& arrival = arrival_of(message);
    direct(arrival, receive);
    receive.store(arrival.place, message.storage.view(info.size).first(arrival.arrived));
    arrival.unexpected = nullptr;
  } else {
    const size_t place = shared_.queues.commit(receive, info.size);
    if (message.state == State::stored) {
      receive.store(place, message.storage.view(info.size));
    }
    complete(receive, place, message.tag, info, message.state == State::lost ? message.failure : Failure());
  }
  unfile(message);
  return true;
}

void MessageReceiver::show(const UnexpectedMessage& message, const CompletionRequest& request) {
  shared_.completions.receives().ensure();
  Completion completion = describe(message.tag, message.info);
  completion.context = request.context;
  shared_.completions.receives().push(completion);
}

void MessageReceiver::discard(UnexpectedMessage& message) {
  if (message.state == State::arriving) {
    IncomingMessage& arrival = arrival_of(message);
    arrival.unexpected = nullptr;
    arrival.copy.local.clear();
  } else if (message.is_with_sender()) {
    rendezvous_.finish(message.id);
  }
  unfile(message);
}

UnexpectedMessage& MessageReceiver::file(UnexpectedMessage& message, uint64_t tag, const MessageInfo& info,
                                         State state) {
  message.tag = tag;
  message.source = channel_.key().identity;
  message.info = info;
  message.from = this;
  message.link_number = link_number_;
  message.state = state;
  message.claimed = false;
  shared_.queues.matcher(info.is_tagged()).add(message);
  with_sender_count_ += message.is_with_sender() ? 1 : 0;
  flow_.on_unexpected(info);
  ++channel_.traffic.unexpected_messages;
  return message;
}

// The credit of a message that is still arriving goes back when it has arrived.
void MessageReceiver::unfile(UnexpectedMessage& message) {
  const MessageInfo info = message.info;
  if (message.state == State::stored) {
    message.link_number == link_number_ ? flow_.on_received(info) : flow_.on_received_late(info);
  }
  with_sender_count_ -= message.is_with_sender() ? 1 : 0;
  shared_.queues.remove(message);
  flow_.on_unexpected_gone(info);
  if (flow_.unexpected_count() == 0 && channel_.link() == nullptr) {
    shared_.sessions.release(channel_);
  }
}

// A message that the application may have seen with a peek has to end in an error, and not just vanish.
void MessageReceiver::lose(UnexpectedMessage& message, Failure failure, bool keep) {
  with_sender_count_ -= message.is_with_sender() ? 1 : 0;
  message.state = State::lost;
  message.failure = failure;
  if (!keep && !message.claimed) {
    unfile(message);
  }
}

Completion MessageReceiver::describe(uint64_t tag, const MessageInfo& info) const {
  return {.flags = info.completion_flags(),
          .size = info.size,
          .data = info.has_data() ? info.data : 0,
          .tag = tag,
          .source = shared_.config.sources ? shared_.routes.address_of(channel_) : FI_ADDR_NOTAVAIL};
}

void MessageReceiver::complete(PostedReceive& receive, size_t place, uint64_t tag, const MessageInfo& info,
                               Failure failure) {
  CompletionRequest request = receive.completion;
  Completion completion = describe(tag, info);
  completion.context = request.context;
  completion.buffer = receive.buffers.at(place).data();
  completion.failure = failure;
  if (const size_t room = receive.buffers.size() - place; failure) [[unlikely]] {
    completion.size = 0;
  } else if (info.size > room) [[unlikely]] {
    completion.size = room;
    completion.overflow = info.size - room;
    completion.failure = Failure::of(FI_ETRUNC, "a message of ", info.size, " bytes from ", channel_.name(),
                                     " was truncated to fit a buffer of ", room);
  } else if (shared_.config.source_errors && completion.source == FI_ADDR_NOTAVAIL) [[unlikely]] {
    completion.failure = introduce_sender();
  }
  const bool is_last_of_many = receive.multi && receive.spent && receive.arriving == 1;
  if (is_last_of_many && !receive.parting) [[unlikely]] {
    completion.flags |= FI_MULTI_RECV;
    request.entry = true;
  }
  if (!shared_.completions.is_closed()) [[likely]] {
    shared_.completions.report_receive(request, completion);
  }
  if (is_last_of_many && receive.parting) [[unlikely]] {
    MatchQueues::report_return(shared_.completions, receive);
  }
  shared_.queues.settle(receive);
}

Failure MessageReceiver::introduce_sender() {
  try {
    if (const auto& queue = shared_.completions.receives().queue()) {
      queue->introduce(channel_.introduction());
    }
  } catch (const std::bad_alloc&) {
    return {};  // The message is delivered as without FI_SOURCE_ERR.
  }
  return Failure::of(FI_EADDRNOTAVAIL, "the sender, ", channel_.name(),
                     ", is not in the address vector; err_data has its address");
}

void MessageReceiver::on_ended(Failure failure, bool orderly) {
  if (eager_ != nullptr) {
    const MessageInfo info = eager_->info;
    fail(*eager_, failure, !orderly);
    flow_.on_received(info);
  }
  while (!rendezvous_.empty()) {
    fail(rendezvous_.front(), failure, !orderly);
  }
  if (with_sender_count_ != 0) {
    shared_.queues.find_unexpected([&](UnexpectedMessage& message) {
      if (message.from == this && message.is_with_sender()) {
        lose(message, failure, !orderly);
      }
      return with_sender_count_ == 0;
    });
  }
  assert(with_sender_count_ == 0);
  ++link_number_;
}

void MessageReceiver::stop_receiving() {
  rendezvous_.abort_copies();
  for_each_matched([](IncomingMessage& message) { message.copy.local.clear(); });
}

void MessageReceiver::abandon_receives() {
  stop_receiving();
  rendezvous_.await_sender();
  for_each_matched([&](IncomingMessage& message) {
    shared_.completions.receives().release();
    shared_.queues.settle(*std::exchange(message.receive, nullptr));
  });
}

}  // namespace weft::core
