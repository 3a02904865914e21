#include "runtime/endpoint_group.hpp"

#include <cstdio>
#include <functional>
#include <future>
#include <thread>

#include "core/connected_context.hpp"
#include "core/diagnostics/inspect.hpp"
#include "os/exit_status.hpp"
#include "os/log.hpp"
#include "os/process.hpp"
#include "runtime/registry.hpp"

namespace weft::runtime {
namespace {

using namespace std::chrono_literals;

// A failed rank holds up its whole job. This leaves time to stop the contexts within the 2 s that are promised.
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

EndpointGroup::EndpointGroup(core::Domain& domain, const core::Config& config, size_t context_count, fi_ep_type type,
                             const Settings& settings)
    : domain_(domain),
      type_(type),
      reports_(settings.report ? context_count : 0),
      tallies_(JobWatch::is_reporting() ? context_count : 0) {
  for (size_t index = 0; index < context_count; ++index) {
    contexts_.push_back(type == FI_EP_MSG ? std::make_shared<core::ConnectedContext>(domain, config)
                                          : std::make_shared<core::Context>(domain, config));
    contexts_.back()->on_link_ended = [this, index](const core::Peer& peer, link::Path path) {
      if (!reports_.empty()) {
        reports_[index].add(peer.name(), path, peer.traffic);
      }
      if (!tallies_.empty()) {
        tallies_[index].add(peer, path);
      }
    };
  }
}

EndpointGroup::~EndpointGroup() = default;

void EndpointGroup::start() {
  const std::lock_guard lock(mutex_);
  if (registry_) {
    return;
  }
  os::watch_exit_status();
  auto registry = Registry::get();
  for (size_t index = 0; index < contexts_.size(); ++index) {
    if (!contexts_[index]->is_started()) {
      contexts_[index]->start(port, static_cast<uint8_t>(index));
    }
  }
  for (const os::Ip& ip : tallies_.empty() ? std::vector<os::Ip>() : port->credentials().address.candidates()) {
    if (!ip.needs_scope() && !ip.is_loopback()) {
      offered_links_
          .append(
              os::Text("link interface=", port->service().network().interface_with(ip), " address=", ip.text()).view())
          .push_back('\n');
    }
  }
  const std::lock_guard service_lock(port->service().mutex());
  port->start();
  registry->add(shared_from_this());
  registry_ = std::move(registry);
}

link::Failure EndpointGroup::close() {
  begin_closing(link::Farewell::closed);
  await_peers();
  return finish_closing();
}

void EndpointGroup::begin_closing(link::Farewell farewell) {
  for (const auto& context : contexts_) {
    context->begin_closing(farewell);
  }
}

void EndpointGroup::await_peers() {
  wait_while([&] { return linger(); });
}

bool EndpointGroup::linger() {
  return std::count_if(contexts_.begin(), contexts_.end(), std::mem_fn(&core::Context::linger)) != 0;
}

link::Failure EndpointGroup::finish_closing() {
  const std::lock_guard lock(mutex_);
  link::Failure loss;
  if (std::exchange(is_closed_, true)) {
    return loss;
  }
  for (const auto& context : contexts_) {
    const link::Failure own = context->conclude();
    loss = loss ? loss : own;
  }
  if (registry_) {
    registry_->remove(*this);
  }
  std::for_each(contexts_.begin(), contexts_.end(), std::mem_fn(&core::Context::stop));
  if (registry_) {
    JobWatch::report({this});
    auto context = contexts_.begin();
    for (const core::TrafficReport& report : reports_) {
      for (const os::Text& line : report.lines(os::process_name(), (*context++)->rails())) {
        std::fprintf(stderr, "%s\n", line.c_str());
      }
    }
  }
  return loss;
}

void EndpointGroup::inspect(std::string& out) const {
  const link::Credentials& own = port->credentials();
  const char* const type = type_ == FI_EP_MSG ? "msg" : type_ == FI_EP_DGRAM ? "dgram" : "rdm";
  for (size_t index = 0; index < contexts_.size(); ++index) {
    core::inspect(*contexts_[index],
                  os::Text("endpoint id=", link::abbreviate(own.identity), " context=", index, " type=", type,
                           " port=", own.address.port, " progress=", domain_.is_attended() ? "auto" : "manual"),
                  out);
  }
}

void EndpointGroup::tally(std::string& out) const {
  const link::Credentials& own = port->credentials();
  for (size_t index = 0; index < tallies_.size(); ++index) {
    tallies_[index].describe(*contexts_[index], os::Text("endpoint id=", os::Hex{own.identity}, "/", index), out);
  }
  out += offered_links_;
}

// The exiting thread may hold a lock that closing needs, if it exits from a signal handler. So a new thread closes the
// endpoints, and this one stops waiting if that thread cannot get the locks.
void close_endpoints_at_exit() try {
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
      const auto groups = registry->groups();
      for (const auto& group : groups) {
        group->begin_closing(link::Farewell::exited);
      }
      step++->set_value();
      wait_while([&] { return std::count_if(groups.begin(), groups.end(), std::mem_fn(&EndpointGroup::linger)) != 0; });
      step++->set_value();
      std::for_each(groups.begin(), groups.end(), std::mem_fn(&EndpointGroup::finish_closing));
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
  os::log_sink = nullptr;  // The host's log is about to go.
} catch (const std::exception& error) {
  os::warn("cannot close the endpoints at exit: ", error.what());
}

}  // namespace weft::runtime
