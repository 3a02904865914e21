#include "core/mailbox.hpp"

#include "core/worker.hpp"

namespace weft::core {
namespace {

using link::Failure;

// A message that would fit an empty buffer is not cut short for the sake of a used one.
bool is_too_full(const Receive& receive, size_t size) {
  return receive.multi && receive.used != 0 && size > receive.buffers.size() - receive.used;
}

uint64_t flags_of(bool tagged) { return FI_RECV | (tagged ? FI_TAGGED : FI_MSG); }

}  // namespace

Mailbox::~Mailbox() { drop_receives(); }

template <typename Visit>
void Mailbox::for_each_receive(Visit visit) {
  for (Matcher& matcher : matchers_) {
    for (auto next = matcher.posted().begin(); next != matcher.posted().end();) {
      if (visit(static_cast<Receive&>(*next++))) {
        return;
      }
    }
  }
}

int Mailbox::post(Worker& worker, const Posting& posting, Identity source) {
  worker.receive_outlet().ensure();
  Receive& receive = receives_.take();
  receive.tag = posting.tag;
  receive.ignore = posting.ignore;
  receive.source = source;
  receive.notice.assign(posting.notice);
  receive.tagged = posting.tagged;
  receive.multi = (posting.flags & FI_MULTI_RECV) != 0;
  receive.posted = true;
  receive.spent = false;
  receive.used = receive.arriving = 0;
  receive.parting = {};
  receive.buffers.assign(posting.buffers);
  Matcher& queue = matcher(posting.tagged);
  if ((posting.flags & (FI_PEEK | FI_CLAIM)) != 0 || !queue.unexpected().empty()) [[unlikely]] {
    return post_unusual(worker, posting, receive);
  }
  queue.post(receive);
  return 0;
}

[[gnu::noinline]] int Mailbox::post_unusual(Worker& worker, const Posting& posting, Receive& taken) {
  auto receive = receives_.lease(taken);
  worker.receive_outlet().ensure();
  receive->posted = false;
  if ((posting.flags & FI_PEEK) != 0) {
    peek(worker, posting, *receive);
    return 0;
  }
  if ((posting.flags & FI_CLAIM) != 0) {
    const int result = claim(posting, *receive);
    if (result == 0 && (posting.flags & FI_DISCARD) == 0) {
      (void)receive.release();
    }
    return result;
  }
  Matcher& queue = matcher(posting.tagged);
  receive->sequence = queue.next_sequence();
  if (!take_unexpected(worker, *receive)) {
    receive->posted = true;
    queue.post(*receive);
  }
  (void)receive.release();
  return 0;
}

// True if that has used the receive up. It throws only before the first message.
bool Mailbox::take_unexpected(Worker& worker, Receive& receive) {
  while (auto* envelope = static_cast<Envelope*>(matcher(receive.tagged).find_unexpected(receive))) {
    if (is_too_full(receive, envelope->summary.size)) {
      give_up(worker, receive, {});
      return true;
    }
    const bool is_last = would_fill(receive, envelope->summary.size);  // After which the receive may be gone.
    try {
      if (envelope->peer->inbox().deliver(*envelope, receive) && is_last) {
        return true;
      }
    } catch (const std::bad_alloc&) {
      if (receive.used == 0) {
        throw;
      }
      give_up(worker, receive, {});
      return true;
    }
  }
  return false;
}

Receive* Mailbox::match(Worker& worker, uint64_t tag, Identity source, const Summary& summary) {
  for (;;) {
    auto* receive = static_cast<Receive*>(matcher(summary.is_tagged()).find_posted(tag, source));
    if (receive == nullptr || !is_too_full(*receive, summary.size)) {
      return receive;
    }
    give_up(worker, *receive, {});
  }
}

// Hands a buffer back without a message. While messages are still arriving in it, the last of them does that.
void Mailbox::give_up(Worker& worker, Receive& receive, Failure failure) {
  close(receive);
  receive.parting = failure;
  if (receive.arriving == 0) {
    worker.report_return(receive);
    receives_.give(receive);
  }
}

void Mailbox::reopen(Worker& worker, Receive& receive) {
  receive.arriving = receive.multi ? receive.arriving : 0;
  receive.spent = false;
  try {
    if (!take_unexpected(worker, receive)) {
      receive.posted = true;
      matcher(receive.tagged).restore(receive);
    }
  } catch (const std::bad_alloc&) {
    give_up(worker, receive, Failure::plain(FI_ENOMEM));
  }
}

void Mailbox::peek(Worker& worker, const Posting& posting, const Pattern& pattern) {
  Matcher& queue = matcher(posting.tagged);
  auto* const envelope = static_cast<Envelope*>(queue.find_unexpected(pattern));
  if (envelope == nullptr) {
    worker.receive_outlet().ensure();
    missed_peeks_ = {missed_peeks_.count + 1, pattern.source};
    worker.receive_outlet().push(
        {.context = posting.notice.context,
         .flags = flags_of(posting.tagged),
         .tag = posting.tag,
         .failure = peek_failure_ ? std::exchange(peek_failure_, {}) : Failure::plain(FI_ENOMSG)});
    return;
  }
  Inbox& inbox = envelope->peer->inbox();
  inbox.show(*envelope, posting.notice);
  if ((posting.flags & FI_DISCARD) != 0) {
    inbox.discard(*envelope);
  } else if ((posting.flags & FI_CLAIM) != 0) {
    queue.remove(*envelope);
    envelope->claimed = true;
    envelope->claimant = posting.notice.context;
    claimed_.push_back(*envelope);
  }
}

int Mailbox::claim(const Posting& posting, Receive& receive) {
  for (Label& label : claimed_) {
    if (auto& envelope = static_cast<Envelope&>(label); envelope.claimant == posting.notice.context) {
      Inbox& inbox = envelope.peer->inbox();
      if ((posting.flags & FI_DISCARD) != 0) {
        inbox.show(envelope, posting.notice);
        inbox.discard(envelope);
      } else {
        receive.multi = false;
        receive.sequence = 0;
        inbox.deliver(envelope, receive);
      }
      return 0;
    }
  }
  return -FI_EINVAL;
}

void Mailbox::remove(Envelope& envelope) {
  if (envelope.claimed) {
    link::delist<Queued>(envelope);
  } else {
    matcher(envelope.summary.is_tagged()).remove(envelope);
  }
  envelope.storage.trim();
  envelopes.give(envelope);
}

bool Mailbox::cancel(Worker& worker, const void* context) {
  bool found = false;
  for_each_receive([&](Receive& receive) {
    if ((found = receive.notice.context == context)) {
      give_up(worker, receive, Failure::plain(FI_ECANCELED));
    }
    return found;
  });
  return found;
}

bool Mailbox::awaits(Identity source) {
  bool found = false;
  for_each_receive([&](const Receive& receive) { return found = receive.source == source; });
  return found;
}

void Mailbox::fail_receives(Worker& worker, Identity source, Failure failure) {
  for_each_receive([&](Receive& receive) {
    if (receive.source == source) {
      give_up(worker, receive, failure);
    }
    return false;
  });
}

void Mailbox::rename_source(Worker& worker, Identity before, Identity after) {
  List<Receive, Queued> renamed;
  for_each_receive([&](Receive& receive) {
    if (receive.source == before) {
      matcher(receive.tagged).remove(receive);
      receive.posted = false;
      receive.source = after;
      renamed.push_back(receive);
    }
    return false;
  });
  while (Receive* receive = link::take_first(renamed)) {
    reopen(worker, *receive);
  }
}

void Mailbox::drop_receives() {
  for_each_receive([&](Receive& receive) {
    close(receive);
    if (receive.arriving == 0) {
      receives_.give(receive);
    }
    return false;
  });
}

}  // namespace weft::core
