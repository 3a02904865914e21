#include "core/flow/inbound_flow.hpp"

#include "core/flow/flow_control.hpp"

namespace weft::core {

void InboundFlow::open() {
  control_.add(*this);
  give_credit(window_.open(control_.budget()));
}

void InboundFlow::close() {
  window_.close(control_.budget());
  control_.remove(*this);
}

[[gnu::noinline]] void InboundFlow::return_credit() {
  if (const size_t bytes = window_.renew(control_.budget()); bytes != 0) {
    give_credit(bytes);
  }
}

void InboundFlow::give_credit(size_t bytes, uint8_t flags) {
  sender_.send_control({.kind = wire::Kind::credit, .flags = flags, .count = static_cast<uint32_t>(bytes)});
  control_.on_demand();
}

void InboundFlow::on_received_late(const MessageInfo& info) { control_.budget().take_back(info.credit()); }

void InboundFlow::on_unexpected(const MessageInfo& info) {
  Budget& budget = control_.budget();
  budget.add_envelope(info.injected_bytes());
  if (info.is_deferred()) [[unlikely]] {
    ++deferred_count_;
    control_.on_deferred(*this);
  }
  if (++unexpected_count_ >= budget.limits().envelopes_of_innocent && budget.is_over_cap()) [[unlikely]] {
    control_.pause(*this);
  }
}

void InboundFlow::on_unexpected_gone(const MessageInfo& info) {
  assert(unexpected_count_ != 0);
  control_.budget().remove_envelope(info.injected_bytes());
  --unexpected_count_;
  control_.on_taken(*this);
  if (info.is_deferred()) [[unlikely]] {
    on_deferred_gone();
  }
}

bool InboundFlow::may_pull() const { return control_.may_pull(); }

void InboundFlow::on_pulled(MessageInfo& info) {
  info.flags = (info.flags & ~wire::deferred) | wire::injected;
  control_.budget().add_pulled(info.size);
  on_deferred_gone();
}

void InboundFlow::on_deferred_gone() {
  if (--deferred_count_ == 0) {
    link::delist<Deferring>(*this);
  }
}

void InboundFlow::on_want_credit(size_t needed) {
  give_credit(window_.covers(needed) ? 0 : window_.widen(control_.budget(), needed), wire::is_reply);
}

bool InboundFlow::on_surrender(size_t bytes) {
  if (!window_.covers(bytes)) {
    return false;
  }
  window_.surrender(control_.budget(), bytes);
  return true;
}

}  // namespace weft::core
