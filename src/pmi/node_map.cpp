#include "pmi/node_map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <unordered_map>

#include "pmi/wire.hpp"

namespace weft::pmi {
namespace {

// Old clients read the whole reply into a buffer of the size of a value.
constexpr size_t max_mapping_bytes = max_value_bytes - 64;

size_t run_length(std::span<const int> nodes) {
  const auto other = std::find_if(nodes.begin(), nodes.end(), [&](int node) { return node != nodes.front(); });
  return static_cast<size_t>(other - nodes.begin());
}

std::string describe(std::span<const int> nodes) {
  std::string text = "(vector";
  while (!nodes.empty()) {
    const int first = nodes.front();
    const size_t ranks = run_length(nodes);
    int count = 0;
    for (; !nodes.empty() && nodes.front() == first + count && run_length(nodes) == ranks; ++count) {
      nodes = nodes.subspan(ranks);
    }
    text += fmt::format(",({},{},{})", first, count, ranks);
  }
  return text + ")";
}

std::span<const int> shortest_period(std::span<const int> nodes) {
  auto repeat = nodes.begin() + 1;
  while (!std::equal(repeat, nodes.end(), nodes.begin())) {
    ++repeat;
  }
  return {nodes.begin(), repeat};
}

}  // namespace

NodeMap::NodeMap(const std::vector<std::string>& node_key_of_rank) {
  std::unordered_map<std::string_view, int> numbers;
  for (const auto& key : node_key_of_rank) {
    const int node = numbers.try_emplace(key, node_count()).first->second;
    ranks_of_node_.resize(numbers.size());
    ranks_of_node_[static_cast<size_t>(node)].push_back(static_cast<int>(node_of_rank_.size()));
    node_of_rank_.push_back(node);
  }
}

std::optional<std::string> NodeMap::process_mapping() const {
  // Not every client repeats the blocks, so they are spelt out to the last rank when there is room.
  auto text = describe(node_of_rank_);
  if (text.size() > max_mapping_bytes) {
    text = describe(shortest_period(node_of_rank_));
  }
  return text.size() <= max_mapping_bytes ? std::optional(text) : std::nullopt;
}

}  // namespace weft::pmi
