#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "link/buffers.hpp"
#include "link/failure.hpp"
#include "ofi/fabric.hpp"
#include "ofi/waitable.hpp"

namespace weft::ofi {

/// Control events. The service or the call itself produces them, so reading makes no progress.
class EventQueue final : public Object<EventQueue, fid_eq>, public Waitable {
 public:
  EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context);
  ~EventQueue() override { leave_set(); }
  using Object::from;

  int control(int command, void* argument) const { return control_wait(command, argument); }
  bool has_news() override;

  /// FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN.
  void add_connection_event(uint32_t type, struct fid* source, Info info, link::Bytes data);
  /// FI_AV_COMPLETE or FI_MR_COMPLETE.
  void add_completion(uint32_t type, const fi_eq_entry& entry);
  void add_error(const fi_eq_entry& origin, link::Failure failure, link::Bytes data = {});
  /// An object is being closed, so its events would point to nothing.
  void forget(const struct fid* source);

  ssize_t write(uint32_t type, link::Bytes entry);
  ssize_t read(uint32_t& type, link::Room buffer, uint64_t flags);
  ssize_t read_error(fi_eq_err_entry& entry, uint64_t flags);

 private:
  struct Event {
    uint32_t type = 0;
    fi_eq_entry origin{};
    size_t least_bytes = 0;  ///< The rest is the peer's data, which may be cut short.
    std::vector<std::byte> bytes;
    Info info;
    link::Failure failure;
  };
  void add(Event event);

  Use<Fabric> fabric_;
  std::mutex mutex_;
  std::deque<Event> events_;
  std::vector<std::byte> error_data_;
};

/// Gives an object its event queue. It keeps that one, since the service may be reporting to it.
void bind_events(Use<EventQueue>& bound, struct fid* other);

}  // namespace weft::ofi
