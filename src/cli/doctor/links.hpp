#pragma once

// Which links there are between nodes, and which of them to try.

#include <span>
#include <vector>

#include "cli/doctor/report.hpp"

namespace weft::cli::doctor {

/// This node's addresses that FI_WEFT_IFACE allows and that may lead to another node, also on interfaces that are down.
std::vector<LinkEnd> find_link_ends();

/// The links to try, the same in every rank. The first working rank of each node takes the next node in each of its
/// subnets, and tries all links to it if there are several. A lone link is the exchanges' business.
std::vector<Link> choose_links(std::span<const Card> cards);

}  // namespace weft::cli::doctor
