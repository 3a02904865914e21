#pragma once

#include <stdexcept>

namespace weft::pmi {

/// A failure of the launcher or of a PMI peer, as a sentence for the user.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace weft::pmi
