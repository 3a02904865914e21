#include "os/polling.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include "os/error.hpp"

namespace weft::os {

Epoll::Epoll() : descriptor_(Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); })) {
  if (!descriptor_) {
    throw_errno("open an epoll set");
  }
}

void Epoll::add(int fd, uint32_t events, uint64_t key) const {
  epoll_event event{.events = events, .data = {.u64 = key}};
  if (epoll_ctl(get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    throw_errno("watch a descriptor (see fs.epoll.max_user_watches)");
  }
}

bool Epoll::change(int fd, uint32_t events, uint64_t key) const {
  epoll_event event{.events = events, .data = {.u64 = key}};
  return epoll_ctl(get(), EPOLL_CTL_MOD, fd, &event) == 0;
}

void Epoll::remove(int fd) const { epoll_ctl(get(), EPOLL_CTL_DEL, fd, nullptr); }

size_t Epoll::poll(std::span<epoll_event> events) const {
  return static_cast<size_t>(std::max(0, epoll_wait(get(), events.data(), static_cast<int>(events.size()), 0)));
}

// epoll_wait itself counts in milliseconds.
void Epoll::sleep_until(Time deadline) const {
  const int64_t left = std::chrono::nanoseconds(std::max(deadline - Clock::now(), Duration::zero())).count();
  const timespec timeout{.tv_sec = left / 1'000'000'000, .tv_nsec = left % 1'000'000'000};
  pollfd self{.fd = get(), .events = POLLIN};
  ppoll(&self, 1, deadline == never ? nullptr : &timeout, nullptr);
}

Event::Event() : descriptor_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  if (!descriptor_) {
    throw_errno("open an event descriptor");
  }
}

void Event::raise() const { eventfd_write(get(), 1); }

void Event::clear() const {
  eventfd_t ignored = 0;
  eventfd_read(get(), &ignored);
}

}  // namespace weft::os
