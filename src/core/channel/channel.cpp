#include "core/channel/channel.hpp"

namespace weft::core {

Traffic& Traffic::operator+=(const Traffic& other) {
  sent_messages += other.sent_messages;
  sent_bytes += other.sent_bytes;
  received_messages += other.received_messages;
  received_bytes += other.received_bytes;
  one_sided += other.one_sided;
  one_sided_bytes += other.one_sided_bytes;
  unexpected_messages += other.unexpected_messages;
  std::transform(longer_messages.begin(), longer_messages.end(), other.longer_messages.begin(), longer_messages.begin(),
                 std::plus());
  return *this;
}

[[gnu::noinline]] void Channel::violation(const char* what) const {
  link()->end(link::Failure::of(FI_EREMOTEIO, what));
}

// What is left over must go out even if the application never calls again.
void BusyChannels::add(Channel& channel) {
  channels_.push_back(channel);
  if (!in_progress) {
    ticker_.want_ticks();
  }
}

[[gnu::noinline]] bool BusyChannels::pump() {
  bool worked = false;
  for (auto channel = channels_.begin(); channel != channels_.end();) {
    worked |= channel->pump();
    channel = channel->is_busy() ? std::next(channel) : channels_.erase(channel);
  }
  return worked;
}

}  // namespace weft::core
