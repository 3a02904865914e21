#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "link/progress/service.hpp"
#include "os/socket.hpp"
#include "runtime/census.hpp"

namespace weft::runtime {

/// This process's running groups. It shows them to `weft inspect`: whoever connects to its abstract Unix socket, as the
/// same user or as root, sends one line and gets one answer. "snapshot" asks for this process's endpoints, and
/// "census MILLISECONDS" for what it and its peers wait for.
class Registry final : public link::Task {
 public:
  /// It exists for as long as a group holds it.
  static std::shared_ptr<Registry> get();
  static std::shared_ptr<Registry> find();

  void add(const std::shared_ptr<EndpointGroup>& group);
  void remove(const EndpointGroup& group);
  std::vector<std::shared_ptr<EndpointGroup>> groups();

 private:
  struct Visitor {
    os::Socket socket;
    link::Watch watch;
    std::string unsent;
    os::Time deadline;
    bool has_asked = false;
    std::optional<Census> census;
  };

  explicit Registry(link::Service& service);
  void run(os::Time now) override;
  /// False once the visit is over.
  bool serve(Visitor& visitor, os::Time now);
  void answer(Visitor& visitor, std::string_view request);

  os::Socket listener_;
  link::Watch watch_;
  Groups groups_;
  JobWatch job_watch_;
  std::list<Visitor> visitors_;
};

}  // namespace weft::runtime
