#include "runtime/registry.hpp"

#include <sodium.h>
#include <unistd.h>

#include "link/kernel/kernel_network.hpp"
#include "os/job.hpp"
#include "os/parse.hpp"
#include "os/process.hpp"
#include "runtime/endpoint_group.hpp"

namespace weft::runtime {
namespace {

using namespace std::chrono_literals;

constexpr size_t visitors_max = 8;
constexpr os::Duration visit_time_max = 5s;

// Belongs to the descriptors' mutex, which is safe across fork. It is never destroyed, as it is needed at exit.
struct Current {
  std::weak_ptr<Registry> registry;
  uint32_t generation = 0;
};
Current& current = *new Current;

}  // namespace

std::shared_ptr<Registry> Registry::find() {
  const std::lock_guard lock(os::process_mutex());
  return current.generation == os::Descriptor::generation() ? current.registry.lock() : nullptr;
}

std::shared_ptr<Registry> Registry::get() {
  std::shared_ptr<link::Service> service = link::kernel::service();
  const std::lock_guard service_lock(service->mutex());
  std::shared_ptr<Registry> registry = find();
  if (!registry) {
    // The weak pointer in `current` keeps the deleter alive after the registry is gone. So the deleter drops its
    // reference to the service when it runs, or the service thread would never stop.
    registry = {new Registry(*service), [service](Registry* spent) mutable {
                  const auto held = std::move(service);
                  const std::lock_guard deleting(held->mutex());
                  delete spent;
                }};
    const std::lock_guard lock(os::process_mutex());
    current = {registry, os::Descriptor::generation()};
  }
  return registry;
}

// The random part keeps processes apart that have the same pid in different namespaces.
Registry::Registry(link::Service& service)
    : Task(service),
      listener_(
          os::Socket::listen_local(os::Text("weft-inspect-", getpid(), "-", os::Hex{randombytes_random()}).view())),
      watch_(watch(listener_.get(), EPOLLIN | EPOLLET)),
      job_watch_(service, groups_) {}

void Registry::add(const std::shared_ptr<EndpointGroup>& group) {
  const std::lock_guard lock(service().mutex());
  groups_.push_back(group);
  group->port->on_inquiry([this, &own = group->port->credentials()] { return job_watch_.describe(own.auth); });
}

void Registry::remove(const EndpointGroup& group) {
  const std::lock_guard lock(service().mutex());
  group.port->on_inquiry(nullptr);
  visitors_.remove_if([](const Visitor& visitor) { return visitor.census.has_value(); });
  std::erase_if(groups_, [&](const auto& one) { return one.get() == &group; });
}

std::vector<std::shared_ptr<EndpointGroup>> Registry::groups() {
  const std::lock_guard lock(service().mutex());
  return groups_;
}

void Registry::answer(Visitor& visitor, std::string_view request) {
  visitor.has_asked = true;
  os::Text heading("process name=", os::process_name(), " version=" WEFT_VERSION);
  const bool wants_census = os::take_until(request, ' ') == "census" && !groups_.empty();
  if (wants_census) {
    heading << " size=" << os::job_size() << " " << job_watch_.describe(groups_.front()->port->credentials().auth);
  }
  visitor.unsent.append(heading.view()).push_back('\n');
  if (wants_census) {
    visitor.unsent += "endpoint\n";
    if (const int patience_ms = os::to_number(request).value_or(0); patience_ms > 0) {
      visitor.census.emplace(*this, groups_, 1ms * patience_ms);
      return;
    }
  } else {
    for (const auto& group : groups_) {
      group->inspect(visitor.unsent);
    }
  }
  visitor.unsent += "end\n";
}

bool Registry::serve(Visitor& visitor, os::Time now) {
  std::array<char, 64> request{};
  const iovec part{request.data(), request.size()};
  const os::Io asked = visitor.socket.read({&part, 1});
  if (asked.bytes != 0 && !visitor.has_asked) {
    answer(visitor, os::trim({request.data(), asked.bytes}));
  }
  if (visitor.census) {
    visitor.unsent += visitor.census->take_lines();
    visitor.deadline = now + visit_time_max;
    if (visitor.census->is_done()) {
      visitor.census.reset();
      visitor.unsent += "end\n";
    }
  }
  const os::Io told =
      visitor.unsent.empty() ? os::Io() : visitor.socket.write(std::as_bytes(std::span(visitor.unsent)), {});
  visitor.unsent.erase(0, told.bytes);
  const bool has_more = !visitor.has_asked || visitor.census || !visitor.unsent.empty();
  return has_more && !asked.broken() && !told.broken() && now < visitor.deadline;
}

void Registry::run(os::Time now) {
  bool is_drained = false;
  for (size_t count = 0; count < visitors_max && visitors_.size() < visitors_max && !is_drained; ++count) {
    os::Socket socket = listener_.accept();
    is_drained = !socket;
    if (socket && (socket.neighbour().same_user || socket.neighbour().user == 0)) {
      Visitor& visitor = visitors_.emplace_back();
      visitor.socket = std::move(socket);
      visitor.deadline = now + visit_time_max;
      visitor.watch = watch(visitor.socket.get(), EPOLLIN | EPOLLOUT | EPOLLET);
    }
  }
  visitors_.remove_if([&](Visitor& visitor) { return !serve(visitor, now); });
  run_at(is_drained && visitors_.empty() ? os::never : now + 20ms);
}

}  // namespace weft::runtime
