#include "cli/inspect/snapshot.hpp"

#include <fmt/core.h>

#include <bit>
#include <charconv>
#include <climits>

#include "cli/message.hpp"
#include "os/parse.hpp"

namespace weft::cli::inspect {
namespace {

// MPICH and Open MPI both keep the program's tag in the low bits, and the communicator and their own flags above.
constexpr uint64_t mpi_tag_mask = (uint64_t{1} << 28) - 1;

Record parse_fields(std::string_view line) {
  Record record;
  while (!line.empty()) {
    auto value = os::take_until(line, ' ');
    const auto key = os::take_until(value, '=');
    record.fields.emplace(key, printable(value));
  }
  return record;
}

void add_to_endpoint(Endpoint& endpoint, std::string_view kind, Record record) {
  if (kind == "peer") {
    endpoint.peers.push_back(std::move(record));
  } else if (kind == "link") {
    endpoint.links.push_back(std::move(record));
  } else if (kind == "operation") {
    endpoint.operations.push_back(std::move(record));
  } else if (kind == "posted") {
    endpoint.posted.push_back(std::move(record));
  } else if (kind == "unexpected") {
    endpoint.unexpected.push_back(std::move(record));
  }
}

uint64_t differing_bits(const Record& receive, const Record& message) {
  return (receive.number("tag") ^ message.number("tag")) & ~receive.number("ignore");
}

std::string difference(const Record& receive, const Record& message) {
  const auto bits = differing_bits(receive, message);
  if (bits == 0) {
    return "the tags match, but not the sender";
  }
  if ((bits & ~mpi_tag_mask) != 0) {
    return "in MPI, another communicator or a collective";
  }
  return fmt::format("as MPI tags, {} and {}", receive.number("tag") & mpi_tag_mask,
                     message.number("tag") & mpi_tag_mask);
}

}  // namespace

std::string Record::text(const std::string& key) const {
  const auto found = fields.find(key);
  return found != fields.end() ? found->second : "?";
}

uint64_t Record::number(const std::string& key) const {
  const auto digits = text(key);
  const bool hexadecimal = digits.starts_with("0x");
  uint64_t value = 0;
  std::from_chars(digits.data() + (hexadecimal ? 2 : 0), digits.data() + digits.size(), value, hexadecimal ? 16 : 10);
  return value;
}

Snapshot Snapshot::parse(std::string_view text) {
  Snapshot snapshot;
  while (!text.empty() && !snapshot.complete) {
    auto line = os::take_until(text, '\n');
    const auto kind = os::take_until(line, ' ');
    if (kind == "end") {
      snapshot.complete = true;
    } else if (kind == "process") {
      snapshot.process = parse_fields(line);
    } else if (kind == "endpoint") {
      snapshot.endpoints.push_back({.own = parse_fields(line)});
    } else if (!snapshot.endpoints.empty()) {
      add_to_endpoint(snapshot.endpoints.back(), kind, parse_fields(line));
    }
  }
  return snapshot;
}

// No posted receive matches an unexpected message, or it would have taken it. The nearest miss is the likely mistake.
std::string describe_mismatch(const Endpoint& endpoint) {
  std::string sentence;
  int fewest_bits = INT_MAX;
  for (const auto& message : endpoint.unexpected) {
    for (const auto& receive : endpoint.posted) {
      const int bits = std::popcount(differing_bits(receive, message));
      if (message.text("kind") == "tagged" && receive.text("kind") == "tagged" && bits < fewest_bits) {
        fewest_bits = bits;
        sentence = fmt::format("waits for tag {} from {}, but got tag {} from {} ({})", receive.text("tag"),
                               receive.text("source"), message.text("tag"), message.text("source"),
                               difference(receive, message));
      }
    }
  }
  return sentence;
}

}  // namespace weft::cli::inspect
