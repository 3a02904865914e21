#include "link/cipher.hpp"

#include <gcrypt.h>
#include <sodium.h>

#include "os/error.hpp"

namespace weft::link {

// libgcrypt's manual has a library check the version, and leave all other set-up to the application.
void start_cryptography() {
  static const bool has_gcrypt = gcry_check_version("1.7.0") != nullptr;
  if (!has_gcrypt) {
    throw os::Error(EIO, "libgcrypt is older than 1.7, and so has no AES-OCB");
  }
  if (sodium_init() < 0) {
    throw os::Error(EIO, "libsodium cannot start, so there are no random numbers");
  }
}

void Cipher::Close::operator()(gcry_cipher_handle* handle) const { gcry_cipher_close(handle); }

Cipher::Cipher() {
  gcry_cipher_hd_t handle = nullptr;
  if (const gcry_error_t error = gcry_cipher_open(&handle, GCRY_CIPHER_AES128, GCRY_CIPHER_MODE_OCB, 0); error != 0) {
    throw os::Error(gcry_err_code(error) == GPG_ERR_ENOMEM ? ENOMEM : EIO,
                    "libgcrypt refuses AES-OCB: ", gcry_strerror(error));
  }
  handle_.reset(handle);
}

bool Cipher::begin(const Key& key, const Nonce& nonce) {
  if (!has_key_ || crypto_verify_16(key.data(), key_.data()) != 0) {
    key_ = key;
    has_key_ = gcry_cipher_setkey(handle_.get(), key.data(), key.size()) == 0;
  }
  return has_key_ && gcry_cipher_setiv(handle_.get(), nonce.data(), nonce.size()) == 0 &&
         gcry_cipher_ctl(handle_.get(), GCRYCTL_FINALIZE, nullptr, 0) == 0;
}

bool Cipher::encrypt(const Key& key, const Nonce& nonce, Bytes text, Room sealed) {
  const size_t size = text.size();
  return begin(key, nonce) && gcry_cipher_encrypt(handle_.get(), sealed.data(), size, text.data(), size) == 0 &&
         gcry_cipher_gettag(handle_.get(), sealed.data() + size, tag_bytes) == 0;
}

bool Cipher::decrypt(const Key& key, const Nonce& nonce, Bytes sealed, Room text) {
  const size_t size = text.size();
  return begin(key, nonce) && gcry_cipher_decrypt(handle_.get(), text.data(), size, sealed.data(), size) == 0 &&
         gcry_cipher_checktag(handle_.get(), sealed.data() + size, tag_bytes) == 0;
}

}  // namespace weft::link
