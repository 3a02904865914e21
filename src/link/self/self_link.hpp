#pragma once

#include <vector>

#include "link/link.hpp"

namespace weft::link {

/// A context's link to itself: frames wait in memory until the next poll, and large payloads are copied once.
class SelfLink final : public Link {
 public:
  SelfLink(PollScheduler& scheduler, Receiver& receiver);

  Room reserve(size_t bytes, uintptr_t origin) override;
  void commit(size_t bytes, Commit how) override;
  size_t commit_lending(size_t bytes, Bytes body, Commit how) override;
  bool return_loans() override;
  void close(Farewell /*farewell*/) override { end({}); }
  bool has_unread() const override { return !is_dozing(); }

 private:
  struct Record {
    size_t frame_bytes;
    Bytes body;
  };
  /// Frames are written to one batch while the other is delivered, since delivering one frame may write another.
  struct Batch {
    std::vector<std::byte> bytes;
    size_t written = 0;
    size_t delivered = 0;
    size_t lent_bytes = 0;
  };

  bool poll() override;
  bool tick(Time /*now*/) override { return !is_dozing(); }
  bool is_dozing() const override { return writing_.written == 0 && delivering_.written == 0; }

  Batch writing_;
  Batch delivering_;
};

}  // namespace weft::link
