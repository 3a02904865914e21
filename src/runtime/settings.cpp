#include "runtime/settings.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "os/error.hpp"
#include "os/parse.hpp"
#include "runtime/alerts.hpp"
#include "runtime/setting_values.hpp"
#include "runtime/site_file.hpp"

namespace weft::runtime {
namespace {

using namespace std::chrono_literals;

void set_timeout(Settings& all, std::string_view text) {
  all.link.waits_like_kernel = is_word(text, "kernel");
  if (!all.link.waits_like_kernel && (all.link.timeout = parse_duration(text)) < 100ms) {
    throw os::Error(FI_EINVAL, "is too short; the least is 0.1 seconds, and the default 30");
  }
}

void set_streams(Settings& all, std::string_view text) {
  const int count = os::to_number(os::trim(text)).value_or(0);
  if (count < 1 || static_cast<size_t>(count) > link::Options::streams_limit) {
    throw os::Error(FI_EINVAL, "is not a whole number from 1 to ", link::Options::streams_limit);
  }
  all.link.streams_max = static_cast<size_t>(count);
}

constexpr std::array definitions{
    SettingDefinition{"explain", "Print on stderr why fi_getinfo found nothing (default: no)",
                      [](Settings& all, std::string_view text) { all.explain = parse_switch(text); }},
    SettingDefinition{"report",
                      "Print on stderr the messages and bytes of each path when an endpoint closes (default: no)",
                      [](Settings& all, std::string_view text) { all.report = parse_switch(text); }},
    SettingDefinition{"shm",
                      "Use shared memory for peers on the same node; with no, TCP serves them too (default: yes)",
                      [](Settings& all, std::string_view text) { all.link.shared_memory = parse_switch(text); }},
    SettingDefinition{"cross_memory",
                      "Copy large messages straight between processes where that is allowed (default: yes)",
                      [](Settings& all, std::string_view text) { all.link.cross_memory = parse_switch(text); }},
    SettingDefinition{
        "timeout",
        "Seconds for which a peer's host may be silent before work for it fails, or kernel to wait as long as "
        "TCP does (default: 30)",
        set_timeout},
    SettingDefinition{"warn",
                      "Print on stderr when a peer has been silent for 30 s, and why a peer was lost (default: no)",
                      [](Settings& all, std::string_view text) { all.link.warns = parse_switch(text); }},
    SettingDefinition{"null_context",
                      "Give error entries that have no context; with no, fi_cq_read returns their error (default: yes)",
                      [](Settings& all, std::string_view text) { all.null_context = parse_switch(text); }},
    SettingDefinition{"dead_peer_errors",
                      "Give error entries for work whose peer has died; with no it never ends, which suits a runtime "
                      "that hears of deaths by itself (default: yes)",
                      [](Settings& all, std::string_view text) { all.dead_peer_errors = parse_switch(text); }},
    SettingDefinition{"mpich_workaround",
                      "Answer the probes of MPICH's MPI_Dist_graph_create late, since an early answer gives it a wrong "
                      "graph; and let its sends complete before delivery (default: no)",
                      [](Settings& all, std::string_view text) { all.mpich_workaround = parse_switch(text); }},
    SettingDefinition{
        "linger",
        "Seconds for which closing waits until completed sends are with their peers (default: until nothing "
        "has moved for 15 minutes)",
        [](Settings& all, std::string_view text) { all.linger = parse_duration(text); }},
    SettingDefinition{"unexpected_budget", "Bytes of unexpected payload that an endpoint holds at most (default: 64M)",
                      [](Settings& all, std::string_view text) { all.budget_bytes = parse_size(text); }},
    SettingDefinition{"iface",
                      "Interfaces, addresses or subnets to use, best first: eth0,10.1.0.0/16; or all but some: "
                      "^docker0 (default: all)",
                      [](Settings& all, std::string_view text) {
                        all.interfaces = parse_interfaces(text);
                        link::kernel::confine(all.link, all.interfaces);
                      }},
    SettingDefinition{
        "streams", "The most TCP connections that carry data to one peer at once; 1 turns striping off (default: 16)",
        set_streams},
    SettingDefinition{"port_range", "TCP ports to listen on, one for each endpoint: 20000-20100 (default: any)",
                      [](Settings& all, std::string_view text) { all.ports = parse_port_range(text); }},
    SettingDefinition{
        "encrypt", "Encrypt and authenticate what goes over TCP; no counts only if the peer says it too (default: yes)",
        [](Settings& all, std::string_view text) { all.link.encrypts = parse_switch(text); }},
    SettingDefinition{"key",
                      "Text that peers must have too; it closes endpoints at a known host and port (default: none)",
                      [](Settings& all, std::string_view text) { all.key = parse_key(text); }},
    SettingDefinition{"key_file", "A file that holds that key, such as a Kubernetes secret (default: none)",
                      [](Settings& all, std::string_view text) { all.key = read_key_file(text, all.key); }},
};

void apply_given(const SettingDefinition& definition, const GivenSetting& given, Settings& settings) try {
  definition.apply(settings, given.value);
} catch (const os::Error& error) {
  throw os::Error(FI_EINVAL, given.place, given.place.empty() ? "" : ": ", given.name, "=\"",
                  given.value.substr(0, 100), "\" ", error.what());
}

void check_name(const GivenSetting& line) {
  os::Text choices;
  for (const SettingDefinition& definition : definitions) {
    if (line.name == variable_for(definition.name)) {
      return;
    }
    choices << (choices.empty() ? "" : ", ") << variable_for(definition.name).substr(sizeof "FI_WEFT_" - 1);
  }
  // A key that stands alone on a line, and ends in =, looks like a long name.
  constexpr size_t shown_bytes_max = 28;
  throw os::Error(FI_EINVAL, line.place, " has the unknown name ",
                  line.name.size() <= shown_bytes_max ? line.name : "that it starts with", "; use FI_WEFT_ and one of ",
                  choices);
}

}  // namespace

core::Config Settings::context_config(size_t count, link::Bytes auth_key) const {
  const size_t injected_bytes = std::max(budget_bytes / count, size_t{32} << 20);
  return {.link = link,
          .limits = {.budget_bytes = budget_bytes / count,
                     .injected_bytes = injected_bytes,
                     .held_bytes_max = std::max(core::Limits().held_bytes_max, 4 * injected_bytes)},
          .auth = link::digest_of_keys(auth_key, key),
          .linger = linger};
}

std::span<const SettingDefinition> setting_definitions() { return definitions; }

// fi_param_get would write each value to the log, and the key with them.
void read_settings(Settings& settings) {
  prepare_alerts();
  const std::vector<GivenSetting> lines = read_site_file();
  std::for_each(lines.begin(), lines.end(), check_name);
  for (const SettingDefinition& definition : definitions) {
    const std::string name = variable_for(definition.name);
    // A line that is outranked here still counts for other users. Their keys are their own affair.
    for (const GivenSetting& line : lines) {
      if (Settings unused; line.name == name && !line.value.empty() && !name.starts_with("FI_WEFT_KEY")) {
        apply_given(definition, line, unused);
      }
    }
    if (const auto given = find_setting(name, lines)) {
      apply_given(definition, *given, settings);
    }
  }
}

}  // namespace weft::runtime
