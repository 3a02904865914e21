#include "sim/nonces.hpp"

#include <gcrypt.h>
#include <sodium.h>

#include <map>
#include <string>
#include <unordered_set>

#include "sim/heap.hpp"
#include "sim/ledger.hpp"

namespace weft::sim {
namespace {

struct Nonces {
  std::map<gcry_cipher_hd_t, std::string> keys;
  std::string last_nonce;
  std::unordered_set<std::string> used;
};
std::optional<Nonces> nonces;

Nonces& record() { return nonces ? *nonces : nonces.emplace(); }
std::string text_of(const void* bytes, size_t size) { return {static_cast<const char*>(bytes), size}; }

void use(const std::string& key, const std::string& nonce) {
  if (!record().used.insert(key + nonce).second) {
    fail(os::Text("a key and nonce were used twice"));
  }
}

}  // namespace

size_t forget_nonces() {
  const size_t count = record().used.size();
  nonces.reset();
  return count;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker gives these names.
extern "C" {
decltype(gcry_cipher_setkey) __real_gcry_cipher_setkey;
decltype(gcry_cipher_setiv) __real_gcry_cipher_setiv;
decltype(gcry_cipher_encrypt) __real_gcry_cipher_encrypt;
decltype(crypto_aead_chacha20poly1305_ietf_encrypt_detached) __real_crypto_aead_chacha20poly1305_ietf_encrypt_detached;

gcry_error_t __wrap_gcry_cipher_setkey(gcry_cipher_hd_t handle, const void* key, size_t size) {
  const HeapScope outside(nullptr);
  record().keys[handle] = text_of(key, size);
  return __real_gcry_cipher_setkey(handle, key, size);
}

gcry_error_t __wrap_gcry_cipher_setiv(gcry_cipher_hd_t handle, const void* nonce, size_t size) {
  const HeapScope outside(nullptr);
  record().last_nonce = text_of(nonce, size);
  return __real_gcry_cipher_setiv(handle, nonce, size);
}

gcry_error_t __wrap_gcry_cipher_encrypt(gcry_cipher_hd_t handle, void* out, size_t out_size, const void* in,
                                        size_t in_size) {
  const HeapScope outside(nullptr);
  use(record().keys.at(handle), record().last_nonce);
  return __real_gcry_cipher_encrypt(handle, out, out_size, in, in_size);
}

int __wrap_crypto_aead_chacha20poly1305_ietf_encrypt_detached(uint8_t* out, uint8_t* tag, unsigned long long* tag_size,
                                                              const uint8_t* in, unsigned long long size,
                                                              const uint8_t* data, unsigned long long data_size,
                                                              const uint8_t* unused, const uint8_t* nonce,
                                                              const uint8_t* key) {
  const HeapScope outside(nullptr);
  use(text_of(key, crypto_aead_chacha20poly1305_ietf_KEYBYTES),
      text_of(nonce, crypto_aead_chacha20poly1305_ietf_NPUBBYTES));
  return __real_crypto_aead_chacha20poly1305_ietf_encrypt_detached(out, tag, tag_size, in, size, data, data_size,
                                                                   unused, nonce, key);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace weft::sim
