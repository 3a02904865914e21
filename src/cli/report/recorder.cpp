#include "cli/report/recorder.hpp"

#include <fmt/chrono.h>
#include <poll.h>

#include "cli/message.hpp"
#include "cli/system_call.hpp"
#include "os/environment.hpp"
#include "os/parse.hpp"
#include "runtime/job_watch.hpp"

namespace weft::cli::report {
namespace {

using namespace std::chrono_literals;

constexpr size_t command_bytes_max = 2000;
constexpr size_t counts_bytes_max = size_t{64} << 20;
// A rank is heard of this often even if it has no news, so that rank 0 can tell one that works from one that is lost.
constexpr os::Duration heartbeat = 5s;
// The report must not hold up the end of a job that has failed.
constexpr os::Duration failure_wait = 1s;
constexpr os::Duration announcement_wait = 300ms;
constexpr os::Duration delivery_wait = 5s;

std::string describe(const std::vector<std::string>& command) {
  std::string text;
  for (const std::string& word : command) {
    text += (text.empty() ? "" : " ") + shell_word(word);
  }
  return text.size() > command_bytes_max ? text.substr(0, command_bytes_max) + "..." : text;
}

}  // namespace

void announce_ending(int rank, int status, int signal) {
  if (const std::string own = os::from_environment(runtime::report_listener_variable); !own.empty()) {
    const std::string name = fmt::format("{}-{}", own.substr(0, own.rfind('-')), rank);
    const std::string text = fmt::format("process status={} signal={}\nend\n", status, signal);
    os::Socket::connect_local(name).write(std::as_bytes(std::span(text)), {});
    std::this_thread::sleep_for(announcement_wait);
  }
}

// The ranks learn of each other's failures, so that all give up and only one says why.
Recorder::Recorder(pmi::Job& job, const std::string& path, const std::vector<std::string>& command)
    : size_(static_cast<size_t>(job.size())) {
  std::string greeting = "+";
  try {
    courier_.emplace(job.rank() == 0);
    if (job.rank() == 0) {
      check_replaceable(path);
      write_report(JobReport::of({pmi::host_name()}), path);
    }
    greeting += pmi::host_name() + '\0' + (job.rank() == 0 ? courier_->address() : "");
  } catch (const std::exception& error) {
    greeting = std::string("-") + error.what();
  }
  const std::vector<std::string> greetings = job.allgather(greeting);
  std::vector<std::string> hosts;
  for (std::string_view other : greetings) {
    if (!other.starts_with('+')) {
      throw std::runtime_error(std::string(other.substr(other.empty() ? 0 : 1)));
    }
    hosts.emplace_back(os::take_until(other, '\0').substr(1));
  }
  const std::string_view collector = std::string_view(greetings.front()).substr(hosts.front().size() + 2);
  listener_name_ = fmt::format("weft-report-{:x}-{}",
                               link::Address::from(std::as_bytes(std::span(collector))).identity(), job.rank());
  listener_ = os::Socket::listen_local(listener_name_);
  JobReport blank = JobReport::of(hosts);
  counter_.emplace(blank, job.rank());
  if (job.rank() != 0) {
    courier_->aim_at(collector);
    return;
  }
  blank.command = describe(command);
  blank.started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  collector_.emplace(std::move(blank), path);
}

// Rank 0 gets about 500 messages a second at most.
os::Duration Recorder::send_interval() const { return 2ms * static_cast<int64_t>(size_); }

void Recorder::start() {
  began_ = os::Clock::now();
  thread_ = std::thread([this] {
    os::Time last_sent{};
    bool has_news = true;
    std::array<pollfd, 2> events{{{listener_.get(), POLLIN}, {stop_.get(), POLLIN}}};
    do {
      has_news |= events[0].revents != 0;
      take_counts();
      const os::Duration since = os::Clock::now() - last_sent;
      if ((ending_ || since >= send_interval()) && (has_news || since >= heartbeat) &&
          (collector_ || !courier_->is_sending())) {
        pass_on();
        last_sent = os::Clock::now();
        has_news = false;
      }
      collect();
    } while (poll(events.data(), events.size(), collector_ ? 20 : 500) >= 0 && events[1].revents == 0);
  });
}

void Recorder::take_counts() {
  while (const os::Socket socket = listener_.accept()) {
    std::string text;
    for (os::Io io; socket.neighbour().same_user && !io.broken() && text.size() < counts_bytes_max &&
                    readable(socket.get(), 1s);) {
      std::array<char, 65536> piece;
      const iovec part{piece.data(), piece.size()};
      io = socket.read({&part, 1});
      text.append(piece.data(), io.bytes);
    }
    const auto snapshot = inspect::Snapshot::parse(text);
    if (snapshot.process.fields.contains("status")) {
      ending_ = ending_.value_or(Ending{static_cast<int>(snapshot.process.number("status")),
                                        static_cast<int>(snapshot.process.number("signal"))});
    } else if (snapshot.complete) {
      counter_->note(snapshot);
    }
  }
}

void Recorder::pass_on() {
  const auto [status, signal] = ending_.value_or(Ending{});
  RankCounts counts = counter_->counts();
  counts.is_final = ending_.has_value();
  counts.rank.state = !ending_ || signal != 0 ? "missing" : status != 0 ? "failed" : "finished";
  counts.rank.status = status;
  counts.rank.signal = signal;
  counts.rank.milliseconds = static_cast<uint64_t>(os::milliseconds(os::Clock::now() - began_));
  if (collector_) {
    collector_->note(std::move(counts));
  } else {
    courier_->try_send(encode(counts));
  }
}

void Recorder::collect() {
  if (!collector_) {
    return;
  }
  while (const auto message = courier_->receive()) {
    collector_->note(decode(*message));
  }
  collector_->write_if_due();
}

void Recorder::finish_collecting(bool has_failed, const std::function<bool()>& is_interrupted) {
  const os::Time deadline = has_failed ? os::Clock::now() + failure_wait : os::never;
  const os::Duration patience = 3 * std::max(heartbeat, send_interval());
  for (collect(); collector_->awaits_any(patience) && os::Clock::now() < deadline && !is_interrupted(); collect()) {
    std::this_thread::sleep_for(5ms);
  }
  collector_->write();
}

void Recorder::finish(int status, int signal, const std::function<bool()>& is_interrupted) {
  stop_.raise();
  thread_.join();
  take_counts();
  ending_ = ending_.value_or(Ending{status, signal});
  if (collector_) {
    pass_on();
    finish_collecting(status != 0, is_interrupted);
    return;
  }
  const os::Time deadline = os::Clock::now() + (status != 0 ? failure_wait : delivery_wait + send_interval());
  const auto await_delivery = [&] {
    while (courier_->is_sending() && os::Clock::now() < deadline) {
      std::this_thread::sleep_for(1ms);
    }
  };
  await_delivery();
  pass_on();
  await_delivery();
}

}  // namespace weft::cli::report
