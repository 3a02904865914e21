#include "cli/doctor/links.hpp"

#include <set>

#include "os/socket_address.hpp"

namespace weft::cli::doctor {
namespace {

using Subnet = std::pair<os::Ip, unsigned>;

Subnet subnet_of(const LinkEnd& end) {
  auto ip = os::Ip::parse(end.address).value_or(os::Ip());
  for (size_t bit = end.prefix_bits; bit < 8 * ip.bytes.size(); ++bit) {
    ip.bytes.at(bit / 8) &= static_cast<uint8_t>(~(0x80U >> bit % 8));
  }
  return {ip, end.prefix_bits};
}

/// The ends of `own` by subnet, IPv4 first, without the addresses that `other` has too.
std::map<Subnet, std::vector<LinkEnd>> ends_facing(const Card& own, const Card& other) {
  std::map<Subnet, std::vector<LinkEnd>> ends;
  for (const auto& end : own.link_ends) {
    if (std::none_of(other.link_ends.begin(), other.link_ends.end(),
                     [&](const LinkEnd& theirs) { return theirs.address == end.address; })) {
      ends[subnet_of(end)].push_back(end);
    }
  }
  return ends;
}

/// One for each pair of interfaces, however many subnets they share. Several in one subnet are paired in their order.
std::vector<Link> links_between(std::span<const Card> cards, int from, int to) {
  const auto& caller = cards[static_cast<size_t>(from)];
  const auto& called = cards[static_cast<size_t>(to)];
  auto far_ends = ends_facing(called, caller);
  std::vector<Link> links;
  std::set<std::pair<std::string, std::string>> joined;
  for (const auto& [subnet, ours] : ends_facing(caller, called)) {
    const auto& theirs = far_ends[subnet];
    for (size_t place = 0; !theirs.empty() && place < std::max(ours.size(), theirs.size()); ++place) {
      const Link link{from, to, ours[place % ours.size()], theirs[place % theirs.size()]};
      if (joined.emplace(link.from_end.interface, link.to_end.interface).second) {
        links.push_back(link);
      }
    }
  }
  return links;
}

}  // namespace

std::vector<Link> choose_links(std::span<const Card> cards) {
  std::map<Subnet, std::vector<int>> rings;
  std::set<std::string_view> led;
  for (int rank = 0; const auto& card : cards) {
    if (!card.address.empty() && led.insert(card.host).second) {
      for (const auto& end : card.link_ends) {
        rings[subnet_of(end)].push_back(rank);
      }
    }
    ++rank;
  }
  std::set<std::pair<int, int>> pairs;
  for (const auto& [subnet, ring] : rings) {
    for (size_t place = 0; place < ring.size(); ++place) {
      pairs.emplace(ring[place], ring[(place + 1) % ring.size()]);
    }
  }
  // A node that is paired with itself has all its addresses in common, and so no link.
  std::vector<Link> chosen;
  for (const auto& [from, to] : pairs) {
    if (const auto links = links_between(cards, from, to); links.size() > 1) {
      chosen.insert(chosen.end(), links.begin(), links.end());
    }
  }
  return chosen;
}

}  // namespace weft::cli::doctor
