#include "cli/report/courier.hpp"

#include "link/kernel/kernel_network.hpp"
#include "runtime/settings.hpp"

namespace weft::cli::report {
namespace {

// A rank's counts take about 30 bytes for each of 256 groups.
constexpr size_t message_bytes_max = size_t{64} << 10;

}  // namespace

Courier::Courier(bool is_collector) {
  runtime::Settings settings;
  runtime::read_settings(settings);
  link::start_cryptography();
  core::Config config = settings.context_config(1, {});
  config.link.shared_memory = config.link.warns = config.is_target = false;
  config.link.streams_max = 1;
  port_ = link::kernel::open_port({.wish = {.kind = link::Address::Kind::closed},
                                   .interfaces = settings.interfaces,
                                   .ports = is_collector ? settings.ports : link::kernel::PortRange()},
                                  link::Port::Role::connectionless, config.auth, config.link);
  context_.emplace(domain_, config);
  context_->routes().bind(addresses_);
  context_->completions().bind(!is_collector, queue_);
  context_->attach(core::Worker::make(link::kernel::service(), config.link, domain_.regions, context_->lock()));
  context_->start(port_, 0);
  if (is_collector) {
    buffer_.resize(message_bytes_max);
    post_receive();
  }
  const std::lock_guard lock(port_->service().mutex());
  port_->start();
}

std::string Courier::address() const {
  return {reinterpret_cast<const char*>(&port_->credentials().address), sizeof(link::Address)};
}

void Courier::aim_at(std::string_view address) {
  addresses_->insert(link::Address::from(std::as_bytes(std::span(address))));
}

std::optional<core::Completion> Courier::next_completion() {
  context_->worker()->progress();
  std::optional<core::Completion> next;
  queue_->pop_while([&](const core::Completion& entry) { return !next && (next = entry); });
  return next;
}

bool Courier::is_sending() {
  while (const auto completion = next_completion()) {
    is_sending_ = is_sending_ && completion->context != this;
  }
  return is_sending_;
}

bool Courier::try_send(std::string message) {
  if (is_sending()) {
    return false;
  }
  buffer_ = std::move(message);
  const iovec part{buffer_.data(), buffer_.size()};
  is_sending_ = context_->transmit({.kind = core::Request::Kind::message,
                                    .flags = FI_DELIVERY_COMPLETE,
                                    .completion = {.context = this, .entry = true},
                                    .size = part.iov_len,
                                    .local = {&part, 1}}) == 0;
  return is_sending_;
}

void Courier::post_receive() {
  const iovec room{buffer_.data(), buffer_.size()};
  context_->receive({.completion = {.context = this, .entry = true}, .buffers = {&room, 1}});
}

std::optional<std::string> Courier::receive() {
  while (const auto completion = next_completion()) {
    if (completion->context == this) {
      std::string message = buffer_.substr(0, completion->size);
      post_receive();
      if (!completion->failure) {
        return message;
      }
    }
  }
  return std::nullopt;
}

}  // namespace weft::cli::report
