// How an inbox gets the payload of a message that did not come whole.
#include "core/inbox.hpp"
#include "core/worker.hpp"

namespace weft::core {

using link::Bulk;
using link::Failure;
using State = Envelope::State;

void Arrival::advance(size_t bytes) {
  arrived += bytes;
  if (left() == 0) {
    inbox->finish(*this);
  }
}

bool Inbox::on_payload(Bytes frame, size_t body_bytes) {
  wire::Transfer transfer{};
  const auto arrival = wire::take(frame, transfer) ? fetching_.find(transfer.id) : fetching_.end();
  if (arrival == fetching_.end() || frame.size() + body_bytes > arrival->left()) {
    return false;
  }
  peer_.feed(*arrival, frame, arrival->left());
  return true;
}

Arrival& Inbox::open(Arrival& arrival, uint64_t tag, const Summary& summary, uint64_t id) {
  arrival.inbox = this;
  arrival.receive = nullptr;
  arrival.envelope = nullptr;
  arrival.tag = tag;
  arrival.summary = summary;
  arrival.id = id;
  arrival.arrived = 0;
  arrival.copy.local.clear();
  arrival.copy.size = summary.size;
  return arrival;
}

void Inbox::direct(Arrival& arrival, Receive& receive) {
  worker_.receive_outlet().hold();
  arrival.receive = &receive;
  arrival.place = worker_.mailbox().commit(receive, arrival.summary.size);
  arrival.copy.local = receive.buffers.slice(arrival.place, arrival.summary.size);
}

void Inbox::get_payload(Arrival& arrival, const Bulk::Offer* offer) {
  arrival.copy.size = arrival.copy.local.size();
  if (offer == nullptr || arrival.copy.size == 0) {
    fetch(arrival);
    return;
  }
  arrival.copy.offer = *offer;
  if (peer_.link()->bulk()->admit_help(arrival.copy)) {
    send_transfer(wire::Kind::assist, arrival.id, arrival.copy.size,
                  link::bytes_of(Bulk::Offer::of(arrival.copy.local, offer->slot, offer->serial)));
  }
  pulling_.push_back(arrival);
  peer_.mark_busy();
}

void Inbox::fetch(Arrival& arrival) {
  if (!fetching_.insert(arrival).second) {
    peer_.violation("it used one name for two messages");
    pulling_.push_back(arrival);  // From where the end of the session fails it.
    return;
  }
  send_transfer(wire::Kind::fetch, arrival.id, arrival.copy.size);
}

bool Inbox::pump() {
  for (Arrival& arrival : pulling_) {
    const Bulk::Step step = peer_.link()->bulk()->pull(arrival.copy);
    if (step == Bulk::Step::done) {
      finish(arrival);
    } else if (step == Bulk::Step::failed) {
      link::delist<Queued>(arrival);
      fetch(arrival);
    }
    if (step != Bulk::Step::waiting) {
      return true;
    }
  }
  return false;
}

void Inbox::finish(Arrival& arrival) {
  peer_.count_received(arrival.summary.size);
  if (arrival.id != 0) {
    send_transfer(wire::Kind::finish, arrival.id, 0);
  } else if (arrival.envelope != nullptr) {
    arrival.envelope->state = State::stored;
  } else {
    free_credit(arrival.summary);
  }
  if ((arrival.summary.flags & wire::wants_answer) != 0) {
    peer_.replies().acknowledge();
  }
  retire(arrival, {});
}

void Inbox::retire(Arrival& arrival, Failure failure) {
  if (arrival.receive != nullptr) {
    Receive& receive = *arrival.receive;
    worker_.receive_outlet().release();
    if (worker_.is_closing() && worker_.shares_mailbox() && !receive.multi && receive.sequence != 0) {
      worker_.mailbox().reopen(worker_, receive);
    } else {
      worker_.report_receive(peer_, receive, arrival.place, arrival.tag, arrival.summary, failure);
    }
  }
  eager_ = eager_ == &arrival ? nullptr : eager_;
  link::delist<Queued>(arrival);
  static_cast<ById&>(arrival).unlink();
  worker_.arrivals().give(arrival);
}

bool Inbox::holds_receives() const {
  return (eager_ != nullptr && eager_->receive != nullptr) || !fetching_.empty() || !pulling_.empty();
}

void Inbox::stop_receiving() {
  for (const Arrival& arrival : pulling_) {
    peer_.link()->bulk()->abort(arrival.copy);
  }
  for_each_arrival([](Arrival& arrival) { arrival.copy.local.clear(); });
}

void Inbox::abandon_receives() {
  stop_receiving();
  if (!pulling_.empty()) {
    peer_.link()->bulk()->await_helper();
  }
  for_each_arrival([&](Arrival& arrival) {
    worker_.receive_outlet().release();
    worker_.mailbox().settle(*std::exchange(arrival.receive, nullptr));
  });
}

}  // namespace weft::core
