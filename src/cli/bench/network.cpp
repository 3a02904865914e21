#include "cli/bench/network.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/bench/network_tools.hpp"

namespace weft::cli::bench {
namespace {

// Two flows that hash to one class share its cap. Of 16 flows, two do so in one run of five.
constexpr unsigned flow_classes = 512;

// The fq discipline would do this alone, but many kernels lack it.
void cap_each_flow(unsigned megabits_per_second) {
  std::string classes = "qdisc add dev eth0 root handle 1: htb";
  std::string class_of_hash;
  for (unsigned hash = 0; hash < flow_classes; ++hash) {
    classes += fmt::format("\nclass add dev eth0 parent 1: classid 1:{:x} htb rate {}mbit burst 128k cburst 128k",
                           hash + 1, megabits_per_second);
    classes += " quantum 65536";
    class_of_hash += fmt::format("{} : 1:{:x}, ", hash, hash + 1);
  }
  run_tc(classes);
  run_nft(
      fmt::format("add table inet weft\n"
                  "add chain inet weft flows {{ type filter hook postrouting priority 0; }}\n"
                  "add rule inet weft flows meta priority set jhash tcp sport . tcp dport mod {} map {{ {} }}",
                  flow_classes, class_of_hash));
}

}  // namespace

double Network::seconds_for(double bytes) const {
  const unsigned slowest = *std::min_element(megabits_per_second.begin(), megabits_per_second.begin() + links);
  return slowest == 0 ? 0 : 8 * bytes / (1e6 * slowest);
}

Network network_named(std::string_view name) {
  const auto* const found =
      std::find_if(shaped_networks.begin(), shaped_networks.end(), [&](const auto& one) { return one.name == name; });
  return found == shaped_networks.end() ? Network() : *found;
}

void shape(const Network& network) {
  if (network.caps_each_flow) {
    cap_each_flow(network.megabits_per_second.front());
    return;
  }
  for (size_t link = 0; network.is_shaped() && link < network.links; ++link) {
    run_tc(fmt::format("qdisc add dev eth{} root tbf rate {}mbit burst 128k latency 10ms", link,
                       network.megabits_per_second.at(link)));
  }
}

}  // namespace weft::cli::bench
