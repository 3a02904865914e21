#pragma once

#include <string>
#include <string_view>

#include "os/socket.hpp"

namespace weft::pmi {

/// PMIx lets a client get another node's data before any fence. The launcher's protocols carry data only in
/// collectives, so for that the nodes' servers ask each other, over TCP.
class DirectModex {
 public:
  /// Listens on a free port.
  DirectModex();

  /// What another node needs to ask this one. It holds a secret, without which a request gets no answer.
  std::string contact() const;
  /// Answers for the ranks of this node, whose PMIx server must be running. It never returns.
  void serve(const std::string& job) const;

  /// Waits until `rank` has committed, and gives its data in libpmix's packing. Throws if its node cannot be reached.
  static std::string fetch(std::string_view contact, int rank);

 private:
  os::Socket listener_;
  std::string secret_;
};

}  // namespace weft::pmi
