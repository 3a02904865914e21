#pragma once

#include "core/match/entries.hpp"
#include "core/protocol/id_set.hpp"
#include "link/link.hpp"

namespace weft::core {

/// A message whose payload is on its way: to a receive, to an unexpected message's storage, or to nowhere.
struct IncomingMessage final : link::Sink, Hook<Queued>, ById, Pooled {
  class Owner {
   public:
    virtual void on_arrived(IncomingMessage& message) = 0;

   protected:
    ~Owner() = default;
  };

  Owner* owner = nullptr;
  PostedReceive* receive = nullptr;
  UnexpectedMessage* unexpected = nullptr;
  Packer* packer = nullptr;  ///< That of its receive.
  size_t place = 0;          ///< In a multi-receive buffer.
  uint64_t tag = 0;
  MessageInfo info;
  uint64_t id = 0;  ///< Of its rendezvous; 0 for an eager message.
  size_t arrived = 0;
  link::Bulk::Copy copy;  ///< Its `local` and `size` serve payload in frames as well.

  size_t left() const { return copy.size - arrived; }
  Room room() override { return packer == nullptr ? copy.local.at(arrived) : Room(); }
  bool is_temporary() const override { return unexpected != nullptr; }
  void spill(Bytes bytes) override {
    if (packer != nullptr && arrived < copy.local.size()) {
      packer->unpack(bytes.first(std::min(bytes.size(), copy.local.size() - arrived)));
    }
  }
  void advance(size_t bytes) override {
    assert(bytes <= left());
    arrived += bytes;
    if (left() == 0) {
      owner->on_arrived(*this);
    }
  }
};

}  // namespace weft::core
