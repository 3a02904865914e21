#include "sim/rank.hpp"

#include <rdma/fi_domain.h>

namespace weft::sim {
namespace {

using Kind = Record::Kind;
using Request = core::Request;

constexpr size_t outstanding_max = 200;

}  // namespace

Rank::Rank(size_t number, std::unique_ptr<Process> process, Ledger& ledger, const Habits& habits)
    : shortage{process->host().world().random},
      number_(number),
      process_(std::move(process)),
      ledger_(ledger),
      habits_(habits),
      world_(process_->host().world()),
      random_(world_.random),
      sleeps_(random_.one_in(4)) {
  if (sleeps_) {
    process_->worker().hand_over();
  }
}

template <typename Call>
auto Rank::enter(Call call) {
  struct Note {
    Rank& rank;
    ~Note() { rank.ledger_.fates[rank.number_].starved |= std::exchange(rank.shortage.failures, 0) != 0; }
  } const note{*this};
  const HeapScope scope(&shortage);
  return call();
}

void Rank::act() {
  favourite_peer_ = random_.one_in(4) ? random_.below(ledger_.fates.size()) : favourite_peer_;
  if (ledger_.fates[favourite_peer_].is_gone() && !random_.one_in(8)) {
    favourite_peer_ = random_.below(ledger_.fates.size());
  }
  if (random_.one_in(habits_.cancel_odds)) {
    const auto& candidates = ledger_.sends_are_cancelled && random_.one_in(2) ? transmissions_ : receives_;
    const auto victim =
        candidates.lower_bound(ledger_.size() - random_.below(std::min<size_t>(ledger_.size(), 99) + 1));
    if (victim != candidates.end() && victim->second->kind != Kind::peek &&
        (victim->second->kind == Kind::send || victim->second->is_receiving())) {
      cancel(*victim->second);
    }
  } else if (random_.below(100) < habits_.receive_percent) {
    receives_.size() < outstanding_max ? receive() : receive_anything();
  } else if (transmissions_.size() < outstanding_max) {
    random_.one_in(3) ? access() : send();
  } else {
    receive_anything();
  }
}

size_t Rank::draw_size() {
  const size_t most = random_.one_in(habits_.large_odds) ? habits_.bytes_max : random_.pick({8U, 40U, 300U, 2500U});
  return random_.between(0, std::min(most, habits_.bytes_max));
}

Record& Rank::open(Kind kind, size_t size) {
  Record& record = ledger_.open(kind, number_);
  record.size = size;
  record.buffer = Buffer(size, kind != Kind::multi_receive && random_.one_in(3) ? random_.between(0, size) : size);
  return record;
}

void Rank::send() {
  Record& record = open(Kind::send, draw_size());
  record.buffer.fill(ledger_.payload(record));
  record.tagged = !random_.one_in(4);
  record.tag = record.tagged ? random_.below(Record::last_tag) : 0;
  record.flags = random_.pick<uint64_t>({0, 0, 0, FI_INJECT, FI_INJECT, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE});
  record.flags &= record.size > core::wire::inject_bytes_max ? ~FI_INJECT : ~uint64_t{0};
  record.quiet = record.flags == FI_INJECT && !random_.one_in(4);
  record.flags |= FI_REMOTE_CQ_DATA;
  transmit(record, {.kind = record.tagged ? Request::Kind::tagged : Request::Kind::message,
                    .tag = record.tag,
                    .data = record.id,
                    .local = record.buffer.parts()});
}

Record* Rank::send_last(size_t peer) {
  favourite_peer_ = peer;
  Record& record = open(Kind::send, 0);
  record.tagged = true;
  record.tag = Record::last_tag;
  record.flags = FI_REMOTE_CQ_DATA;
  return transmit(record, {.kind = Request::Kind::tagged, .tag = record.tag, .data = record.id}) ? &record : nullptr;
}

Record* Rank::receive_last(size_t peer) {
  Record& record = open(Kind::receive, 0);
  record.tagged = true;
  record.tag = Record::last_tag;
  record.peer = random_.one_in(2) ? peer : FI_ADDR_UNSPEC;
  return post(record, &record) ? &record : nullptr;
}

bool Rank::has_fence() const {
  return std::any_of(transmissions_.begin(), transmissions_.end(),
                     [](const auto& entry) { return (entry.second->flags & FI_FENCE) != 0; });
}

void Rank::access() {
  const Kind kind =
      random_.one_in(50) ? Kind::bad_key : random_.pick({Kind::write, Kind::read, Kind::add, Kind::fetch_add});
  const bool adds = kind == Kind::add || kind == Kind::fetch_add;
  Record& record = open(kind, adds ? sizeof(uint64_t) : draw_size());
  Window& window = ledger_.window(number_, favourite_peer_);
  const size_t offset = adds ? 0 : sizeof(uint64_t) + random_.between(0, habits_.bytes_max - record.size);
  const link::Room model = link::Room(window.model).subspan(offset, record.size);
  const size_t cut = adds ? record.size : random_.between(0, record.size);
  const uint64_t key = kind == Kind::bad_key ? UINT64_MAX : number_;
  const std::array<core::wire::Segment, 2> segments{{{offset, cut, key}, {offset + cut, record.size - cut, key}}};
  uint64_t one = 1;
  const iovec operand{&one, sizeof one};

  Request request{.kind = kind == Kind::read ? Request::Kind::read : Request::Kind::write,
                  .local = record.buffer.parts(),
                  .remote = std::span(segments).first(cut == record.size ? 1 : 2)};
  if (adds) {
    request.kind = kind == Kind::add ? Request::Kind::atomic : Request::Kind::fetching_atomic;
    request.datatype = FI_UINT64;
    request.operation = FI_SUM;
    request.local = {&operand, 1};
    request.result = record.buffer.parts().first(kind == Kind::add ? 0 : 2);
  }
  record.buffer.fill(ledger_.payload(record));
  if (kind == Kind::read || kind == Kind::fetch_add) {
    record.expected.assign(model.begin(), model.end());
  } else if (record.size <= core::wire::inject_bytes_max && random_.one_in(3)) {
    record.flags = FI_INJECT;
  }
  if (!transmit(record, request)) {
    return;
  }
  if (kind == Kind::write) {
    std::copy_n(ledger_.payload(record).begin(), record.size, model.begin());
  } else if (adds) {
    uint64_t counter = 0;
    std::memcpy(&counter, model.data(), sizeof counter);
    core::wire::put(model, counter + 1);
    ++window.unconfirmed_adds;
  }
}

bool Rank::transmit(Record& record, Request request) {
  record.peer = request.destination = favourite_peer_;
  record.flags |= random_.one_in(8) ? FI_MORE : 0;
  record.flags |= !record.quiet && random_.one_in(200) ? FI_FENCE : 0;
  request.flags = record.flags;
  request.size = record.size;
  request.completion = {.context = &record, .entry = !record.quiet};
  ssize_t result = -FI_EAGAIN;
  try {
    result = enter([&] { return process_->context().transmit(request); });
  } catch (const std::bad_alloc&) {
    result = -FI_ENOMEM;
  }
  if (result != 0 && result != -FI_EAGAIN && result != -FI_ENOMEM) {
    fail(os::Text("refused with ", result, ": ", record.text()));
  }
  if (result != 0) {
    ledger_.take_back();
    return false;
  }
  if ((record.flags & FI_INJECT) != 0) {
    record.buffer.spoil();
  }
  if (!record.quiet) {
    transmissions_[record.id] = &record;
  }
  return true;
}

void Rank::receive() {
  const Kind kind = random_.one_in(8) ? random_.pick({Kind::multi_receive, Kind::peek}) : Kind::receive;
  Record& record = open(kind, kind == Kind::peek ? 0 : random_.one_in(10) ? draw_size() : habits_.bytes_max);
  record.tagged = kind == Kind::peek || (kind == Kind::receive && !random_.one_in(5));
  if (record.tagged) {
    record.tag = random_.below(Record::last_tag);
    record.ignore = random_.pick<uint64_t>({0, 0, 1, UINT64_MAX});
  }
  record.peer = random_.one_in(3) ? favourite_peer_ : FI_ADDR_UNSPEC;
  record.flags = kind == Kind::multi_receive ? FI_MULTI_RECV : 0;
  record.flags |= kind == Kind::peek ? FI_PEEK | random_.pick<uint64_t>({FI_CLAIM, FI_DISCARD}) : 0;
  post(record, &record);
}

void Rank::receive_anything() {
  for (const bool tagged : {false, true}) {
    if (Record*& wildcard = wildcards_[tagged ? 1 : 0]; wildcard == nullptr || wildcard->ended) {
      Record& record = open(Kind::receive, habits_.bytes_max);
      record.tagged = tagged;
      record.ignore = tagged ? UINT64_MAX : 0;
      wildcard = post(record, &record) ? &record : nullptr;
    }
  }
}

bool Rank::post(Record& record, void* context) {
  const core::ReceiveRequest request{
      record.tagged, record.flags,  record.peer,          {.context = context, .entry = true},
      record.tag,    record.ignore, record.buffer.parts()};
  try {
    if (const ssize_t result = enter([&] { return process_->context().receive(request); }); result != 0) {
      fail(os::Text("refused with ", result, ": ", record.text()));
    }
  } catch (const std::bad_alloc&) {
    ledger_.take_back();
    return false;
  }
  receives_[record.id] = &record;
  return true;
}

// A claim that is refused for want of memory is tried again, with that much more of it.
void Rank::claim(Record& peek) {
  const size_t odds = shortage.odds;
  for (bool posted = false; !posted; shortage.odds = 0) {
    Record& record = open(Kind::claim, habits_.bytes_max);
    record.tagged = true;
    record.flags = FI_CLAIM;
    record.match = peek.match;
    claims_[&peek] = &record;
    posted = post(record, &peek);
  }
  shortage.odds = odds;
}

void Rank::cancel(Record& record) {
  record.cancelled = true;
  try {
    enter([&] { process_->context().cancel(&record); });
  } catch (const std::bad_alloc&) {
    record.cancelled = true;  // An earlier call may have got through.
  }
}

void Rank::cancel_receives() {
  for (const auto& entry : receives_) {
    cancel(*entry.second);
  }
}

bool Rank::poll() {
  bool worked = !sleeps_ && enter([&] { return process_->progress(static_cast<size_t>(number_) % 3); });
  while (auto completion = process_->next_completion()) {
    worked = true;
    if (const auto claimed = claims_.extract(completion->context)) {
      completion->context = claimed.mapped();
    }
    Record* const record = ledger_.on_completion(number_, *completion);
    if (record != nullptr && record->ended) {
      (record->is_receiving() ? receives_ : transmissions_).erase(record->id);
      if (record->kind == Kind::peek && record->match != nullptr && (record->flags & FI_CLAIM) != 0) {
        claim(*record);
      }
    }
  }
  if (sleeps_) {
    process_->announce_sleep();
  }
  return worked;
}

bool Rank::serve() {
  const bool turned = enter([&] { return process_->serve(); });
  if (!is_open()) {
    go_on_closing();
  }
  return turned;
}

void Rank::close(link::Farewell farewell) {
  poll();
  ledger_.fates[number_].closed = true;
  enter([&] { process_->context().begin_closing(farewell); });
  go_on_closing();
}

void Rank::go_on_closing() {
  core::Context& context = process_->context();
  if (!enter([&] { return context.linger(); })) {
    ledger_.fates[number_].reported_loss = static_cast<bool>(enter([&] { return context.conclude(); }));
    exit();
  }
}

void Rank::kill() {
  ledger_.fates[number_].killed = true;
  process_->kill();
  exit();
}

void Rank::exit() {
  core::Context& context = process_->context();
  enter([&] { context.stop(); });
  // A budget promises half of what it has left.
  if (context.flow_control().budget().promise(SIZE_MAX) != context.config().limits.budget_bytes / 2) {
    fail(os::Text("rank ", number_, " did not get all of its credit back"));
  }
  process_.reset();
  for (auto* records : {&receives_, &transmissions_}) {
    for (const auto& entry : std::exchange(*records, {})) {
      entry.second->buffer.spoil();
    }
  }
}

}  // namespace weft::sim
