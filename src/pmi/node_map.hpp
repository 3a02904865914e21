#pragma once

#include <optional>
#include <string>
#include <vector>

namespace weft::pmi {

/// Which ranks share a node. Nodes are numbered from 0 as ranks first use them, so a host with no rank has no number.
class NodeMap {
 public:
  /// Takes, for each rank, any text that is equal just for the ranks of one node.
  explicit NodeMap(const std::vector<std::string>& node_key_of_rank);

  int node_count() const { return static_cast<int>(ranks_of_node_.size()); }
  int node_of(int rank) const { return node_of_rank_.at(static_cast<size_t>(rank)); }
  /// In ascending order.
  const std::vector<int>& ranks_on(int node) const { return ranks_of_node_.at(static_cast<size_t>(node)); }

  /// The value of PMI_process_mapping, "(vector,(first node,nodes,ranks on each),...)", whose blocks repeat until the
  /// ranks run out. Empty if it does not fit in a PMI value: clients then compare host names themselves.
  std::optional<std::string> process_mapping() const;

 private:
  std::vector<int> node_of_rank_;
  std::vector<std::vector<int>> ranks_of_node_;
};

}  // namespace weft::pmi
