#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace weft::link {

/// Where one context stands with one peer.
enum class SessionState : uint8_t {
  // Neither a link nor a dial.
  idle,     ///< There has been no contact.
  closed,   ///< The peer closed its endpoint in good order, so what it never took is no loss.
  failed,   ///< The peer died, fell silent or refused. It may be dialled again.
  severed,  ///< It failed with completed sends undelivered, so nothing may ever pass again.

  // Dialling, from each of the four states above in the same order. A dial to a peer that has closed, failed or been
  // severed may find a new endpoint at the same host and port.
  connecting,
  closed_dialling,
  reconnecting,
  severed_dialling,

  // A link whose socket has broken, and a dial that is to mend it. The link takes frames meanwhile.
  resuming,
  closing_resuming,

  // A link that works.
  connected,
  closing,  ///< This side is leaving: what it owes goes out, and then its farewell.
};
inline constexpr size_t session_state_count = 12;

enum class SessionEvent : uint8_t {
  dial,         ///< There is work for the peer.
  call_off,     ///< The dial has found that the peer goes by another name.
  link_up,      ///< A handshake has made a link, or mended one.
  link_broke,   ///< The socket has failed, or is in doubt.
  hang_up,      ///< This side closes, or shuts its connection down.
  peer_closed,  ///< The link has ended in good order, or a dial has found the peer closing.
  failure,      ///< The link or the dial has ended in any other way.
  loss,         ///< Completed sends went down with that failure.
};
inline constexpr size_t session_event_count = 8;

constexpr bool has_link(SessionState state) { return state >= SessionState::resuming; }
constexpr bool has_dial(SessionState state) {
  return state >= SessionState::connecting && state < SessionState::connected;
}

/// Nothing if the event cannot happen in that state.
constexpr std::optional<SessionState> next_state(SessionState state, SessionEvent event) {
  using enum SessionState;
  constexpr std::optional<SessionState> no;
  // clang-format off
  constexpr std::array<std::array<std::optional<SessionState>, session_event_count>, session_state_count> table{{
      //                      dial              call_off link_up    link_broke        hang_up           peer_closed failure loss
      /* idle             */ {connecting,       idle,    connected, no,               idle,             no,      failed,  severed},
      /* closed           */ {closed_dialling,  closed,  connected, no,               closed,           no,      closed,  severed},
      /* failed           */ {reconnecting,     failed,  connected, no,               failed,           no,      failed,  severed},
      /* severed          */ {severed_dialling, severed, no,        no,               severed,          no,      severed, severed},
      /* connecting       */ {no,               idle,    connected, no,               connecting,       closed,  failed,  no},
      /* closed_dialling  */ {no,               closed,  connected, no,               closed_dialling,  closed,  closed,  no},
      /* reconnecting     */ {no,               failed,  connected, no,               reconnecting,     closed,  failed,  no},
      /* severed_dialling */ {no,               severed, no,        no,               severed_dialling, severed, severed, no},
      /* resuming         */ {no,               no,      connected, resuming,         closing_resuming, closed,  failed,  no},
      /* closing_resuming */ {no,               no,      closing,   closing_resuming, closing_resuming, closed,  failed,  no},
      /* connected        */ {no,               no,      connected, resuming,         closing,          closed,  failed,  no},
      /* closing          */ {no,               no,      closing,   closing_resuming, closing,          closed,  failed,  no},
  }};
  // clang-format on
  return table[static_cast<size_t>(state)][static_cast<size_t>(event)];
}

/// As `weft inspect` shows it.
constexpr const char* name_of(SessionState state) {
  constexpr std::array<const char*, session_state_count> names{"closed",     "closed",     "failed",     "failed",
                                                               "connecting", "connecting", "connecting", "connecting",
                                                               "resuming",   "resuming",   "connected",  "closing"};
  return names[static_cast<size_t>(state)];
}

}  // namespace weft::link
