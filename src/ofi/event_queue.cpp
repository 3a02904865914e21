#include "ofi/event_queue.hpp"

#include <algorithm>

namespace weft::ofi {
namespace {

ssize_t read_event(fid_eq* queue, uint32_t* type, void* buffer, size_t size, uint64_t flags) {
  return EventQueue::of(queue).read(required(type, "event"),
                                    {static_cast<std::byte*>(buffer), buffer != nullptr ? size : 0}, flags);
}

ssize_t read_error(fid_eq* queue, fi_eq_err_entry* entry, uint64_t flags) {
  return EventQueue::of(queue).read_error(required(entry, "buf"), flags);
}

ssize_t write_event(fid_eq* queue, uint32_t type, const void* entry, size_t size, uint64_t /*flags*/) {
  return EventQueue::of(queue).write(type, {&required(static_cast<const std::byte*>(entry), "buf"), size});
}

ssize_t wait_for_event(fid_eq* queue, uint32_t* type, void* buffer, size_t size, int timeout_ms, uint64_t flags) {
  ssize_t result = -FI_EAGAIN;
  EventQueue::of(queue).wait(timeout_ms, Waitable::OnSignal::give_up,
                             [&] { return (result = read_event(queue, type, buffer, size, flags)) != -FI_EAGAIN; });
  return result;
}

const char* explain(fid_eq* /*queue*/, int detail, const void* /*data*/, char* buffer, size_t size) {
  return explain_error(detail, buffer, size);
}

fi_ops_eq event_operations{.size = sizeof(fi_ops_eq),
                           .read = guarded<read_event>,
                           .readerr = guarded<read_error>,
                           .write = guarded<write_event>,
                           .sread = guarded<wait_for_event>,
                           .strerror = explain};

}  // namespace

EventQueue::EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context)
    : Object(FI_CLASS_EQ, context), Waitable(attributes.wait_obj, attributes.wait_set), fabric_(fabric) {
  ops = &event_operations;
  join_set();
}

bool EventQueue::has_news() {
  const std::lock_guard lock(mutex_);
  return !events_.empty();
}

void EventQueue::add(Event event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(std::move(event));
  alarm()->ring();
}

void EventQueue::add_connection_event(uint32_t type, struct fid* source, Info info, link::Bytes data) {
  const std::array<void*, 2> entry{source, info.get()};
  static_assert(sizeof entry == sizeof(fi_eq_cm_entry));
  Event event{type, {.fid = source}, sizeof entry, std::vector<std::byte>(sizeof entry + data.size()), std::move(info)};
  std::copy(data.begin(), data.end(), std::copy_n(link::bytes_of(entry).begin(), sizeof entry, event.bytes.begin()));
  add(std::move(event));
}

void EventQueue::add_completion(uint32_t type, const fi_eq_entry& entry) { write(type, link::bytes_of(entry)); }

void EventQueue::add_error(const fi_eq_entry& origin, link::Failure failure, link::Bytes data) {
  add({.origin = origin, .bytes = {data.begin(), data.end()}, .failure = failure});
}

void EventQueue::forget(const struct fid* source) {
  const std::lock_guard lock(mutex_);
  std::erase_if(events_, [&](const Event& event) { return event.origin.fid == source; });
}

ssize_t EventQueue::write(uint32_t type, link::Bytes entry) {
  add({.type = type, .least_bytes = entry.size(), .bytes = {entry.begin(), entry.end()}});
  return static_cast<ssize_t>(entry.size());
}

ssize_t EventQueue::read(uint32_t& type, link::Room buffer, uint64_t flags) {
  const std::lock_guard lock(mutex_);
  if (events_.empty()) {
    return -FI_EAGAIN;
  }
  Event& event = events_.front();
  if (event.failure) {
    return -FI_EAVAIL;
  }
  if (buffer.size() < event.least_bytes) {
    return -FI_ETOOSMALL;
  }
  const size_t size = std::min(buffer.size(), event.bytes.size());
  std::copy_n(event.bytes.begin(), size, buffer.begin());
  type = event.type;
  if ((flags & FI_PEEK) == 0) {
    (void)event.info.release();  // It is the application's now.
    events_.pop_front();
  }
  return static_cast<ssize_t>(size);
}

ssize_t EventQueue::read_error(fi_eq_err_entry& entry, uint64_t flags) {
  const std::lock_guard lock(mutex_);
  const auto event = std::find_if(events_.begin(), events_.end(), [](const Event& one) { return one.failure; });
  if (event == events_.end()) {
    return -FI_EAGAIN;
  }
  entry.fid = event->origin.fid;
  entry.context = event->origin.context;
  entry.data = event->origin.data;
  entry.err = event->failure.code;
  entry.prov_errno = event->failure.detail;
  set_error_data(entry, fabric_->version, event->bytes, error_data_);
  if ((flags & FI_PEEK) == 0) {
    events_.erase(event);
  }
  return sizeof entry;
}

void bind_events(Use<EventQueue>& bound, struct fid* other) {
  EventQueue* const queue = EventQueue::from(other);
  if (queue == nullptr || (bound && &*bound != queue)) {
    throw Error(FI_EINVAL, queue == nullptr ? "only one of weft's event queues can be bound to this object"
                                            : "the object has another event queue already");
  }
  if (!bound) {
    bound = Use(*queue);
  }
}

}  // namespace weft::ofi
