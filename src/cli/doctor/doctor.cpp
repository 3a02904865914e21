#include "cli/doctor/doctor.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <memory>

#include "cli/doctor/checks.hpp"
#include "cli/doctor/echo.hpp"
#include "cli/doctor/exchange.hpp"
#include "cli/doctor/links.hpp"
#include "cli/doctor/probe.hpp"
#include "cli/doctor/verdict.hpp"
#include "cli/message.hpp"
#include "pmi/job.hpp"

namespace weft::cli::doctor {
namespace {

constexpr Seconds name_lookup_patience(2);
// Long enough for TCP to repeat a lost first packet.
constexpr Seconds link_patience(2);
constexpr size_t example_ranks = 2;

/// The job, with a bound on every wait for it.
class Meeting {
 public:
  /// Longer than any rank's own work between two meetings, and than a launcher takes to start a large job.
  Meeting(const pmi::Launcher& launcher, Seconds timeout)
      : patience_((calling_timeouts + 1) * timeout + Seconds(0.01) * launcher.size.value_or(0)) {}

  void join(const pmi::Launcher& launcher) {
    job_ = await("the launcher did not answer", [launcher] { return std::shared_ptr(pmi::Job::join(launcher)); });
    patience_ += Seconds(0.01) * (job_->size() - launcher.size.value_or(0));
  }

  int rank() const { return job_->rank(); }

  std::vector<std::string> share(const std::string& bytes) {
    return await("not all ranks arrived", [job = job_, bytes] { return job->allgather(bytes); });
  }

  /// Tells the launcher that this rank ends in good order, or else to end the job.
  void leave(bool in_order) {
    if (job_) {
      within(patience_, [job = job_, in_order] {
        in_order ? job->finalize() : job->abort(EXIT_FAILURE, "weft doctor could not gather its ranks");
        return true;
      });
    }
  }

 private:
  template <typename Call>
  auto await(std::string_view failure, Call call) -> decltype(call()) {
    auto result = within(patience_, std::move(call));
    if (!result) {
      throw pmi::Error(fmt::format("{} in {:.3g} s", failure, patience_.count()));
    }
    return std::move(*result);
  }

  Seconds patience_;
  std::shared_ptr<pmi::Job> job_;
};

Results take_part(std::span<const Card> cards, int rank, const Survey& survey, Probe& probe) {
  const auto peers = choose_peers(cards, rank);
  std::vector<Card> called;
  called.reserve(peers.size());
  for (const int peer : peers) {
    called.push_back(cards[static_cast<size_t>(peer)]);
  }
  Results results;
  results.exchanges = probe.call(called, results.findings);
  for (auto& exchange : results.exchanges) {
    exchange.from = rank;
    exchange.to = peers.at(static_cast<size_t>(exchange.to));
  }
  const auto digest = cards[static_cast<size_t>(rank)].survey_digest;
  if (std::none_of(cards.begin(), cards.begin() + rank,
                   [&](const Card& card) { return card.survey_digest == digest; })) {
    results.survey = {survey};
  }
  return results;
}

Report assemble(std::span<const Card> cards, std::span<const std::string> all_results) {
  Report report;
  std::map<uint64_t, size_t> survey_places;
  for (int rank = 0; const auto& card : cards) {
    auto results = decode<Results>(all_results[static_cast<size_t>(rank)]);
    const auto [place, is_new] = survey_places.try_emplace(card.survey_digest, report.surveys.size());
    if (is_new) {
      report.surveys.push_back(std::move(results.survey.at(0)));
    }
    report.surveys[place->second].ranks.push_back(rank);
    report.hosts.push_back(card.host);
    report.exchanges.insert(report.exchanges.end(), results.exchanges.begin(), results.exchanges.end());
    for (auto& finding : results.findings) {
      finding.ranks = {rank};
      report.findings.push_back(std::move(finding));
    }
    ++rank;
  }
  return report;
}

/// Tries all of this rank's links at once, so that any number of dead ones costs one wait.
std::vector<Link> try_own_links(std::span<const Link> links, std::span<const Card> cards, int rank,
                                std::span<const std::string> all_ports, Seconds patience) {
  std::vector<Link> tried;
  std::vector<std::future<Link>> trials;
  for (const auto& link : links) {
    if (link.from != rank) {
      continue;
    }
    const auto ports = decode<Ports>(all_ports[static_cast<size_t>(link.to)]);
    if (!link.is_up()) {
      const auto& [down, end] = link.from_end.up ? std::tie(link.to, link.to_end) : std::tie(link.from, link.from_end);
      tried.emplace_back(link).error =
          fmt::format("{} of {} is down or has no carrier", end.interface, cards[static_cast<size_t>(down)].host);
    } else if (const auto port = ports.find(link.to_end.address); port != ports.end()) {
      trials.push_back(std::async(std::launch::async, try_link, link, port->second, patience));
    }
  }
  for (auto& trial : trials) {
    tried.push_back(trial.get());
  }
  return tried;
}

/// Collective, once all exchanges are over. Only rank 0 gets the links.
std::vector<Link> examine_links(Meeting& meeting, std::span<const Card> cards, Probe& probe, Seconds patience) {
  const auto links = choose_links(cards);
  if (links.empty()) {
    return {};
  }
  // A range may have just one port for each rank.
  probe.end();
  const EchoServer server(links, meeting.rank(), patience);
  const auto all_ports = meeting.share(encode(server.ports()));
  const auto results = meeting.share(encode(try_own_links(links, cards, meeting.rank(), all_ports, patience)));
  std::vector<Link> tried;
  for (const auto& bytes : std::span(results).first(meeting.rank() == 0 ? results.size() : 0)) {
    const auto some = decode<std::vector<Link>>(bytes);
    tried.insert(tried.end(), some.begin(), some.end());
  }
  return tried;
}

/// Collective. Only rank 0 gets a report.
Report examine_job(Meeting& meeting, Card own, const Survey& survey, Probe& probe, Seconds timeout) {
  own.host = pmi::host_name();
  own.link_ends = find_link_ends();
  own.survey_digest = std::hash<std::string>()(encode(survey));
  std::vector<Card> cards;
  for (const auto& bytes : meeting.share(encode(own))) {
    cards.push_back(decode<Card>(bytes));
  }
  const auto results = meeting.share(encode(take_part(cards, meeting.rank(), survey, probe)));
  auto report = meeting.rank() == 0 ? assemble(cards, results) : Report();
  report.links = examine_links(meeting, cards, probe, std::min(link_patience, timeout));
  return report;
}

Report report_alone(Survey survey, const pmi::Launcher& launcher, std::string_view cause) {
  survey.ranks = {0};
  Finding finding{Severity::fault, "job-incomplete",
                  fmt::format("The ranks could not meet through {}: {}. Only rank {} was examined.", launcher.name(),
                              cause, launcher.rank),
                  "See that every node starts weft doctor, from the same path, and that a container lets it reach the "
                  "launcher. For a job that is slow to start, give a longer --timeout."};
  return {.hosts = {pmi::host_name()}, .surveys = {std::move(survey)}, .findings = {std::move(finding)}};
}

int conclude(Report report, const Options& options, const std::optional<Program>& program,
             const pmi::Launcher& launcher) {
  report.launcher = launcher.name();
  report.launcher_protocols = launcher.protocol_names();
  const auto ranks = std::max(report.hosts.size(), static_cast<size_t>(launcher.size.value_or(1)));
  const auto arguments = std::span(options.command).subspan(options.command.empty() ? 0 : 1);
  report.launch_line =
      launch_line(program, arguments, launcher, launcher.kind == pmi::Launcher::Kind::none ? example_ranks : ranks);
  judge(report);
  const bool is_written = write_output(options.json ? as_json(report) : as_text(report));
  return is_written && report.count(Severity::fault) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int run(const Options& options) {
  const Seconds timeout(options.timeout_seconds);
  const auto launcher = pmi::Launcher::detect();
  if (launcher.kind == pmi::Launcher::Kind::slurm_bare && launcher.rank != 0) {
    return EXIT_SUCCESS;
  }

  Survey survey;
  check_launcher(survey, launcher);
  const auto program =
      options.command.empty() ? std::nullopt : check_program(survey, options.command.front(), launcher);
  check_selection(survey);
  check_host(survey);
  Probe probe(survey, libfabric_of(program), timeout);
  const auto card = probe.open(survey);
  check_host_name(survey, std::min(name_lookup_patience, timeout));

  Meeting meeting(launcher, timeout);
  try {
    meeting.join(launcher);
    const auto report = examine_job(meeting, card, survey, probe, timeout);
    const int status = meeting.rank() == 0 ? conclude(report, options, program, launcher) : EXIT_SUCCESS;
    meeting.leave(true);
    return status;
  } catch (const pmi::Error& error) {
    // Any rank may be the missing one. The lowest that is left speaks first, and ends the job before thousands have.
    std::this_thread::sleep_for(std::log2(launcher.rank + 1) * timeout / 4);
    conclude(report_alone(survey, launcher, error.what()), options, program, launcher);
    meeting.leave(false);
    // A thread may still be inside the launcher's library, which exit handlers would pull from under it.
    _exit(EXIT_FAILURE);
  }
}

}  // namespace weft::cli::doctor
