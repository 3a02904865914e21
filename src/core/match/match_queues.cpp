#include "core/match/match_queues.hpp"

namespace weft::core {
namespace {

using link::Failure;

// A message that would fit an empty buffer is not cut short for the sake of a used one.
bool is_too_full(const PostedReceive& receive, size_t size) {
  return receive.multi && receive.used != 0 && size > receive.buffers.size() - receive.used;
}

uint64_t flags_of(bool tagged) { return FI_RECV | (tagged ? FI_TAGGED : FI_MSG); }

}  // namespace

MatchQueues::~MatchQueues() { drop_receives(); }

int MatchQueues::post(Completions& completions, const ReceiveRequest& request, Identity source) {
  auto receive = receives_.lease(prepare(receives_.take(), request, source));
  completions.receives().ensure();
  receive->posted = false;
  if ((request.flags & FI_PEEK) != 0) {
    peek(completions, request, *receive);
    return 0;
  }
  if ((request.flags & FI_CLAIM) != 0) {
    const int result = claim(request, *receive);
    if (result == 0 && (request.flags & FI_DISCARD) == 0) {
      (void)receive.release();
    }
    return result;
  }
  Matcher& queue = matcher(request.tagged);
  receive->sequence = queue.next_sequence();
  if (!take_unexpected(completions, *receive)) {
    receive->posted = true;
    queue.post(*receive);
  }
  (void)receive.release();
  return 0;
}

// Gives a receive the unexpected messages that it matches, and returns whether that has used it up. This throws only
// before the first message.
bool MatchQueues::take_unexpected(Completions& completions, PostedReceive& receive) {
  bool has_taken = receive.used != 0;  // An empty message uses none of the buffer.
  while (auto* message = static_cast<UnexpectedMessage*>(matcher(receive.tagged).find_unexpected(receive))) {
    if (is_too_full(receive, message->info.size)) {
      give_up(completions, receive, {});
      return true;
    }
    const bool is_last = would_fill(receive, message->info.size);  // After which the receive may be gone.
    try {
      const bool took = message->from->deliver(*message, receive);
      if (took && is_last) {
        return true;
      }
      has_taken |= took;
    } catch (const std::bad_alloc&) {
      if (!has_taken) {
        throw;
      }
      give_up(completions, receive, {});
      return true;
    }
  }
  return false;
}

PostedReceive* MatchQueues::match(Completions& completions, uint64_t tag, Identity source, const MessageInfo& info) {
  for (;;) {
    auto* receive = static_cast<PostedReceive*>(matcher(info.is_tagged()).find_posted(tag, source));
    if (receive == nullptr || !is_too_full(*receive, info.size)) {
      return receive;
    }
    give_up(completions, *receive, {});
  }
}

// Hands a buffer back without a message. While messages are still arriving in it, the last of them does that.
void MatchQueues::give_up(Completions& completions, PostedReceive& receive, Failure failure) {
  close(receive);
  receive.parting = failure;
  if (receive.arriving == 0) {
    report_return(completions, receive);
    receives_.give(receive);
  }
}

void MatchQueues::reopen(Completions& completions, PostedReceive& receive) {
  receive.arriving = receive.multi ? receive.arriving : 0;
  receive.spent = false;
  try {
    if (!take_unexpected(completions, receive)) {
      receive.posted = true;
      matcher(receive.tagged).restore(receive);
    }
  } catch (const std::bad_alloc&) {
    give_up(completions, receive, Failure::plain(FI_ENOMEM));
  }
}

void MatchQueues::peek(Completions& completions, const ReceiveRequest& request, const Pattern& pattern) {
  Matcher& queue = matcher(request.tagged);
  auto* const message = static_cast<UnexpectedMessage*>(queue.find_unexpected(pattern));
  if (message == nullptr) {
    completions.receives().ensure();
    missed_peeks_ = {missed_peeks_.count + 1, pattern.source};
    completions.receives().push(
        {.context = request.completion.context,
         .flags = flags_of(request.tagged),
         .tag = request.tag,
         .failure = peek_failure_ ? std::exchange(peek_failure_, {}) : Failure::plain(FI_ENOMSG)});
    return;
  }
  MessageSource& from = *message->from;
  from.show(*message, request.completion);
  if ((request.flags & FI_DISCARD) != 0) {
    from.discard(*message);
  } else if ((request.flags & FI_CLAIM) != 0) {
    queue.remove(*message);
    message->claimed = true;
    message->claimant = request.completion.context;
    claimed_.push_back(*message);
  }
}

int MatchQueues::claim(const ReceiveRequest& request, PostedReceive& receive) {
  for (Envelope& envelope : claimed_) {
    if (auto& message = static_cast<UnexpectedMessage&>(envelope); message.claimant == request.completion.context) {
      MessageSource& from = *message.from;
      if ((request.flags & FI_DISCARD) != 0) {
        from.show(message, request.completion);
        from.discard(message);
      } else {
        receive.multi = false;
        receive.sequence = 0;
        from.deliver(message, receive);
      }
      return 0;
    }
  }
  return -FI_EINVAL;
}

void MatchQueues::remove(UnexpectedMessage& message) {
  if (message.claimed) {
    link::delist<Queued>(message);
  } else {
    matcher(message.info.is_tagged()).remove(message);
  }
  message.storage.trim();
  spare_messages.give(message);
}

void MatchQueues::report_return(Completions& completions, const PostedReceive& receive) {
  const Completion completion{
      .context = receive.completion.context,
      .flags = (receive.parting ? flags_of(receive.tagged) : 0) | (receive.multi ? FI_MULTI_RECV : 0),
      .tag = receive.tag,
      .failure = receive.parting};
  if (receive.parting && !completions.is_closed()) {
    completions.report_receive(receive.completion, completion);
  } else {
    completions.receives().push(completion);
  }
}

bool MatchQueues::cancel(Completions& completions, const void* context) {
  bool found = false;
  find_posted([&](PostedReceive& receive) {
    if ((found = receive.completion.context == context)) {
      give_up(completions, receive, Failure::plain(FI_ECANCELED));
    }
    return found;
  });
  return found;
}

bool MatchQueues::awaits(Identity source) {
  bool found = false;
  find_posted([&](const PostedReceive& receive) { return found = receive.source == source; });
  return found;
}

void MatchQueues::fail_receives(Completions& completions, Identity source, Failure failure) {
  find_posted([&](PostedReceive& receive) {
    if (receive.source == source) {
      give_up(completions, receive, failure);
    }
    return false;
  });
}

void MatchQueues::rename_source(Completions& completions, Identity before, Identity after) {
  List<PostedReceive, Queued> renamed;
  find_posted([&](PostedReceive& receive) {
    if (receive.source == before) {
      matcher(receive.tagged).remove(receive);
      receive.posted = false;
      receive.source = after;
      renamed.push_back(receive);
    }
    return false;
  });
  while (PostedReceive* receive = link::take_first(renamed)) {
    reopen(completions, *receive);
  }
}

void MatchQueues::drop_receives() {
  find_posted([&](PostedReceive& receive) {
    close(receive);
    if (receive.arriving == 0) {
      receives_.give(receive);
    }
    return false;
  });
}

}  // namespace weft::core
