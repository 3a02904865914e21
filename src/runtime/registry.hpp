#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "link/progress/service.hpp"
#include "os/socket.hpp"

namespace weft::runtime {

class EndpointGroup;

/// This process's running groups. It shows them to `weft inspect`: whoever connects to its abstract Unix socket as the
/// same user is sent one snapshot.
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
  };

  explicit Registry(link::Service& service);
  void run(os::Time now) override;
  std::string snapshot() const;

  os::Socket listener_;
  link::Watch watch_;
  std::list<Visitor> visitors_;
  std::vector<std::shared_ptr<EndpointGroup>> groups_;
};

}  // namespace weft::runtime
