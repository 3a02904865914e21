#pragma once

#include <climits>

#include "core/protocol/wire.hpp"
#include "ofi/object.hpp"
#include "ofi/provider.hpp"
#include "runtime/settings.hpp"

/// What weft offers, and how that is fitted to an application's hints.
namespace weft::ofi {

inline constexpr size_t message_bytes_max = SSIZE_MAX;
inline constexpr size_t queue_size_default = 1024;
inline constexpr size_t queue_size_max = 65536;
inline constexpr size_t contexts_max = 128;

inline constexpr uint64_t completion_levels =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
inline constexpr uint64_t transmit_defaults = FI_COMPLETION | FI_INJECT | FI_FENCE | completion_levels;
inline constexpr uint64_t receive_defaults = FI_COMPLETION | FI_MULTI_RECV | completion_levels;

/// A hint that cannot be met.
[[noreturn]] void refuse(const char* field, const os::Text& asked, const os::Text& offered);
os::Text name_of(const void* value, fi_type type);

/// The answer to `hints`, without its endpoint type and addresses. Throws, naming the first hint that cannot be met.
/// Every attribute structure of `hints` must be there.
Info make_offer(const Persona& persona, const runtime::Settings& settings, uint32_t version, const fi_info& hints);

}  // namespace weft::ofi
