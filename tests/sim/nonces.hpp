#pragma once

#include <cstddef>

/// A program that links nonces.cpp, with the linker's --wrap for the calls there, fails if it encrypts twice with one
/// key and nonce.
namespace weft::sim {

/// Returns how many there were.
size_t forget_nonces();

}  // namespace weft::sim
