#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::link {

/// Who polls a worker, as far as the service thread can tell. At each tick the service asks, and an application that
/// polls answers. So the service takes no lock while the application is there, and stands in a tick after it has gone.
enum class ProgressState : uint8_t {
  unwatched,    ///< The application polled, nothing needs ticks, and the service sleeps until a socket speaks.
  answered,     ///< The application has polled since the service asked.
  asked,        ///< The service has asked, and the application has not polled since.
  standing_in,  ///< The service polls.
};

enum class ProgressEvent : uint8_t {
  poll,       ///< The application polls.
  hand_over,  ///< The application says that it is going to sleep.
  busy_tick,  ///< The service looks, and something needs further ticks.
  idle_tick,  ///< The service looks, and nothing does.
};

constexpr ProgressState next_state(ProgressState state, ProgressEvent event) {
  using enum ProgressState;
  // clang-format off
  constexpr std::array<std::array<ProgressState, 4>, 4> table{{
      //                 poll       hand_over    busy_tick    idle_tick
      /* unwatched   */ {unwatched, standing_in, asked,       asked},
      /* answered    */ {answered,  standing_in, asked,       unwatched},
      /* asked       */ {answered,  standing_in, standing_in, standing_in},
      /* standing_in */ {answered,  standing_in, standing_in, standing_in},
  }};
  // clang-format on
  return table[static_cast<size_t>(state)][static_cast<size_t>(event)];
}

}  // namespace weft::link
