#pragma once

#include "core/protocol/request.hpp"

namespace weft::ofi {

/// MPICH makes FI_DELIVERY_COMPLETE a default flag for the sake of its RMA. Its sends inherit that, though MPI asks
/// only that their buffers be free, and each would wait for a round trip. Returns the default flags that do not count
/// for a send, if the tag format is MPICH's: its protocol bits, and the 31 bits of an MPI tag.
inline uint64_t flags_needless_for_mpich(const fi_info& info) {
  const uint64_t format = info.ep_attr != nullptr ? info.ep_attr->mem_tag_format : 0;
  return static_cast<uint32_t>(format) == INT32_MAX && format >> 32 != 0 ? FI_DELIVERY_COMPLETE : 0;
}

/// MPICH's MPI_Dist_graph_create probes for a message from any source, and then receives from any source with the size
/// that it saw. It polls its shared memory once in between, and prefers what it finds there. So a message that comes
/// early over the network gives a wrong graph, or a hang. Each probe that misses has MPICH take one message out of its
/// shared memory. Returns true for the peeks that are to miss, so that the network's messages come last.
inline bool holds_back_for_mpich(const core::ReceiveRequest& peek) {
  // The bit above the 31 of the tag marks the context for collectives, in which programs cannot probe.
  constexpr uint32_t inbound_edges = 1U << 31 | 26;
  constexpr uint32_t outbound_edges = 1U << 31 | 27;
  constexpr unsigned period = 512;
  static thread_local unsigned peeks = 0;
  const auto tag = static_cast<uint32_t>(peek.tag);
  return peek.source == FI_ADDR_UNSPEC && (tag == inbound_edges || tag == outbound_edges) && ++peeks % period != 0;
}

}  // namespace weft::ofi
