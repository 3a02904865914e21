#pragma once

#include <string>

#include "core/context.hpp"

namespace weft::core {

/// For `weft inspect`, under the service's mutex: appends a line that begins with `heading`, and then one for each of
/// the context's peers and for its first few operations, receives and unexpected messages. None holds a secret or a
/// key.
void inspect(Context& context, const os::Text& heading, std::string& out);

}  // namespace weft::core
