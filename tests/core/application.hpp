#pragma once

#include <vector>

#include "core/completion/completions.hpp"

namespace weft::core {

/// The queue and counters that an application would bind, for the tests of one part.
class Application {
 public:
  std::shared_ptr<Counter> make_counter() { return std::make_shared<Counter>(alarm_, triggers_, false); }

  /// Takes every entry, errors too.
  std::vector<Completion> entries() const {
    std::vector<Completion> all;
    while (queue->size() != 0) {
      if (queue->pop(1, [&](const Completion& entry, size_t /*index*/) { all.push_back(entry); }) == -FI_EAVAIL) {
        all.push_back(queue->pop_error().value().completion);
      }
    }
    return all;
  }
  /// The same, but only their error codes.
  std::vector<int> codes() const {
    std::vector<int> all;
    for (const Completion& entry : entries()) {
      all.push_back(entry.failure.code);
    }
    return all;
  }

 private:
  std::shared_ptr<os::Alarm> alarm_ = std::make_shared<os::Alarm>(false);
  Triggers triggers_;

 public:
  const std::shared_ptr<CompletionQueue> queue = std::make_shared<CompletionQueue>(alarm_);
};

}  // namespace weft::core
