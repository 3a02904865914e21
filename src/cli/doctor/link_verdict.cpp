#include <fmt/core.h>

#include <optional>
#include <set>

#include "cli/doctor/verdict.hpp"

namespace weft::cli::doctor {
namespace {

std::string describe_end(const Report& report, int rank, const LinkEnd& end) {
  return fmt::format("{} of {} ({})", end.interface, report.host_of(rank), end.address);
}

std::optional<Finding> find_flaw(const Report& report, const Link& link) {
  const auto name = fmt::format("link between {} and {}", describe_end(report, link.from, link.from_end),
                                describe_end(report, link.to, link.to_end));
  const auto warning = [&](const char* id, const std::string& text, const char* fix) {
    return Finding{Severity::warning,
                   id,
                   text,
                   fmt::format("{} Or leave the link out with FI_WEFT_IFACE.", fix),
                   {link.from, link.to}};
  };
  constexpr const char* mtu_fix = "Give both interfaces, and every switch on the way, the same MTU.";
  if (link.outcome == Exchange::Outcome::unreachable) {
    return warning("link-dead", fmt::format("The {} is dead: {}.", name, link.error),
                   "Check its cables and switch ports, that both interfaces are up, and that both firewalls allow TCP "
                   "on them.");
  }
  const bool loses_large = link.outcome == Exchange::Outcome::broken;
  if (link.from_end.mtu_bytes != link.to_end.mtu_bytes) {
    return warning(
        "link-mtu-differs",
        fmt::format("The {} has an MTU of {} at the first end and {} at the second{}.", name, link.from_end.mtu_bytes,
                    link.to_end.mtu_bytes, loses_large ? ", and large transfers do not arrive" : ""),
        mtu_fix);
  }
  if (loses_large) {
    return warning("link-drops-large",
                   fmt::format("On the {}, with an MTU of {}, small transfers arrive and large ones do not: {}.", name,
                               link.from_end.mtu_bytes, link.error),
                   mtu_fix);
  }
  return std::nullopt;
}

}  // namespace

void judge_links(Report& report) {
  // Where no link works, the failed exchange has said it all.
  std::set<std::pair<int, int>> cut_off;
  for (const auto& exchange : report.exchanges) {
    if (exchange.outcome == Exchange::Outcome::unreachable) {
      cut_off.emplace(exchange.from, exchange.to);
    }
  }
  for (const auto& link : report.links) {
    if (link.outcome != Exchange::Outcome::unreachable) {
      cut_off.erase({link.from, link.to});
    }
  }
  // A link may have been tried from both ends.
  std::set<std::pair<std::string, std::string>> named;
  for (const auto& link : report.links) {
    const auto flaw = cut_off.contains({link.from, link.to}) ? std::nullopt : find_flaw(report, link);
    if (flaw && named.emplace(std::minmax(link.from_end.address, link.to_end.address)).second) {
      report.findings.push_back(*flaw);
    }
  }
}

}  // namespace weft::cli::doctor
