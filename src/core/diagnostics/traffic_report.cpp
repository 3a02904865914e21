#include "core/diagnostics/traffic_report.hpp"

#include "os/log.hpp"

namespace weft::core {

void TrafficReport::add(const os::Text& peer, link::Path path, const Traffic& traffic) {
  constexpr size_t names_max = 16;
  if (traffic.is_empty()) {
    return;
  }
  Total& total = totals_[static_cast<size_t>(path)];
  total.traffic += traffic;
  try {
    if (std::count(total.names.begin(), total.names.end(), peer.view()) == 0 && ++total.peer_count <= names_max) {
      total.names.emplace_back(peer.view());
    }
  } catch (const std::bad_alloc&) {
    os::inform("no memory to note ", peer, " for the report");
  }
}

std::vector<os::Text> TrafficReport::lines(const os::Text& self, const link::RailTable& rails) const {
  std::vector<os::Text> lines;
  for (const link::Path path : {link::Path::shm, link::Path::tcp, link::Path::self}) {
    const Total& total = totals_[static_cast<size_t>(path)];
    const Traffic& traffic = total.traffic;
    if (traffic.is_empty()) {
      continue;
    }
    os::Text& line = lines.emplace_back(
        "weft: ", self, " ", link::name_of(path), ": sent ", traffic.sent_messages, " messages, ", traffic.sent_bytes,
        " bytes; received ", traffic.received_messages, " messages, ", traffic.received_bytes, " bytes; one-sided ",
        traffic.one_sided, " operations, ", traffic.one_sided_bytes, " bytes; peers");
    size_t named = 0;
    for (; named < total.names.size() && line.view().size() < 400; ++named) {
      line << " " << total.names[named];
    }
    if (total.peer_count > named) {
      line << " and " << total.peer_count - named << " more";
    }
  }
  if (lines.empty()) {
    lines.emplace_back("weft: ", self, " no traffic");
  }
  for (const link::RailCounts& rail : rails.rails()) {
    lines.emplace_back("weft: ", self, " link ", rail.interface, " ", rail.local.text(), ": ", rail.sent_bytes,
                       " bytes out, ", rail.received_bytes, " bytes in, ", rail.connections, " connections, ",
                       rail.breaks, " breaks, ", rail.failovers, " failovers, ", rail.damaged, " damaged");
  }
  return lines;
}

}  // namespace weft::core
