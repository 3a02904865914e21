#include "cli/bench/testbed.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <iterator>
#include <sstream>
#include <thread>

#include "cli/bench/endpoint.hpp"
#include "cli/bench/exercise.hpp"
#include "cli/bench/rank.hpp"
#include "cli/bench/team.hpp"
#include "cli/child.hpp"
#include "cli/message.hpp"

namespace weft::cli::bench {

Testbed::Testbed(const Options& options, std::vector<int> cpus)
    : cpus_(std::move(cpus)), timeout_seconds_(options.timeout_seconds), network_(network_named(options.network)) {
  if (!options.connect.empty()) {
    remote_.emplace(options.connect);
    return;
  }
  try {
    veth_.emplace(network_);
  } catch (const std::runtime_error& refusal) {
    if (network_.is_shaped()) {
      throw std::runtime_error(fmt::format("cannot make the network {}: {}", network_.name, refusal.what()));
    }
    say(fmt::format("no namespaces here ({}), so \"between nodes\" is loopback with FI_WEFT_SHM=no", refusal.what()));
  }
}

std::string_view Testbed::link() const { return remote_ ? "hosts" : veth_ ? "veth" : "loopback"; }

std::string Testbed::enter(Node node) const {
  return remote_ ? remote_->source() : veth_ ? veth_->enter(node) : "127.0.0.1";
}

std::vector<std::string> Testbed::installed_providers() const {
  try {
    Errand probe([&] {
      enter(Node::near);
      std::string lines;
      for (const auto& name : bench::installed_providers()) {
        lines += name + '\n';
      }
      return lines;
    });
    std::istringstream lines(probe.answer());
    return {std::istream_iterator<std::string>(lines), {}};
  } catch (const Errand::Failed& failure) {
    throw std::runtime_error(fmt::format("cannot list libfabric's providers: {}", failure.what()));
  }
}

void Testbed::play_here(const Trial& trial, uint32_t rank, Channel& channel, Channel* second_thread) const {
  // Joined only after the report: if the leader has failed, its follower ends with the process.
  std::jthread follower;
  report(channel, [&] {
    auto source = enter(trial.on_far_node(rank) ? Node::far : Node::near);
    // An address would keep a provider to one link.
    if (network_.links > 1 && trial.mechanism == Mechanism::provider) {
      source.clear();
    }
    if (!remote_ && !veth_ && (trial.path == Path::network || trial.on_far_node(rank))) {
      ::setenv("FI_WEFT_SHM", "no", 1);
    }
    if (second_thread != nullptr) {
      follower = std::jthread([this, &trial, second_thread, source] {
        report(*second_thread, [&] { return play(trial, 1, *second_thread, source, cpus_); });
      });
    }
    return play(trial, rank, channel, source, cpus_);
  });
}

double Testbed::patience_seconds(const Trial& trial) const {
  // Two checks, the settling, the warm-up and the timed pass each take a step, however slow that is.
  constexpr size_t least_steps = 5;
  const size_t messages = least_steps * std::max<size_t>(window_of(trial), 2) * trial.conditions.senders;
  return timeout_seconds_ + 3 * trial.duration_seconds + trial.settling_seconds +
         network_.seconds_for(static_cast<double>(messages * trial.size));
}

Sample Testbed::run(const Trial& trial) const {
  std::vector<Channel> channels;
  std::vector<std::shared_ptr<Child>> processes;
  while (channels.size() < trial.ranks()) {
    const auto rank = static_cast<uint32_t>(channels.size());
    if (remote_ && trial.on_far_node(rank)) {
      channels.push_back(remote_->start(trial, rank));
      processes.emplace_back();
      continue;
    }
    std::vector<Channel> theirs;
    for (size_t thread = 0; thread < (rank == 0 && runs_as_threads(trial) ? 2 : 1); ++thread) {
      auto ends = Channel::pair();
      channels.push_back(std::move(ends.first));
      theirs.push_back(std::move(ends.second));
    }
    const auto body = [&] { play_here(trial, rank, theirs[0], theirs.size() > 1 ? &theirs[1] : nullptr); };
    processes.resize(channels.size(), std::make_shared<Child>(body));
  }
  const auto explain_exit = [&](size_t rank) {
    return processes[rank] ? Failure(Status::crashed, processes[rank]->explain_exit())
                           : Failure(Status::failed, "the other host hung up");
  };
  return unpack<Sample>(coordinate(channels, patience_seconds(trial), explain_exit));
}

}  // namespace weft::cli::bench
