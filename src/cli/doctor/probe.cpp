#include "cli/doctor/probe.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/doctor/loading.hpp"
#include "cli/system_call.hpp"
#include "os/clock.hpp"

namespace weft::cli::doctor {
namespace {

using namespace std::chrono_literals;
// Libraries load slowly from a busy file server.
constexpr int opening_timeouts = 4;
constexpr auto result = Channel::Kind::result;

/// Serves other ranks' calls until the parent speaks or hangs up. While they are being timed it must not sleep, but
/// for the rest of a long wait it need not spin.
void answer_calls(Answerer& answerer, const Channel& parent, Seconds alert) {
  const auto start = os::Clock::now();
  while (!readable(parent.fd(), os::Clock::now() - start < alert ? 0ms : 1ms)) {
    answerer.endpoint().poll();
    sched_yield();
  }
}

void be_probe(Channel& parent, Survey survey, const std::string& libfabric, int log, Seconds timeout) {
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  auto answerer = load_weft(survey, libfabric, log, timeout);
  parent.send(result, encode(survey));
  parent.send(result, encode(answerer ? answerer->card() : Card()));
  if (!answerer) {
    return;
  }
  answer_calls(*answerer, parent, 0s);
  if (const auto order = parent.receive()) {
    try {
      parent.send(result, encode(call_peers(decode<std::vector<Card>>(order->body), *answerer, timeout)));
    } catch (const FabricError& error) {
      fmt::print(stderr, "{} ({})\n", error.what(), last_complaint(log));
      throw;
    }
    answer_calls(*answerer, parent, 2 * timeout);
  }
}

}  // namespace

Probe::Probe(const Survey& survey, const std::string& libfabric, Seconds timeout, std::pair<Channel, Channel> ends)
    : timeout_(timeout),
      log_(static_cast<int>(checked(memfd_create("weft-doctor", MFD_CLOEXEC), "memfd_create"))),
      channel_(std::move(ends.first)),
      child_([&] { be_probe(ends.second, survey, libfabric, log_.get(), timeout); }) {}

std::optional<std::string> Probe::receive(int timeouts, std::string_view doing, std::vector<Finding>& findings) {
  const auto patience = timeouts * timeout_;
  std::string fate = fmt::format("hung for {:.3g} s", patience.count());
  if (readable(channel_.fd(), std::chrono::ceil<std::chrono::milliseconds>(patience))) {
    if (auto message = channel_.receive()) {
      return std::move(message->body);
    }
    fate = child_.explain_exit();
  }
  const auto last_words = last_logged(log_.get(), "");
  findings.push_back({Severity::fault, "probe-lost",
                      fmt::format("A test process {} while {}{}.", fate, doing,
                                  last_words.empty() ? "" : "; its last words: " + last_words),
                      "Run FI_LOG_LEVEL=debug fi_info -p weft on that node to see how far it gets. Take a provider or "
                      "driver that is at fault out of FI_PROVIDER_PATH, or use another libfabric."});
  return std::nullopt;
}

Card Probe::open(Survey& survey) {
  constexpr const char* doing = "loading libfabric and its providers";
  const auto answer = receive(opening_timeouts, doing, survey.findings);
  if (!answer) {
    return {};
  }
  survey = decode<Survey>(*answer);
  const auto card = receive(1, doing, survey.findings);
  return card ? decode<Card>(*card) : Card();
}

std::vector<Exchange> Probe::call(const std::vector<Card>& peers, std::vector<Finding>& findings) {
  if (peers.empty()) {
    return {};
  }
  channel_.send(Channel::Kind::order, encode(peers));
  const auto answer = receive(calling_timeouts, "exchanging data", findings);
  return answer ? decode<std::vector<Exchange>>(*answer) : std::vector<Exchange>();
}

}  // namespace weft::cli::doctor
