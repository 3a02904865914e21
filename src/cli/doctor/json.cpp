#include "cli/json.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/doctor/report.hpp"
#include "pmi/error.hpp"

namespace weft::cli::doctor {

using Json = nlohmann::json;

NLOHMANN_JSON_SERIALIZE_ENUM(Severity,
                             {{Severity::fault, "fault"}, {Severity::warning, "warning"}, {Severity::note, "note"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, severity, id, text, fix, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Library, path, version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limit, soft, hard)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interface, name, address, megabits_per_second, mtu_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramFacts, path, runtime, protocol, libfabric_support, ports_per_rank,
                                   open_mpi_path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Survey, ranks, libfabric, provider, settings, setting_sources, interfaces,
                                   rdma_devices, cross_memory, descriptors, locked_memory_bytes, program, findings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkEnd, interface, address, prefix_bits, mtu_bytes, up)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Link, from, to, from_end, to_end, outcome, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Card, host, survey_digest, endpoint_id, address, link_ends)

// There are as many of these as the square of the nodes, so they travel without their field names.
void to_json(Json& json, const Exchange& each) {
  json = {each.from, each.to, each.outcome, each.path, each.address, each.latency_microseconds, each.error};
}

void from_json(const Json& json, Exchange& each) {
  each = {json.at(0), json.at(1), json.at(2), json.at(3), json.at(4), json.at(5), json.at(6)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Results, survey, exchanges, findings)

// CBOR, since addresses and file names need not be UTF-8.
template <typename Value>
std::string encode(const Value& value) {
  std::string bytes;
  Json::to_cbor(value, bytes);
  return bytes;
}

template <typename Value>
Value decode(const std::string& bytes) {
  try {
    return Json::from_cbor(bytes).get<Value>();
  } catch (const Json::exception&) {
    throw pmi::Error("another rank runs something other than this version of weft doctor");
  }
}

template std::string encode(const Survey&);
template std::string encode(const Card&);
template std::string encode(const Results&);
template std::string encode(const std::vector<Card>&);
template std::string encode(const std::vector<Exchange>&);
template std::string encode(const Ports&);
template std::string encode(const std::vector<Link>&);
template Survey decode(const std::string&);
template Card decode(const std::string&);
template Results decode(const std::string&);
template std::vector<Card> decode(const std::string&);
template std::vector<Exchange> decode(const std::string&);
template Ports decode(const std::string&);
template std::vector<Link> decode(const std::string&);

namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json published(const Survey& survey) {
  Json json = survey;
  json.erase("findings");
  for (const char* part : {"libfabric", "provider", "program"}) {
    if (json[part]["path"].get<std::string>().empty()) {
      json[part] = nullptr;
    }
  }
  for (const char* limit : {"descriptors", "locked_memory_bytes"}) {
    for (auto& value : json[limit]) {
      value = value.get<uint64_t>() == Limit::unlimited ? Json() : value;
    }
  }
  return json;
}

Json published(const Exchange& exchange) {
  const bool ok = exchange.outcome == Exchange::Outcome::ok;
  return {{"from", exchange.from},
          {"to", exchange.to},
          {"ok", ok},
          {"path", text_or_null(exchange.path)},
          {"address", text_or_null(exchange.address)},
          {"latency_microseconds", ok ? Json(std::round(exchange.latency_microseconds * 100) / 100) : Json()},
          {"error", text_or_null(exchange.error)}};
}

Json published(const Link& link) {
  Json json = link;
  json.erase("outcome");
  json["ok"] = link.outcome == Exchange::Outcome::ok;
  json["error"] = text_or_null(link.error);
  return json;
}

}  // namespace

std::string as_json(const Report& report) {
  Json json{{"weft_version", WEFT_VERSION},
            {"ok", report.count(Severity::fault) == 0},
            {"launcher", {{"name", report.launcher}, {"protocols", report.launcher_protocols}}},
            {"hosts", report.hosts},
            {"surveys", Json::array()},
            {"exchanges", Json::array()},
            {"links", Json::array()},
            {"findings", report.findings},
            {"launch_line", report.launch_line}};
  for (const auto& survey : report.surveys) {
    json["surveys"].push_back(published(survey));
  }
  for (const auto& exchange : report.exchanges) {
    json["exchanges"].push_back(published(exchange));
  }
  for (const auto& link : report.links) {
    json["links"].push_back(published(link));
  }
  return json_text(json);
}

}  // namespace weft::cli::doctor
