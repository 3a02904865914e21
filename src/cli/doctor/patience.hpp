#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <thread>

namespace weft::cli::doctor {

using Seconds = std::chrono::duration<double>;

/// Bounds a call that cannot be interrupted. After `patience` it gives nothing and leaves the call running on its
/// thread, so the call must own all that it uses.
template <typename Call>
auto within(Seconds patience, Call call) -> std::optional<decltype(call())> {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread thread(std::move(task));
  if (result.wait_for(patience) != std::future_status::ready) {
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  return result.get();
}

}  // namespace weft::cli::doctor
