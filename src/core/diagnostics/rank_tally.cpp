#include "core/diagnostics/rank_tally.hpp"

#include "os/log.hpp"

namespace weft::core {

void RankTally::add(const Peer& peer, link::Path path) try {
  if (!peer.traffic.is_empty()) {
    ended_[{peer.rank(), path}] += peer.traffic;
  }
} catch (const std::bad_alloc&) {
  os::inform("no memory to note ", peer.name(), " for the job's report");
}

void RankTally::describe(Context& context, const os::Text& heading, std::string& out) const {
  std::unique_lock lock(*context.lock());
  auto ranks = ended_;
  if (context.is_started()) {
    for_each_peer(context.sessions(), [&](const Peer& peer) {
      if (peer.link() != nullptr && !peer.traffic.is_empty()) {
        ranks[{peer.rank(), peer.link()->path()}] += peer.traffic;
      }
    });
  }
  const auto rails = context.rails().rails();
  lock.unlock();

  const auto append = [&](const os::Text& line) { out.append(line.view()).push_back('\n'); };
  Traffic total;
  for (const auto& entry : ranks) {
    total += entry.second;
  }
  os::Text first(heading, " received=", total.received_messages, " unexpected=", total.unexpected_messages);
  for (size_t index = 0; const uint64_t count : total.longer_messages) {
    first << " size" << ++index << "=" << count;
  }
  append(first);
  for (const auto& [to, traffic] : ranks) {
    append(os::Text("peer rank=", to.first, " path=", link::name_of(to.second), " messages=", traffic.sent_messages,
                    " bytes=", traffic.sent_bytes, " one_sided=", traffic.one_sided,
                    " one_sided_bytes=", traffic.one_sided_bytes));
  }
  for (const link::RailCounts& rail : rails) {
    append(os::Text("link interface=", rail.interface, " sent_bytes=", rail.sent_bytes,
                    " received_bytes=", rail.received_bytes, " connections=", rail.connections, " breaks=", rail.breaks,
                    " failovers=", rail.failovers, " damaged=", rail.damaged, " resumes=", rail.resumes,
                    " retransmissions=", rail.retransmissions));
  }
}

}  // namespace weft::core
