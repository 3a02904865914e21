#pragma once

#include <atomic>

#include "os/text.hpp"

namespace weft::os {

enum class Severity {
  alert,      ///< A warning that also goes to standard error, whatever the log's level.
  job_alert,  ///< An alert that many ranks of a job are likely to have at once. One of them speaks for its node.
  warning,
  information,
};

/// Where log lines go. The provider points this at fi_log; without it nothing is written.
inline std::atomic<void (*)(Severity, const Text&)> log_sink = nullptr;

template <typename... Parts>
void log(Severity severity, const Parts&... parts) {
  if (const auto sink = log_sink.load(std::memory_order_relaxed)) {
    sink(severity, Text(parts...));
  }
}

template <typename... Parts>
void alert(const Parts&... parts) {
  log(Severity::alert, parts...);
}

template <typename... Parts>
void warn(const Parts&... parts) {
  log(Severity::warning, parts...);
}

template <typename... Parts>
void inform(const Parts&... parts) {
  log(Severity::information, parts...);
}

}  // namespace weft::os
