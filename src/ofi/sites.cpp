#include "ofi/sites.hpp"

#include <cstdio>
#include <future>
#include <thread>

#include "ofi/registry.hpp"
#include "os/log.hpp"
#include "os/process.hpp"

namespace weft::ofi {
namespace {

using namespace std::chrono_literals;
using Debt = core::Worker::Debt;

// A goodbye that is not acknowledged by then is in the peer's socket all the same.
constexpr os::Duration goodbye_wait = 250ms;

}  // namespace

Site::Site(core::Domain& domain, const core::Worker::Config& config, size_t worker_count, fi_ep_type type,
           const Settings& settings)
    : domain_(domain), type_(type), linger_(settings.linger.value_or(10s)), report_(settings.report) {
  for (size_t index = 0; index < worker_count; ++index) {
    workers_.push_back(std::make_unique<core::Worker>(domain, config));
  }
}

Site::~Site() = default;

void Site::start() {
  const std::lock_guard lock(mutex_);
  if (registry_) {
    return;
  }
  auto registry = Registry::get();
  for (size_t index = 0; index < workers_.size(); ++index) {
    if (workers_[index]->hub() == nullptr) {
      workers_[index]->start(port, static_cast<uint8_t>(index));
    }
  }
  const std::lock_guard service_lock(port->service().mutex());
  port->start();
  registry->add(shared_from_this());
  registry_ = std::move(registry);
}

void Site::begin_closing() {
  for (const auto& worker : workers_) {
    worker->begin_closing();
  }
}

void Site::finish_closing(os::Time began) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(closed_, true)) {
    return;
  }
  // The service does the work meanwhile.
  os::Time delivered = began;
  for (os::Duration pause = 20us;; pause = std::min<os::Duration>(2 * pause, 5ms)) {
    Debt debt = Debt::none;
    for (const auto& worker : workers_) {
      debt = std::max(debt, worker->debt());
    }
    const os::Time now = os::Clock::now();
    delivered = debt == Debt::messages ? now : delivered;
    if (debt == Debt::messages && now - began >= linger_) {
      os::warn("closing with messages that a peer has not taken in ", os::milliseconds(linger_),
               " ms (FI_WEFT_LINGER); they may be lost");
    }
    if (debt == Debt::none || now - began >= linger_ || now - delivered >= goodbye_wait) {
      break;
    }
    std::this_thread::sleep_for(pause);
  }
  if (registry_) {
    registry_->remove(*this);
  }
  for (const auto& worker : workers_) {
    worker->stop();
    for (const os::Text& line : report_&& registry_ ? worker->report() : std::vector<os::Text>()) {
      std::fprintf(stderr, "%s\n", line.c_str());
    }
  }
}

void Site::inspect(std::string& out) const {
  const link::Credentials& own = port->credentials();
  for (size_t index = 0; index < workers_.size(); ++index) {
    workers_[index]->inspect(
        out, os::Text("endpoint id=", link::abbreviate(own.identity), " context=", index, " type=",
                      type_ == FI_EP_MSG     ? "msg"
                      : type_ == FI_EP_DGRAM ? "dgram"
                                             : "rdm",
                      " port=", own.address.port, " progress=", domain_.is_attended() ? "auto" : "manual"));
  }
}

// exit() may have been called from a signal handler, with a worker's lock held. So another thread does the closing,
// and this one gives up on it if it cannot get the locks.
void close_sites_at_exit() try {
  const auto registry = Registry::find();
  if (!registry) {
    return;
  }
  struct Steps {
    std::promise<os::Duration> begun;
    std::promise<void> done;
  };
  const auto steps = std::make_shared<Steps>();
  auto begun = steps->begun.get_future();
  auto done = steps->done.get_future();
  os::start_thread("weft-exit", [registry, steps] {
    try {
      const auto sites = registry->sites();
      os::Duration linger{};
      for (const auto& site : sites) {
        site->begin_closing();
        linger = std::max(linger, site->linger());
      }
      steps->begun.set_value(linger);
      const os::Time began = os::Clock::now();
      for (const auto& site : sites) {
        site->finish_closing(began);
      }
    } catch (const std::exception& error) {
      os::warn("cannot close the endpoints at exit: ", error.what());
    }
    steps->done.set_value();
  }).detach();
  if (begun.wait_for(2s) == std::future_status::ready) {
    done.wait_for(begun.get() + 2s);
  }
  os::log_sink = nullptr;  // libfabric's log is about to go.
} catch (const std::exception& error) {
  os::warn("cannot close the endpoints at exit: ", error.what());
}

}  // namespace weft::ofi
