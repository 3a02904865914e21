#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pmi/connection.hpp"
#include "pmi/launcher.hpp"

namespace weft::pmi {

/// Lets a program talk to a launcher of its own wire protocol, so that it gets all that the launcher offers.
struct Relay {
  Launcher::Kind launcher = Launcher::Kind::none;
  /// The words to put before each command that the program spawns. The launcher would start it without them.
  std::vector<std::string> spawn_prefix;

  /// Passes on requests and replies, until `keeps` is true of a request, which is returned instead.
  /// Empty once either side has gone.
  std::optional<Message> run(Connection& program, Connection& server,
                             const std::function<bool(const Message&)>& keeps) const;

  /// The text of a PMI-1 spawn request, with the prefix before its command.
  std::string prefixed(const Message& spawn) const;
  std::string prefixed_in_pmi2(const Message& spawn) const;
};

}  // namespace weft::pmi
