#include <fmt/core.h>

#include <algorithm>

#include "cli/inspect/output.hpp"

namespace weft::cli::inspect {
namespace {

constexpr size_t max_peers_shown = 16;

std::string tag_of(const Record& record) {
  if (record.text("kind") != "tagged") {
    return record.text("kind");
  }
  return "tag " + record.text("tag") + (record.number("ignore") != 0 ? " ignoring " + record.text("ignore") : "");
}

std::string describe_peer(const Record& peer) {
  const auto path = peer.text("path");
  return fmt::format(
      "{} {}{}, {}; messages sent {} ({} B), received {} ({} B); one-sided {}", peer.text("name"), path,
      path == "tcp" ? fmt::format(" {}{}", peer.text("address"), peer.text("encrypted") == "yes" ? "" : " unencrypted")
                    : "",
      peer.text("state"), peer.number("sent_messages"), peer.number("sent_bytes"), peer.number("received_messages"),
      peer.number("received_bytes"), peer.number("one_sided"));
}

std::string describe_link(const Record& link) {
  return fmt::format("{} {}; sent {} B, received {} B; connections {}, breaks {}, failovers {}, damaged {}",
                     link.text("interface"), link.text("address"), link.number("sent_bytes"),
                     link.number("received_bytes"), link.number("connections"), link.number("breaks"),
                     link.number("failovers"), link.number("damaged"));
}

std::string describe_operation(const Record& operation) {
  return fmt::format("{} to {}, {} B, {}", tag_of(operation), operation.text("peer"), operation.number("bytes"),
                     operation.text("state"));
}

std::string describe_incoming(const Record& entry) {
  return fmt::format("{} from {}, {} B", tag_of(entry), entry.text("source"), entry.number("bytes"));
}

/// One line a record, and one for a run of equal ones, such as the buffers that an MPI keeps posted.
std::string list(std::string_view label, std::span<const Record> records, uint64_t total,
                 std::string (*describe)(const Record&)) {
  std::string text;
  for (auto first = records.begin(); first != records.end();) {
    const auto last =
        std::find_if(first, records.end(), [&](const auto& next) { return next.fields != first->fields; });
    text += fmt::format("    {:<11}{}{}\n", label, describe(*first),
                        last - first > 1 ? fmt::format(" ({} times)", last - first) : "");
    first = last;
  }
  return total > records.size() ? text + fmt::format("    {:<11}and {} more\n", label, total - records.size()) : text;
}

std::string describe_endpoint(const Endpoint& endpoint) {
  const auto& own = endpoint.own;
  auto text = fmt::format(
      "  endpoint {}/{}: {}, port {}, {} progress; {} unfinished, {} posted, {} unexpected ({} B)\n", own.text("id"),
      own.number("context"), own.text("type"), own.number("port"), own.text("progress"), own.number("operations"),
      own.number("posted"), own.number("unexpected"), own.number("unexpected_bytes"));
  // Of many peers, those in trouble are the ones to show.
  auto peers = endpoint.peers;
  std::stable_partition(peers.begin(), peers.end(), [](const auto& peer) { return peer.text("state") != "connected"; });
  text += list("peer", std::span(peers).first(std::min(peers.size(), max_peers_shown)), peers.size(), describe_peer);
  text += list("link", endpoint.links, endpoint.links.size(), describe_link);
  text += list("unfinished", endpoint.operations, own.number("operations"), describe_operation);
  text += list("posted", endpoint.posted, own.number("posted"), describe_incoming);
  text += list("unexpected", endpoint.unexpected, own.number("unexpected"), describe_incoming);
  if (const auto mismatch = describe_mismatch(endpoint); !mismatch.empty()) {
    text += fmt::format("    {:<11}{}\n", "MISMATCH", mismatch);
  }
  return text;
}

std::string describe_process(const Process& process) {
  auto text = fmt::format("pid {} ({}{})", process.pid, process.command,
                          process.other_user ? fmt::format(", uid {}", *process.other_user) : "");
  switch (process.status) {
    case Process::Status::stopped:
      return text + fmt::format(" is stopped, and its peers wait for it; kill -CONT {}, or let its debugger go on\n",
                                process.pid);
    case Process::Status::silent:
      return text + " did not answer in time; it may be frozen or starved, so try a longer --timeout\n";
    case Process::Status::cut_short:
      return text + " hung up before the end of its answer; it may have just ended\n";
    case Process::Status::answered:
      break;
  }
  text += fmt::format(" is {}, on weft {}\n", process.snapshot.process.text("name"),
                      process.snapshot.process.text("version"));
  for (const auto& endpoint : process.snapshot.endpoints) {
    text += describe_endpoint(endpoint);
  }
  return text;
}

}  // namespace

std::string as_text(std::span<const Process> processes) {
  std::string text;
  for (const auto& process : processes) {
    text += describe_process(process);
  }
  return text;
}

std::string as_text(std::span<const Job> jobs) {
  std::string text;
  for (const Job& job : jobs) {
    text += fmt::format("{} (pid {}, uid {}): {} {}, watched for {} ms\n", job.command, job.pid, job.user, job.size,
                        job.size == 1 ? "rank" : "ranks", time_between_looks.count());
    for (const std::string& sentence : explain_waits(job)) {
      text += fmt::format("  {}\n", sentence);
    }
    if (const size_t seen = job.ranks.size() + job.nameless.size(); seen < job.size) {
      text += fmt::format(
          "  {} of the ranks were not asked, since none here has their addresses; run this under the launcher, once on "
          "each node\n",
          job.size - seen);
    }
  }
  return text;
}

}  // namespace weft::cli::inspect
