#pragma once

// Short ways to say things that may be many.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/doctor/report.hpp"

namespace weft::cli::doctor {

/// "1 rank", "2 ranks".
std::string counted(size_t count, std::string_view noun);
/// "a, b, c and 7 more".
std::string list_briefly(std::span<const std::string> items, size_t most = 4);
/// The hosts of those ranks, each once.
std::vector<std::string> hosts_of(const Report& report, std::span<const int> ranks);
/// "every rank", "ranks 0-3, 8 on n1, n3".
std::string describe_ranks(const Report& report, std::vector<int> ranks);

/// "20000", "1024 (hard limit 4096)", "unlimited".
std::string describe_descriptors(const Limit& limit);
/// "64 KiB (hard limit 8 MiB)".
std::string describe_locked_memory(const Limit& limit);

/// One way in which ranks see something.
struct Variant {
  std::string value;
  std::vector<int> ranks;
};

/// The different things that `describe` says of the surveys, with the commonest first. Empty values are left out.
std::vector<Variant> variants(const Report& report, std::string (*describe)(const Survey&));

}  // namespace weft::cli::doctor
