#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "link/buffers.hpp"

/// Noise_NNpsk0+psk2_25519_ChaChaPoly_BLAKE2b, of the Noise Protocol Framework (noiseprotocol.org, revision 34), on
/// libsodium's primitives. The names are those of that specification.
///
///     -> psk, e
///     <- e, ee, psk
namespace weft::link::noise {

using Key = std::array<uint8_t, 32>;
using Hash = std::array<uint8_t, 64>;
using Tag = std::array<uint8_t, 16>;

/// Texts are changed in place.
class CipherState {
 public:
  explicit CipherState(const Key& key = {}) : key_(key) {}
  CipherState(const CipherState&) = default;
  CipherState& operator=(const CipherState&) = default;
  ~CipherState();

  Tag encrypt(Bytes associated, Room text);
  [[nodiscard]] bool decrypt(Bytes associated, Room text, const Tag& tag);
  /// REKEY(k): a key that tells nothing about this one.
  Key next_key() const;

 private:
  Key key_;
  uint64_t nonce_ = 0;
};

/// The caller gives it the pattern's tokens and payloads in order.
class HandshakeState {
 public:
  /// Takes the first token too.
  HandshakeState(Bytes prologue, const Key& psk);
  HandshakeState(const HandshakeState&) = delete;
  ~HandshakeState();

  /// Returns the public key. `secret` must be random, and never be used again.
  Key write_e(const Key& secret);
  void read_e(const Key& public_key);
  /// False if the peer's key is one that would give a known result.
  [[nodiscard]] bool mix_ee();
  void mix_psk(const Key& psk);

  Tag encrypt_and_hash(Room payload);
  [[nodiscard]] bool decrypt_and_hash(Room payload, const Tag& tag);
  /// It covers all that has been sent and received so far.
  const Hash& hash() const { return hash_; }

  struct Transport {
    CipherState from_initiator;
    CipherState from_responder;
  };
  Transport split() const;

 private:
  void mix_key(Bytes material);

  Hash chaining_key_{};
  Hash hash_{};
  CipherState cipher_;
  Key own_secret_{};
  Key remote_key_{};
};

}  // namespace weft::link::noise
