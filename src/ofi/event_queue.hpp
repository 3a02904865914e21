#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "link/buffers.hpp"
#include "link/failure.hpp"
#include "ofi/fabric.hpp"
#include "ofi/waitable.hpp"

namespace weft::ofi {

/// Connection events. The service produces them, so reading makes no progress.
class EventQueue final : public Object<EventQueue, fid_eq>, public Waitable {
 public:
  EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context);
  ~EventQueue() override { leave_set(); }
  using Object::from;

  int control(int command, void* argument) const { return control_wait(command, argument); }
  bool has_news() override;

  /// FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN.
  void add_connection_event(uint32_t type, struct fid* source, Info info, link::Bytes data);
  void add_error(struct fid* source, link::Failure failure, link::Bytes data);
  /// An object is being closed, so its events would point to nothing.
  void forget(const struct fid* source);

  ssize_t write(uint32_t type, link::Bytes entry);
  ssize_t read(uint32_t& type, link::Room buffer, uint64_t flags);
  ssize_t read_error(fi_eq_err_entry& entry, uint64_t flags);

 private:
  struct Event {
    uint32_t type = 0;
    struct fid* source = nullptr;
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

}  // namespace weft::ofi
