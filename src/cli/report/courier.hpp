#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/context.hpp"

namespace weft::cli::report {

/// An endpoint of `weft exec` itself, by which the ranks' counts reach rank 0. It has the job's settings and keys.
class Courier {
 public:
  /// Only the collector's is dialled, so only that one takes a port of FI_WEFT_PORT_RANGE. Throws if it cannot start.
  explicit Courier(bool is_collector);

  std::string address() const;

  void aim_at(std::string_view address);
  /// Begins to send, unless the last message is still on its way.
  bool try_send(std::string message);
  /// Whether the last message is on its way.
  bool is_sending();

  /// The next message that has come, if any.
  std::optional<std::string> receive();

 private:
  std::optional<core::Completion> next_completion();
  void post_receive();

  core::Domain domain_;
  std::shared_ptr<core::CompletionQueue> queue_ =
      std::make_shared<core::CompletionQueue>(std::make_shared<os::Alarm>(false));
  std::shared_ptr<core::AddressTable> addresses_ = std::make_shared<core::AddressTable>(0);
  std::shared_ptr<link::Port> port_;
  std::string buffer_;
  bool is_sending_ = false;
  std::optional<core::Context> context_;
};

}  // namespace weft::cli::report
