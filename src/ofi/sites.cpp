#include "ofi/sites.hpp"

#include <cstdio>
#include <functional>
#include <future>
#include <thread>

#include "ofi/registry.hpp"
#include "os/exit_status.hpp"
#include "os/log.hpp"
#include "os/process.hpp"

namespace weft::ofi {
namespace {

using namespace std::chrono_literals;

// A failed rank holds up its whole job. This leaves time to stop the workers within the 2 s that are promised.
constexpr os::Duration failed_exit_linger = 1500ms;
constexpr os::Duration failed_exit_time_max = 1900ms;
// The locks that closing needs may be held by the very thread that exits, from a signal handler.
constexpr os::Duration lock_wait = 2s;

template <typename Lingers>
void wait_while(Lingers lingers) {
  for (os::Duration pause = 20us; lingers() && os::Clock::now() - failed_exit_linger < os::failed_exit_time();
       pause = std::min<os::Duration>(2 * pause, 5ms)) {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

Site::Site(core::Domain& domain, const core::Worker::Config& config, size_t worker_count, fi_ep_type type,
           const Settings& settings)
    : domain_(domain), type_(type), report_(settings.report) {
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

link::Failure Site::close() {
  begin_closing(link::Farewell::closed);
  wait_while([&] { return linger(); });
  return finish_closing();
}

link::Failure Site::shut_down() {
  worker(0).begin_shutdown();
  wait_while([&] { return linger(); });
  return worker(0).conclude();
}

void Site::begin_closing(link::Farewell farewell) {
  for (const auto& worker : workers_) {
    worker->begin_closing(farewell);
  }
}

bool Site::linger() {
  return std::count_if(workers_.begin(), workers_.end(), [](const auto& worker) { return worker->linger(); }) != 0;
}

link::Failure Site::finish_closing() {
  const std::lock_guard lock(mutex_);
  link::Failure loss;
  if (std::exchange(closed_, true)) {
    return loss;
  }
  for (const auto& worker : workers_) {
    const link::Failure own = worker->conclude();
    loss = loss ? loss : own;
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
  return loss;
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

// Another thread does the closing, and this one gives up on it if it cannot get the locks.
void close_sites_at_exit() try {
  const auto registry = Registry::find();
  if (!registry) {
    return;
  }
  using Steps = std::array<std::promise<void>, 3>;
  const auto steps = std::make_shared<Steps>();
  const std::array futures{(*steps)[0].get_future(), (*steps)[1].get_future(), (*steps)[2].get_future()};
  os::start_thread("weft-exit", [registry, steps] {
    auto* step = steps->data();
    try {
      const auto sites = registry->sites();
      for (const auto& site : sites) {
        site->begin_closing(link::Farewell::exited);
      }
      step++->set_value();
      wait_while([&] { return std::count_if(sites.begin(), sites.end(), std::mem_fn(&Site::linger)) != 0; });
      step++->set_value();
      std::for_each(sites.begin(), sites.end(), std::mem_fn(&Site::finish_closing));
    } catch (const std::exception& error) {
      os::warn("cannot close the endpoints at exit: ", error.what());
    }
    std::for_each(step, steps->data() + steps->size(), [](std::promise<void>& left) { left.set_value(); });
  }).detach();
  const auto& [begun, lingered, done] = futures;
  if (const os::Time failed = os::failed_exit_time(); failed != os::never) {
    done.wait_until(failed + failed_exit_time_max);
  } else if (begun.wait_for(lock_wait) == std::future_status::ready) {
    lingered.wait();
    done.wait_for(lock_wait);
  }
  os::log_sink = nullptr;  // libfabric's log is about to go.
} catch (const std::exception& error) {
  os::warn("cannot close the endpoints at exit: ", error.what());
}

}  // namespace weft::ofi
