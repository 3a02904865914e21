#include "cli/json.hpp"

#include <nlohmann/json.hpp>

#include "cli/bench/results.hpp"

namespace weft::cli::bench {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Spread& spread) { return {{"median", spread.median}, {"min", spread.min}, {"max", spread.max}}; }

Json json_of(const Contender& contender) {
  constexpr std::array roles{"weft", "other", "baseline", "limit"};
  Json json{{"name", contender.name},
            {"role", roles.at(static_cast<size_t>(contender.role))},
            {"status", name_of(contender.status)}};
  if (contender.status == Status::ok) {
    json.update(json_of(spread_of(contender.figures)));
    json["runs"] = contender.figures;
  } else {
    json["cause"] = contender.cause;
  }
  return json;
}

Json json_of(const Cell& cell) {
  Json json{{"workload", name_of(cell.workload)}, {"path", name_of(cell.path)}, {"size_bytes", cell.size},
            {"unit", unit_of(cell.workload)},     {"results", Json::array()},   {"ratios", Json::object()}};
  for (const auto& contender : cell.contenders) {
    json["results"].push_back(json_of(contender));
  }
  for (const auto& [key, role] :
       {std::pair{"other", Role::other}, {"baseline", Role::baseline}, {"limit", Role::limit}}) {
    if (const auto comparison = compare(cell, role)) {
      auto& ratio = json["ratios"][key] = {{"against", comparison->rival.name}};
      ratio.update(json_of(comparison->ratio));
    }
  }
  return json;
}

Json json_of(const Conditions& conditions) {
  return {{"senders", conditions.senders},
          {"quiet_peers", conditions.quiet_peers},
          {"idle_peers", conditions.idle_peers},
          {"rewrite", conditions.rewrite},
          {"no_cross_memory", conditions.no_cross_memory},
          {"auto_progress", conditions.auto_progress},
          {"thread_safe", conditions.thread_safe}};
}

}  // namespace

std::string as_json(const Results& results) {
  Json json{{"weft_version", WEFT_VERSION},
            {"libfabric_version", results.libfabric_version},
            {"processor", results.processor},
            {"cpus", results.plan.cpus},
            {"link", results.link},
            {"network", results.plan.network.is_shaped() ? Json(results.plan.network.name) : Json()},
            {"rounds", results.plan.rounds},
            {"duration_seconds", results.plan.duration_seconds},
            {"conditions", json_of(results.plan.conditions)},
            {"cells", Json::array()}};
  for (const auto& cell : results.cells) {
    json["cells"].push_back(json_of(cell));
  }
  return json_text(json);
}

}  // namespace weft::cli::bench
