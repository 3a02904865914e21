#pragma once

#include "pmi/connection.hpp"

/// Hydra does not tell a rank what the others run, so in `weft exec ./app : weft exec script` the script's ranks begin
/// a bridge while the others do not. The bridge's first barrier then meets the program's. Each kind of rank leaves a
/// mark before that barrier and looks for the other's after it. If both are there, that barrier does not count, and no
/// rank is bridged.
namespace weft::pmi {

enum class RankKind : uint8_t { direct, bridged };

/// `server` speaks PMI-1, and has no request open.
void leave_mark(Connection& server, RankKind kind);
bool finds_mark(Connection& server, RankKind kind);

}  // namespace weft::pmi
