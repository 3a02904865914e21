#include "cli/json.hpp"

#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "cli/inspect/output.hpp"

namespace weft::cli::inspect {
namespace {

using Json = nlohmann::json;

/// The fields of a record that are part of the command's output, by type. Tags stay text: many readers round numbers
/// to 53 bits.
struct Shape {
  std::vector<const char*> texts;
  std::vector<const char*> numbers;
  std::vector<const char*> flags;
};

Json json_of(const Record& record, const Shape& shape) {
  auto json = Json::object();
  const auto add = [&](const char* key, Json value) {
    json[key] = record.fields.contains(key) ? std::move(value) : Json();
  };
  for (const char* key : shape.texts) {
    add(key, record.text(key));
  }
  for (const char* key : shape.numbers) {
    add(key, record.number(key));
  }
  for (const char* key : shape.flags) {
    add(key, record.text(key) == "yes");
  }
  return json;
}

Json json_of(const std::vector<Record>& records, const Shape& shape) {
  auto json = Json::array();
  for (const auto& record : records) {
    json.push_back(json_of(record, shape));
  }
  return json;
}

Json json_of(const Endpoint& endpoint) {
  auto json = json_of(endpoint.own, {{"id", "type", "progress"},
                                     {"context", "port", "operations", "posted", "unexpected", "unexpected_bytes"}});
  json["peers"] = json_of(
      endpoint.peers, {{"name", "id", "path", "address", "state"},
                       {"context", "sent_messages", "sent_bytes", "received_messages", "received_bytes", "one_sided"},
                       {"cross_memory", "encrypted"}});
  json["links"] = json_of(
      endpoint.links,
      {{"interface", "address"}, {"sent_bytes", "received_bytes", "connections", "breaks", "failovers", "damaged"}});
  json["oldest_operations"] = json_of(endpoint.operations, {{"peer", "kind", "state", "tag"}, {"bytes"}});
  json["oldest_posted"] = json_of(endpoint.posted, {{"kind", "source", "tag", "ignore"}, {"bytes"}});
  json["oldest_unexpected"] = json_of(endpoint.unexpected, {{"kind", "source", "tag"}, {"bytes"}});
  const auto mismatch = describe_mismatch(endpoint);
  json["mismatch"] = mismatch.empty() ? Json() : Json(mismatch);
  return json;
}

Json json_of(const Process& process) {
  constexpr std::array statuses{"answered", "stopped", "silent", "cut-short"};
  auto json = json_of(process.snapshot.process, {.texts = {"name", "version"}});
  json["pid"] = process.pid;
  json["uid"] = process.other_user.value_or(geteuid());
  json["command"] = process.command;
  json["status"] = statuses.at(static_cast<size_t>(process.status));
  json["endpoints"] = Json::array();
  for (const auto& endpoint : process.snapshot.endpoints) {
    json["endpoints"].push_back(json_of(endpoint));
  }
  return json;
}

}  // namespace

std::string as_json(std::span<const Process> processes) {
  Json json{{"processes", Json::array()}};
  for (const auto& process : processes) {
    json["processes"].push_back(json_of(process));
  }
  return json_text(json);
}

std::string as_json(std::span<const Job> jobs) {
  constexpr std::array states{"stopped", "ended", "unreachable", "away", "waiting", "accessing", "moving"};
  Json json{{"jobs", Json::array()}};
  for (const Job& job : jobs) {
    Json counts = Json::object();
    for (size_t state = 0; state < states.size(); ++state) {
      counts[states[state]] = std::count_if(job.ranks.begin(), job.ranks.end(), [&](const auto& entry) {
        return static_cast<size_t>(entry.second.state) == state;
      });
    }
    json["jobs"].push_back({{"command", job.command},
                            {"pid", job.pid},
                            {"uid", job.user},
                            {"size", job.size},
                            {"ranks", counts},
                            {"findings", explain_waits(job)}});
  }
  return json_text(json);
}

}  // namespace weft::cli::inspect
