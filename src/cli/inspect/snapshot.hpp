#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft::cli::inspect {

/// The fields of one line, "record key=value ...". A provider of another version may give more of them, or fewer.
struct Record {
  std::map<std::string, std::string> fields;

  /// "?" if it is missing.
  std::string text(const std::string& key) const;
  /// Reads decimal and 0x hexadecimal. 0 if it is missing or is no number.
  uint64_t number(const std::string& key) const;
};

struct Endpoint {
  Record own;
  std::vector<Record> peers;
  std::vector<Record> links;
  // These three hold only the oldest few, oldest first. `own` has the full counts.
  std::vector<Record> operations;
  std::vector<Record> posted;
  std::vector<Record> unexpected;
};

/// What a provider says of its process.
struct Snapshot {
  Record process;
  std::vector<Endpoint> endpoints;
  bool complete = false;

  /// Takes any bytes. Values come out printable.
  static Snapshot parse(std::string_view text);
};

/// Says, if so, that the endpoint waits for one tagged message while it holds another. Else empty.
std::string describe_mismatch(const Endpoint& endpoint);

}  // namespace weft::cli::inspect
