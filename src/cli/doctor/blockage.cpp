// One bad node fails an exchange with every other. This finds the fewest nodes that account for all the failures.

#include <fmt/core.h>

#include <set>

#include "cli/doctor/verdict.hpp"
#include "cli/doctor/words.hpp"
#include "runtime/setting_values.hpp"

namespace weft::cli::doctor {
namespace {

using Outcome = Exchange::Outcome;
using Failures = std::vector<Exchange>;
/// &Exchange::from or &Exchange::to.
using Side = int Exchange::*;

std::vector<int> ranks_at(const Failures& failures, Side side) {
  std::set<int> ranks;
  for (const auto& failure : failures) {
    ranks.insert(failure.*side);
  }
  return {ranks.begin(), ranks.end()};
}

/// Takes out of `failures` those of the rank that has the most at one end, and says which end.
std::pair<Failures, Side> take_worst(Failures& failures) {
  size_t most = 0;
  std::pair<Side, int> worst;
  for (const Side side : {&Exchange::to, &Exchange::from}) {
    std::map<int, size_t> counts;
    for (const auto& failure : failures) {
      if (const size_t count = ++counts[failure.*side]; count > most) {
        most = count;
        worst = {side, failure.*side};
      }
    }
  }
  const auto first = std::stable_partition(failures.begin(), failures.end(),
                                           [&](const auto& failure) { return failure.*worst.first != worst.second; });
  Failures taken(std::make_move_iterator(first), std::make_move_iterator(failures.end()));
  failures.erase(first, failures.end());
  return {std::move(taken), worst.first};
}

std::string firewall_fix(const Report& report, int rank, bool inbound) {
  const auto& host = report.host_of(rank);
  std::string ports = "a range of ports, two for each rank of a node, and set FI_WEFT_PORT_RANGE to it (20000-20100)";
  for (const auto& survey : report.surveys) {
    const auto range = survey.settings.find("FI_WEFT_PORT_RANGE");
    if (range != survey.settings.end() && !runtime::is_word(range->second, "any") &&
        std::count(survey.ranks.begin(), survey.ranks.end(), rank) != 0) {
      ports = fmt::format("the ports of FI_WEFT_PORT_RANGE={}", range->second);
    }
  }
  return fmt::format(
      "In the firewall of {}, allow TCP {} the job's nodes on {}. If the addresses are on the wrong network, name the "
      "right one in FI_WEFT_IFACE.",
      host, inbound ? "from" : "to", ports);
}

Finding blame(const Report& report, const Failures& failures, Side side) {
  const auto& sample = failures.front();
  const bool inbound = side == &Exchange::to;
  const auto& host = report.host_of(sample.*side);
  const auto others = list_briefly(hosts_of(report, ranks_at(failures, inbound ? &Exchange::from : &Exchange::to)));
  Finding finding{.ranks = {sample.*side}};
  if (sample.outcome == Outcome::refused) {
    finding.id = "key-mismatch";
    finding.text = fmt::format("{} {} {}: {}.", host, inbound ? "refuses" : "is refused by", others, sample.error);
    finding.fix = "Give every rank the same FI_WEFT_KEY, or none; a launcher may need to be told to pass it on.";
  } else if (!report.crosses_nodes(sample)) {
    finding.id = "local-exchange-failed";
    finding.text = fmt::format("Rank {} cannot reach rank {}, though both are on {}: {}.", sample.from, sample.to, host,
                               sample.error);
    finding.fix = "Let the ranks' containers share a network namespace, or allow TCP between them.";
  } else if (sample.outcome == Outcome::broken) {
    finding.id = "large-transfer-failed";
    finding.text =
        fmt::format("Small transfers between {} and {} arrive, and large ones do not: {}.", host, others, sample.error);
    finding.fix = fmt::format("Give the interface of {} and every switch on the way the same MTU as the others.", host);
  } else {
    finding.id = "node-blocked";
    finding.text = fmt::format("{} is blocked: it {} {}: {}.", host,
                               inbound ? "takes no connection from" : "cannot connect to", others, sample.error);
    const bool lacks_addresses = sample.error.find("more addresses than it could tell") != std::string::npos;
    finding.fix = lacks_addresses ? "Name the network that joins the nodes in FI_WEFT_IFACE. If that was among those "
                                    "tried, check the firewall."
                                  : firewall_fix(report, sample.*side, inbound);
  }
  return finding;
}

}  // namespace

void judge_exchanges(Report& report) {
  std::map<std::pair<Outcome, bool>, Failures> kinds;
  for (const auto& exchange : report.exchanges) {
    if (exchange.outcome != Outcome::ok) {
      kinds[{exchange.outcome, report.crosses_nodes(exchange)}].push_back(exchange);
    }
  }
  for (auto& [kind, failures] : kinds) {
    while (!failures.empty()) {
      const auto [taken, side] = take_worst(failures);
      report.findings.push_back(blame(report, taken, side));
    }
  }
}

}  // namespace weft::cli::doctor
