#pragma once

#include <array>
#include <memory>

#include "link/buffers.hpp"

struct gcry_cipher_handle;

namespace weft::link {

/// Comes before any other use of libsodium or libgcrypt. Throws os::Error.
void start_cryptography();

/// What the records of one connection are keyed from, in each direction.
struct TrafficSecrets {
  using Secret = std::array<uint8_t, 32>;

  Secret outbound{};
  Secret inbound{};
};

/// AES-128-OCB (RFC 7253). A change of key takes about 60 ns, so one of these serves many connections, and a
/// connection need not keep a key schedule.
class Cipher {
 public:
  using Key = std::array<uint8_t, 16>;
  using Nonce = std::array<uint8_t, 12>;
  static constexpr size_t tag_bytes = 16;

  /// Throws os::Error.
  Cipher();

  /// `sealed` is the encrypted text and then its tag, and `text` may be the front of it. After a failure, what has been
  /// written must not be used.
  [[nodiscard]] bool encrypt(const Key& key, const Nonce& nonce, Bytes text, Room sealed);
  [[nodiscard]] bool decrypt(const Key& key, const Nonce& nonce, Bytes sealed, Room text);

 private:
  struct Close {
    void operator()(gcry_cipher_handle* handle) const;
  };

  bool begin(const Key& key, const Nonce& nonce);

  std::unique_ptr<gcry_cipher_handle, Close> handle_;
  Key key_{};
  bool has_key_ = false;
};

/// What the encrypted connections of one worker share. Each borrows a buffer only while it has bytes in hand.
class RecordWorkspace {
 public:
  /// It fits the second-level cache, so that the passes over it cost little.
  struct alignas(4096) Buffer : std::array<std::byte, size_t{260} << 10> {};

  explicit RecordWorkspace(Bytes staging) : staging_(staging) {}

  /// Whether a place is weft's own, so that it may hold bytes that turn out not to be authentic.
  bool is_private(const std::byte* place) const {
    return reinterpret_cast<uintptr_t>(place) - reinterpret_cast<uintptr_t>(staging_.data()) < staging_.size();
  }
  /// Null if there is no memory.
  std::unique_ptr<Buffer> borrow() {
    return spare_count_ != 0 ? std::move(spares_[--spare_count_]) : std::unique_ptr<Buffer>(new (std::nothrow) Buffer);
  }
  void give_back(std::unique_ptr<Buffer> buffer) {
    if (spare_count_ < spares_.size()) {
      spares_[spare_count_++] = std::move(buffer);
    }
  }

  Cipher outbound;
  Cipher inbound;

 private:
  Bytes staging_;
  std::array<std::unique_ptr<Buffer>, 4> spares_;
  size_t spare_count_ = 0;
};

}  // namespace weft::link
