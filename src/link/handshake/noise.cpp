#include "link/handshake/noise.hpp"

#include <sodium.h>

#include <initializer_list>
#include <string_view>

namespace weft::link::noise {
namespace {

constexpr std::string_view protocol_name = "Noise_NNpsk0+psk2_25519_ChaChaPoly_BLAKE2b";
constexpr size_t hash_block_bytes = 128;

Hash hash_of(std::initializer_list<Bytes> parts) {
  Hash hash{};
  crypto_generichash_blake2b_state state;
  crypto_generichash_blake2b_init(&state, nullptr, 0, hash.size());
  for (const Bytes part : parts) {
    crypto_generichash_blake2b_update(&state, octets(part), part.size());
  }
  crypto_generichash_blake2b_final(&state, hash.data(), hash.size());
  return hash;
}

// RFC 2104. libsodium has it only for SHA-2.
Hash hmac(const Hash& key, Bytes first, Bytes second = {}) {
  const auto padded = [&](uint8_t pad) {
    std::array<uint8_t, hash_block_bytes> block{};
    block.fill(pad);
    std::transform(key.begin(), key.end(), block.begin(), [&](uint8_t byte) -> uint8_t { return byte ^ pad; });
    return block;
  };
  return hash_of({bytes_of(padded(0x5c)), bytes_of(hash_of({bytes_of(padded(0x36)), first, second}))});
}

template <size_t Count>
std::array<Hash, Count> hkdf(const Hash& chaining_key, Bytes material) {
  const Hash key = hmac(chaining_key, material);
  std::array<Hash, Count> outputs{};
  Bytes previous;
  uint8_t number = 0;
  for (Hash& output : outputs) {
    output = hmac(key, previous, bytes_of(++number));
    previous = bytes_of(output);
  }
  return outputs;
}

CipherState cipher_from(const Hash& output) {
  Key key{};
  std::copy_n(output.begin(), key.size(), key.begin());
  return CipherState(key);
}

// 32 zero bits, and then the number with its lowest byte first.
std::array<uint8_t, 12> nonce_of(uint64_t number) {
  std::array<uint8_t, 12> nonce{};
  for (size_t index = 4; index < nonce.size(); ++index, number >>= 8) {
    nonce[index] = static_cast<uint8_t>(number);
  }
  return nonce;
}

}  // namespace

CipherState::~CipherState() { sodium_memzero(key_.data(), key_.size()); }

Tag CipherState::encrypt(Bytes associated, Room text) {
  Tag tag{};
  crypto_aead_chacha20poly1305_ietf_encrypt_detached(octets(text), tag.data(), nullptr, octets(text), text.size(),
                                                     octets(associated), associated.size(), nullptr,
                                                     nonce_of(nonce_++).data(), key_.data());
  return tag;
}

bool CipherState::decrypt(Bytes associated, Room text, const Tag& tag) {
  const bool is_authentic = crypto_aead_chacha20poly1305_ietf_decrypt_detached(
                                octets(text), nullptr, octets(text), text.size(), tag.data(), octets(associated),
                                associated.size(), nonce_of(nonce_).data(), key_.data()) == 0;
  nonce_ += is_authentic ? 1 : 0;
  return is_authentic;
}

// What encrypting zeros gives: the key stream after its first block, which goes to Poly1305.
Key CipherState::next_key() const {
  Key next{};
  crypto_stream_chacha20_ietf_xor_ic(next.data(), next.data(), next.size(), nonce_of(UINT64_MAX).data(), 1,
                                     key_.data());
  return next;
}

HandshakeState::HandshakeState(Bytes prologue, const Key& psk) {
  std::copy(protocol_name.begin(), protocol_name.end(), chaining_key_.begin());
  hash_ = hash_of({bytes_of(chaining_key_), prologue});
  mix_psk(psk);
}

HandshakeState::~HandshakeState() {
  sodium_memzero(chaining_key_.data(), chaining_key_.size());
  sodium_memzero(own_secret_.data(), own_secret_.size());
}

void HandshakeState::mix_key(Bytes material) {
  const auto [chaining_key, key] = hkdf<2>(chaining_key_, material);
  chaining_key_ = chaining_key;
  cipher_ = cipher_from(key);
}

void HandshakeState::mix_psk(const Key& psk) {
  const auto [chaining_key, for_hash, key] = hkdf<3>(chaining_key_, bytes_of(psk));
  chaining_key_ = chaining_key;
  hash_ = hash_of({bytes_of(hash_), bytes_of(for_hash)});
  cipher_ = cipher_from(key);
}

Key HandshakeState::write_e(const Key& secret) {
  own_secret_ = secret;
  Key public_key{};
  crypto_scalarmult_curve25519_base(public_key.data(), own_secret_.data());
  hash_ = hash_of({bytes_of(hash_), bytes_of(public_key)});
  mix_key(bytes_of(public_key));
  return public_key;
}

void HandshakeState::read_e(const Key& public_key) {
  remote_key_ = public_key;
  hash_ = hash_of({bytes_of(hash_), bytes_of(public_key)});
  mix_key(bytes_of(public_key));
}

bool HandshakeState::mix_ee() {
  Key shared{};
  const bool is_sound = crypto_scalarmult_curve25519(shared.data(), own_secret_.data(), remote_key_.data()) == 0;
  mix_key(bytes_of(shared));
  sodium_memzero(shared.data(), shared.size());
  return is_sound;
}

Tag HandshakeState::encrypt_and_hash(Room payload) {
  const Tag tag = cipher_.encrypt(bytes_of(hash_), payload);
  hash_ = hash_of({bytes_of(hash_), payload, bytes_of(tag)});
  return tag;
}

bool HandshakeState::decrypt_and_hash(Room payload, const Tag& tag) {
  const Hash before = hash_;
  hash_ = hash_of({bytes_of(before), payload, bytes_of(tag)});
  return cipher_.decrypt(bytes_of(before), payload, tag);
}

HandshakeState::Transport HandshakeState::split() const {
  const auto [first, second] = hkdf<2>(chaining_key_, {});
  return {cipher_from(first), cipher_from(second)};
}

}  // namespace weft::link::noise
