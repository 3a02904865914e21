#include "sim/ledger.hpp"

#include <cstdio>
#include <cstdlib>
#include <functional>

#include "link/handshake/handshake.hpp"

namespace weft::sim {
namespace {

using Kind = Record::Kind;

constexpr size_t payload_starts = 4093;

void require(bool holds, const Record& record, const char* complaint) {
  if (!holds) {
    fail(os::Text(complaint, ": ", record.text()));
  }
}

uint64_t counter_in(const std::vector<std::byte>& memory) {
  uint64_t counter = 0;
  std::memcpy(&counter, memory.data(), sizeof counter);
  return counter;
}

}  // namespace

void fail(const os::Text& what) {
  std::fprintf(stderr, "%s\n", what.c_str());
  std::_Exit(1);
}

os::Text Record::text() const {
  constexpr std::array names{"send",      "write",   "read",          "add",  "fetch-add",
                             "wrong key", "receive", "multi-receive", "peek", "claim"};
  return os::Text(names[static_cast<size_t>(kind)], " ", id, " of rank ", rank, " with peer ",
                  static_cast<int64_t>(peer), ", ", size, " bytes, tag ", tag, ", flags 0x", os::Hex{flags},
                  quiet ? ", quiet" : "", ended ? ", ended with " : ", not ended, ", error);
}

Ledger::Ledger(Random& random, size_t bytes_max) : noise_(bytes_max + payload_starts) {
  std::generate(noise_.begin(), noise_.end(), [&] { return static_cast<std::byte>(random.next()); });
}

Record& Ledger::open(Kind kind, size_t rank) {
  return records_.emplace_back(Record{.kind = kind, .id = records_.size(), .rank = rank});
}

link::Bytes Ledger::payload(const Record& record) const {
  return link::Bytes(noise_).subspan(record.id % payload_starts, record.size);
}

bool Ledger::is_troubled(size_t rank, fi_addr_t peer) const {
  return peer == FI_ADDR_UNSPEC
             ? std::any_of(fates.begin(), fates.end(), std::mem_fn(&Fate::is_troubled))
             : fates[rank].is_troubled() || fates[peer].is_troubled() || severed_.contains({rank, peer});
}

bool Ledger::hear(size_t rank, fi_addr_t peer, link::Failure failure) {
  const os::Text text = link::Failure::explain(failure.detail);
  constexpr std::string_view name = "process1";  // And three digits.
  if (const size_t at = text.view().find(name); at != std::string_view::npos) {
    std::from_chars(text.c_str() + at + name.size(), text.c_str() + at + name.size() + 3, peer);
  }
  const bool is_severed = text.view().find(link::severed_reason) != std::string_view::npos;
  bool is_excused = false;
  for (size_t other = 0; other < fates.size(); ++other) {
    if (peer != other && peer != FI_ADDR_UNSPEC) {
      continue;
    }
    told_.emplace(rank, other);
    is_excused |= is_troubled(rank, other);
    if (is_severed && (is_troubled(rank, other) || fates[rank].was_ever_troubled || fates[other].was_ever_troubled)) {
      severed_.insert({{rank, other}, {other, rank}});
      is_excused = true;
    }
  }
  return is_excused;
}

Record* Ledger::on_completion(size_t rank, const core::Completion& completion) {
  const int code = completion.failure.code;
  if (completion.context == nullptr) {
    if (code == 0 || !hear(rank, FI_ADDR_UNSPEC, completion.failure)) {
      fail(os::Text("rank ", rank, " lost a message: ", link::Failure::explain(completion.failure.detail)));
    }
    ++reported_losses_[rank];
    return nullptr;
  }
  Record& record = *static_cast<Record*>(completion.context);
  require(record.rank == rank && !record.ended && (!record.quiet || code != 0), record, "one ending too many");
  record.ended = record.kind != Kind::multi_receive || (completion.flags & FI_MULTI_RECV) != 0;
  if (code != 0 && code != FI_ETRUNC) {
    on_error(record, completion.failure);
  } else if (record.is_receiving()) {
    if ((completion.flags & FI_RECV) != 0) {
      on_message(record, completion);
    }
  } else {
    require(record.kind != Kind::bad_key, record, "a wrong key was accepted");
    require(record.expected.empty() || is_troubled(rank, record.peer) || record.buffer.starts_with(record.expected),
            record, "wrong bytes came back");
    if (record.kind == Kind::add || record.kind == Kind::fetch_add) {
      --window(rank, record.peer).unconfirmed_adds;
    }
  }
  if (record.ended) {
    record.is_receiving() ? record.buffer.release() : record.buffer.spoil();
    record.expected = std::vector<std::byte>();
  }
  return &record;
}

void Ledger::on_error(Record& record, link::Failure failure) {
  record.error = failure.code;
  // A plain receive outlives the cancellation of the message that it had matched; the other kinds cannot.
  const bool may_be_cancelled = record.cancelled || (sends_are_cancelled && record.kind > Kind::receive);
  if ((failure.code == FI_ECANCELED && may_be_cancelled) || (failure.code == FI_ENOMSG && record.kind == Kind::peek) ||
      (failure.code == FI_EKEYREJECTED && record.kind == Kind::bad_key)) {
    return;
  }
  ++errors;
  if (!hear(record.rank, record.peer, failure)) {
    fail(os::Text("an error between healthy peers: ", record.text(), ": ", link::Failure::explain(failure.detail)));
  }
}

void Ledger::on_message(Record& receive, const core::Completion& completion) {
  require((completion.flags & FI_REMOTE_CQ_DATA) != 0 && completion.data < records_.size(), receive, "no such message");
  Record& send = records_[completion.data];
  require(send.kind == Kind::send && send.peer == receive.rank && send.id >= audited_, send, "a stray message");
  require(completion.tag == send.tag && completion.size + completion.overflow == send.size, send, "a wrong envelope");
  require(completion.source == send.rank ||
              (completion.source == FI_ADDR_NOTAVAIL && !fates[receive.rank].has_sources) ||
              fates[receive.rank].starved,
          send, "a wrong source");
  if (receive.kind == Kind::claim) {
    require(receive.match == &send, receive, "not the message that was claimed");
  } else {
    require(receive.accepts(send.tagged, send.tag) && (receive.peer == FI_ADDR_UNSPEC || receive.peer == send.rank),
            receive, "a wrong match");
    require(send.match == nullptr, send, "a message arrived twice");
    send.match = &receive;
  }
  if (receive.kind == Kind::peek) {
    receive.match = &send;
    return;
  }
  require(send.error != FI_ECANCELED, send, "a cancelled message arrived");
  require(completion.size == std::min(send.size, receive.size), receive, "a wrong truncation");
  const link::Bytes bytes = payload(send).first(completion.size);
  require(receive.kind == Kind::multi_receive
              ? std::equal(bytes.begin(), bytes.end(), static_cast<const std::byte*>(completion.buffer))
              : receive.buffer.starts_with(bytes),
          send, "wrong bytes arrived");
}

bool Ledger::is_unfinished(const Record& record) const {
  if (record.is_receiving()) {
    return false;
  }
  const Fate& own = fates[record.rank];
  if (!record.ended && !record.quiet) {
    return !own.is_gone();
  }
  if (!record.counts_as_complete() || record.match != nullptr || fates[record.peer].is_gone()) {
    return false;
  }
  // A message that was confirmed arrives whatever happens.
  return (record.flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)) != 0 || !is_loss_known(record);
}

// A rank without memory may have none for the entry.
bool Ledger::was_told(size_t rank, size_t peer) const { return told_.contains({rank, peer}) || fates[rank].starved; }

bool Ledger::is_loss_known(const Record& send) const {
  const Fate& sender = fates[send.rank];
  const bool sender_knows = was_told(send.rank, send.peer) || sender.reported_loss;
  const bool receiver_knows = was_told(send.peer, send.rank);
  if (sender.is_gone()) {
    return sender.killed || sender_knows || receiver_knows;
  }
  // A host and port that never answered names no endpoint to tell.
  return sender_knows && (receiver_knows || send.rank == send.peer || (has_open_addresses && send.error != 0));
}

const Record* Ledger::find_unfinished(std::optional<size_t> rank) {
  while (finished_ < records_.size() && !is_unfinished(records_[finished_])) {
    ++finished_;
  }
  for (size_t id = finished_; id < records_.size(); ++id) {
    const Record& record = records_[id];
    if ((!rank || record.peer == rank ||
         (record.rank == rank && ((!record.ended && !record.quiet) || is_troubled(record.rank, record.peer)))) &&
        is_unfinished(record)) {
      return &record;
    }
  }
  return nullptr;
}

void Ledger::audit() {
  audit_messages();
  audit_holes();
  audit_windows();
  audited_ = records_.size();
  reported_losses_.clear();
  std::erase_if(told_, [&](const auto& pair) {
    return !severed_.contains(pair) && !holed_.contains(pair) && !holed_.contains({pair.second, pair.first});
  });
  for (Fate& fate : fates) {
    fate.was_ever_troubled |= fate.is_troubled();
    fate.starved = fate.cut_off = false;
  }
}

void Ledger::audit_messages() {
  // For each pair and tag (the last stands for untagged): the latest request that has taken a message.
  std::map<std::pair<size_t, size_t>, std::array<size_t, Record::tag_count + 1>> latest;
  for (size_t id = audited_; id < records_.size(); ++id) {
    const Record& send = records_[id];
    if (send.kind != Kind::send) {
      continue;
    }
    if (send.match == nullptr) {
      const bool may_vanish = fates[send.rank].is_gone() || fates[send.peer].is_gone() || fates[send.rank].starved ||
                              fates[send.peer].starved;
      require(!send.quiet || send.ended || may_vanish || --reported_losses_[send.rank] >= 0, send,
              "an inject was lost without a word");
      continue;
    }
    auto& postings = latest[{send.rank, send.peer}];
    // A receive whose message was cancelled takes the next one that is free, which may be behind a later receive's.
    for (uint64_t tag = 0; tag < postings.size() && !sends_are_cancelled; ++tag) {
      require(
          !send.match->accepts(tag != Record::tag_count, tag % Record::tag_count) || postings[tag] <= send.match->id,
          send, "a message overtook another");
    }
    size_t& request = postings[send.tagged ? send.tag : Record::tag_count];
    request = std::max(request, send.match->id);
  }
}

void Ledger::audit_holes() {
  for (size_t id = audited_; id < records_.size(); ++id) {
    const Record& send = records_[id];
    if (send.kind != Kind::send) {
      continue;
    }
    if (send.match != nullptr) {
      require(!holed_.contains({send.rank, send.peer}), send, "a message passed one that was complete and then lost");
    } else if (send.counts_as_complete() && !fates[send.peer].is_gone()) {
      holed_.emplace(send.rank, send.peer);
    }
  }
}

void Ledger::audit_windows() {
  for (auto& [pair, window] : windows_) {
    const os::Text name("rank ", pair.first, "'s window on rank ", pair.second);
    if (counter_in(window.model) - counter_in(window.memory) > window.unconfirmed_adds) {
      fail(os::Text("an atomic was lost or applied twice in ", name));
    }
    if (!is_troubled(pair.first, pair.second) && window.memory != window.model) {
      fail(os::Text("wrong bytes in ", name));
    }
    window.model = window.memory;
    window.unconfirmed_adds = 0;
  }
}

}  // namespace weft::sim
