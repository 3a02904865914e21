#include "sim/process.hpp"

#include "core/direct_poll.hpp"

namespace weft::sim {

Process::Process(Host& host, uint16_t port, link::Address::Kind kind, const core::Config& config)
    : host_(host), queue_(std::make_shared<core::CompletionQueue>(alarm_)), context_(domain_, config) {
  auto poller = std::make_unique<FakePoller>(host.world());
  poller_ = poller.get();
  service_ = std::make_shared<link::Service>(host, std::move(poller), [this] { woken_ = true; });

  link::Address address{.kind = kind, .port = port};
  for (size_t fabric = 0; fabric < host.world().fabrics.size(); ++fabric) {
    address.add_candidate(host.ip(fabric));
  }
  auto credentials = link::Credentials::draw(address, config.auth, "process" + std::to_string(port));
  link::Port::Listeners listeners{.local = config.link.shared_memory ? host.listen(credentials.identity) : nullptr};
  listeners.tcp.push_back(host.listen(port));
  port_ = link::Port::make(service_, link::Port::Role::connectionless, std::move(credentials), std::move(listeners));

  context_.routes().bind(addresses_);
  context_.completions().bind(true, queue_);
  context_.completions().bind(false, queue_);
  context_.attach(core::Worker::make(service_, config.link, domain_.regions, context_.lock()));
  context_.start(port_, 0);
  port_->start();
}

bool Process::serve() {
  const bool is_due = std::exchange(woken_, false) || host_.now() >= next_turn_ || poller_->readiness() != 0;
  if (is_due) {
    next_turn_ = service_->turn();
  }
  return is_due;
}

void Process::expose(link::Room memory, uint64_t key) {
  const auto region = std::make_shared<core::Region>();
  region->key = key;
  region->access = FI_REMOTE_READ | FI_REMOTE_WRITE;
  region->buffers.append(memory.data(), memory.size());
  domain_.regions.add(region, true);
}

void Process::kill() { context_.sessions().abort_all(); }

bool Process::progress(size_t count) {
  struct {
    boost::circular_buffer<core::Completion>& entries;
    size_t count;

    bool is_full() const { return entries.size() >= count; }
    bool take(const core::Completion& entry) {
      entries.push_back(entry);
      return true;
    }
  } reader{direct_entries_, std::min(count, direct_entries_.capacity())};
  return core::poll_directly(worker(), *queue_, reader);
}

std::optional<core::Completion> Process::next_completion() {
  std::optional<core::Completion> next;
  if (!direct_entries_.empty()) {
    next = direct_entries_.front();
    direct_entries_.pop_front();
  } else if (queue_->pop(1, [&](const core::Completion& entry, size_t /*index*/) { next = entry; }) == -FI_EAVAIL) {
    next = queue_->pop_error()->completion;
  }
  return next;
}

}  // namespace weft::sim
