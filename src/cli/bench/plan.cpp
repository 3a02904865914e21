#include "cli/bench/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "cli/bench/confinement.hpp"
#include "cli/bench/payload.hpp"

namespace weft::cli::bench {
namespace {

using namespace std::string_view_literals;

constexpr std::array workload_names{"latency"sv, "rate"sv,      "bandwidth"sv, "put"sv,
                                    "get"sv,     "fetch-add"sv, "matching"sv,  "threads"sv};
constexpr std::array path_names{"local"sv, "network"sv};

constexpr std::array one_node_providers{"shm"sv, "sm2"sv};
/// In libfabric 1.17 "net" is what later became the RDM endpoint of "tcp".
constexpr std::array usual_network_providers{"tcp"sv, "tcp;ofi_rxm"sv, "net"sv};

constexpr uint64_t kibibyte = 1 << 10;
constexpr uint64_t mebibyte = 1 << 20;

// weft takes up to a second of traffic to open more streams.
constexpr double shaped_settling_seconds = 1.5;

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

template <typename Value>
void add_once(std::vector<Value>& values, const Value& value) {
  if (!contains(values, value)) {
    values.push_back(value);
  }
}

void require(bool holds, const std::string& complaint) {
  if (!holds) {
    throw std::runtime_error(complaint);
  }
}

std::string tidy(std::string name) {
  std::erase(name, ' ');
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name;
}

template <typename Choice>
std::vector<Choice> choose(const std::vector<std::string>& words, std::span<const std::string_view> names,
                           std::string_view what) {
  std::vector<Choice> chosen;
  for (const auto& word : words) {
    const auto found = std::find(names.begin(), names.end(), tidy(word));
    require(found != names.end(), fmt::format("no {} \"{}\": choose from {}", what, word, fmt::join(names, ", ")));
    add_once(chosen, static_cast<Choice>(found - names.begin()));
  }
  return chosen;
}

bool has_fixed_size(Workload workload) { return workload == Workload::fetch_add || workload == Workload::matching; }

bool has_bystanders(const Conditions& conditions) { return conditions.quiet_peers + conditions.idle_peers > 0; }

std::vector<Workload> usual_workloads(const Options& options) {
  using enum Workload;
  if (!options.network.empty()) {
    return {bandwidth};
  }
  if (options.conditions.senders > 1) {
    return {rate, bandwidth};
  }
  if (options.sweep || !options.sizes.empty()) {
    return {latency, bandwidth};
  }
  if (has_bystanders(options.conditions)) {
    return {latency};
  }
  if (options.quick) {
    return {latency, rate, bandwidth, get};
  }
  return {latency, rate, bandwidth, put, get, fetch_add, matching, threads};
}

double usual_duration_seconds(const Options& options) {
  // A shaped link lets a burst through, which a short run would count.
  if (!options.network.empty()) {
    return options.quick ? 0.25 : 1;
  }
  return options.quick ? 0.02 : 0.05;
}

std::vector<int> choose_cpus(const std::vector<int>& asked) {
  auto usable = usable_cpus();
  std::vector<int> cpus;
  for (const int cpu : asked) {
    require(contains(usable, cpu), fmt::format("cannot use CPU {}: choose from {}", cpu, fmt::join(usable, ", ")));
    add_once(cpus, cpu);
  }
  return cpus.empty() ? usable : cpus;
}

std::vector<std::pair<const char*, Mechanism>> limits_for(Workload workload, Path path, uint64_t size) {
  if (workload == Workload::matching) {
    return {};
  }
  if (path == Path::network) {
    return {{"socket", Mechanism::socket}};
  }
  // Below 64 KiB a system call for each message is no limit at all.
  if (workload == Workload::bandwidth && size >= 64 * kibibyte) {
    return {{"copy by one side", Mechanism::copy_by_one}, {"copy by both sides", Mechanism::copy_by_both}};
  }
  if ((workload == Workload::put || workload == Workload::get) && size >= 64 * kibibyte) {
    return {{"copy by one side", Mechanism::copy_by_one}};
  }
  const bool streams = workload == Workload::rate || workload == Workload::bandwidth || workload == Workload::threads;
  if (streams && size < 64 * kibibyte) {
    return {{"ring", Mechanism::shared_lines}};
  }
  if (size <= cache_line_bytes - sizeof(uint64_t)) {
    return {{workload == Workload::latency ? "cache line" : "two cache lines", Mechanism::shared_lines}};
  }
  return {};
}

}  // namespace

std::string_view name_of(Workload workload) { return workload_names.at(static_cast<size_t>(workload)); }
std::string_view name_of(Path path) { return path_names.at(static_cast<size_t>(path)); }

Plan::Plan(const Options& options)
    : network(network_named(options.network)),
      rounds(options.rounds.value_or(options.quick || network.is_shaped() ? 3 : 5)),
      duration_seconds(options.duration_seconds.value_or(usual_duration_seconds(options))),
      conditions(options.conditions),
      cpus(choose_cpus(options.cpus)),
      workloads_(choose<Workload>(options.workloads, workload_names, "workload")),
      paths_(choose<Path>(options.paths, path_names, "path")),
      quick_(options.quick),
      with_limits_(!options.no_limits && conditions.senders == 1 && !conditions.rewrite) {
  for (const double seconds : {duration_seconds, options.timeout_seconds}) {
    require(seconds > 0 && seconds <= max_seconds, "--duration and --timeout must be above 0 and at most an hour");
  }
  for (const auto size : options.sizes) {
    require(size > 0 && size <= max_size, "--size must be from 1 byte to 1 GiB");
    add_once<uint64_t>(sizes_, size);
  }
  for (uint64_t size = 1; options.sweep && size <= 64 * mebibyte; size *= 2) {
    sizes_.push_back(size);
  }
  for (const auto& provider : options.providers) {
    const auto name = tidy(provider);
    require(!name.empty() && name.size() < Trial().provider.size(), fmt::format("\"{}\" is no provider's name", name));
    add_once(providers_, name);
  }

  if (workloads_.empty()) {
    workloads_ = usual_workloads(options);
  }
  require(sizes_.empty() || !std::all_of(workloads_.begin(), workloads_.end(), has_fixed_size),
          "fetch-add and matching are always 8 bytes, so they take no --size or --sweep");
  for (const auto workload : workloads_) {
    require(conditions.senders == 1 || workload == Workload::rate || workload == Workload::bandwidth,
            fmt::format("--senders is for rate and bandwidth, not {}", name_of(workload)));
  }
  require(!has_bystanders(conditions) || !contains(paths_, Path::network),
          "--quiet-peers and --idle-peers are for the local path");
  if (network.is_shaped()) {
    require(!has_bystanders(conditions) && !contains(paths_, Path::local),
            "--network is for the network path, so it takes no --path local, --quiet-peers or --idle-peers");
    paths_ = {Path::network};
  }
  if (paths_.empty()) {
    paths_ = has_bystanders(conditions) ? std::vector{Path::local} : std::vector{Path::local, Path::network};
  }
}

std::vector<uint64_t> Plan::sizes_for(Workload workload) const {
  if (!sizes_.empty() && !has_fixed_size(workload)) {
    return sizes_;
  }
  if (workload != Workload::bandwidth) {
    return {sizeof(uint64_t)};
  }
  return quick_ || network.is_shaped() ? std::vector{mebibyte}
                                       : std::vector{4 * kibibyte, 64 * kibibyte, mebibyte, 16 * mebibyte};
}

std::vector<std::string> Plan::providers_for(Path path, const std::vector<std::string>& installed) const {
  std::vector<std::string> names;
  if (providers_.empty() || contains(providers_, "all")) {
    names.emplace_back("weft");
  }
  for (const auto& name : installed) {
    const bool usual =
        path == Path::local ? contains(one_node_providers, name) : contains(usual_network_providers, name);
    if (providers_.empty() ? usual : contains(providers_, "all")) {
      add_once(names, name);
    }
  }
  for (const auto& name : providers_) {
    if (name != "all") {
      require(name == "weft" || contains(installed, name),
              fmt::format("no provider \"{}\" has tagged RDM endpoints here: choose from {}", name,
                          fmt::join(installed, ", ")));
      add_once(names, name);
    }
  }
  if (path == Path::network) {
    std::erase_if(names, [](const auto& name) { return contains(one_node_providers, name); });
  }
  return names;
}

Cell Plan::cell(Workload workload, Path path, uint64_t size, const std::vector<std::string>& providers) const {
  Cell cell{workload, path, size};
  const auto add = [&](const std::string& name, Role role, const Conditions& under) -> Trial& {
    const Trial trial{.workload = workload,
                      .path = path,
                      .size = size,
                      .conditions = under,
                      .duration_seconds = duration_seconds,
                      .settling_seconds = network.is_shaped() && role != Role::limit ? shaped_settling_seconds : 0};
    return cell.contenders.emplace_back(Contender{name, role, trial}).trial;
  };
  // Only weft has peers on other nodes and on its own behind one endpoint.
  auto for_others = conditions;
  for_others.idle_peers = 0;
  for (const auto& name : providers) {
    auto& trial = name == "weft" ? add(name, Role::weft, conditions) : add(name, Role::other, for_others);
    name.copy(trial.provider.data(), trial.provider.size() - 1);
  }
  const Conditions plain{
      .senders = conditions.senders, .rewrite = conditions.rewrite, .no_cross_memory = conditions.no_cross_memory};
  if (plain != conditions && contains(providers, "weft")) {
    add("plain weft", Role::baseline, plain).provider = {"weft"};
  }
  if (with_limits_) {
    for (const auto& [name, mechanism] : limits_for(workload, path, size)) {
      add(name, Role::limit, plain).mechanism = mechanism;
    }
  }
  return cell;
}

std::vector<Cell> Plan::cells(const std::vector<std::string>& installed_providers) const {
  std::vector<Cell> cells;
  for (const auto path : paths_) {
    const auto providers = providers_for(path, installed_providers);
    for (const auto workload : workloads_) {
      if (providers.empty() || (workload == Workload::threads && path == Path::network)) {
        continue;
      }
      for (const auto size : sizes_for(workload)) {
        cells.push_back(cell(workload, path, size, providers));
      }
    }
  }
  require(!cells.empty(), "nothing to measure: shm, sm2 and the threads workload have only the local path");
  return cells;
}

}  // namespace weft::cli::bench
