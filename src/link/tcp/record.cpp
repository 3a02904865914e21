#include "link/tcp/record.hpp"

#include <sodium.h>

namespace weft::link::tcp {

RecordKeys::~RecordKeys() {
  sodium_memzero(secret_.data(), secret_.size());
  sodium_memzero(key_.data(), key_.size());
}

Cipher::Nonce RecordKeys::advance(Bytes record) {
  if (count_ == next_change_) [[unlikely]] {
    const TrafficSecrets::Secret secret = secret_;
    crypto_kdf_derive_from_key(key_.data(), key_.size(), 0, "records.", secret.data());
    crypto_kdf_derive_from_key(secret_.data(), secret_.size(), 1, "records.", secret.data());
    next_change_ += records_per_key_;
  }
  Cipher::Nonce nonce{};
  std::memcpy(nonce.data(), record.data(), sizeof(RecordHeader));
  std::memcpy(nonce.data() + sizeof(RecordHeader), &count_, sizeof count_);
  ++count_;
  return nonce;
}

}  // namespace weft::link::tcp
