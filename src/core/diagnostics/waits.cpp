#include "core/diagnostics/waits.hpp"

namespace weft::core {

// The answer to an inquiry has room for no more.
void Waits::note(const Wait& wait) {
  constexpr size_t waits_max = 4;
  if (waits_.size() < waits_max &&
      std::none_of(waits_.begin(), waits_.end(), [&](const Wait& other) { return other.peer == wait.peer; })) {
    waits_.push_back(wait);
  }
}

// Untagged receives are buffers that an MPI keeps posted.
void Waits::add(Context& context) {
  const std::lock_guard lock(*context.lock());
  if (!context.is_started()) {
    return;
  }
  has_sleeper_ |= context.completions().has_sleeper();
  for (const Pattern& receive : context.queues().matcher(true).posted()) {
    const link::Session* const source = context.sessions().find({receive.source, 0});
    // A synchronous send waits as an empty receive. That of weft's pml has a ticket in place of the tag. Those of MPICH
    // and mtl ofi are their only receives that ignore no bit.
    const bool has_ticket = context.config().has_pml_tags && receive.tag >> 32 == UINT32_MAX;
    const bool is_send = has_ticket || (!context.config().has_pml_tags && receive.ignore == 0 &&
                                        static_cast<const PostedReceive&>(receive).buffers.size() == 0);
    const bool is_any_tag = has_ticket || (receive.ignore & 1) != 0;
    note({is_send ? 's' : 'r', source != nullptr ? source->rank() : -1, receive.source,
          is_any_tag ? std::nullopt : std::optional(static_cast<uint32_t>(receive.tag))});
  }
  for_each_peer(context.sessions(), [&](Peer& peer) {
    moves_ += peer.traffic.sent_messages + peer.traffic.received_messages;
    accesses_ += peer.traffic.one_sided;
    peer.receiver().for_each_matched([&](const IncomingMessage& message) {
      note({'r', peer.rank(), peer.key().identity, static_cast<uint32_t>(message.tag)});
    });
    peer.transmit_queue().for_each([&](const Operation& operation) {
      const bool is_tagged = operation.kind == Request::Kind::tagged;
      note({operation.is_message() ? 's' : 'o', peer.rank(), peer.key().identity,
            is_tagged ? std::optional(static_cast<uint32_t>(operation.tag)) : std::nullopt});
    });
  });
}

os::Text Waits::describe() const {
  os::Text text("moves=", moves_ % 1'000'000, " rma=", accesses_ % 1'000'000);
  for (size_t index = 0; const Wait& wait : waits_) {
    text << " w" << index++ << "=" << std::string_view(&wait.kind, 1) << "," << wait.rank << "," << os::Hex{wait.peer}
         << "," << (wait.tag ? os::Text(os::Hex{*wait.tag}) : os::Text());
  }
  return text;
}

}  // namespace weft::core
