#pragma once

#include "link/cipher.hpp"

/// On an encrypted connection, all bytes after the handshake go in records: a header, the encrypted text and its tag.
/// A record's nonce holds its number and its header, so one that is replayed, reordered or cut fails like a damaged
/// one.
namespace weft::link::tcp {

class RecordHeader {
 public:
  static constexpr size_t text_bytes_max = size_t{32} << 10;
  static constexpr size_t overhead_bytes = 4 + Cipher::tag_bytes;

  /// The text of a filler is no part of the stream.
  RecordHeader(size_t text_bytes, bool is_filler)
      : word_(static_cast<uint16_t>((text_bytes - 1) | (is_filler ? filler_bit : 0))),
        complement_(static_cast<uint16_t>(~word_)) {}
  explicit RecordHeader(Bytes record) { std::memcpy(static_cast<void*>(this), record.data(), sizeof *this); }

  bool is_sound() const { return (word_ ^ complement_) == 0xffff; }
  size_t text_bytes() const { return word_ % filler_bit + 1; }
  size_t record_bytes() const { return text_bytes() + overhead_bytes; }
  /// How many bytes of the stream the record has.
  size_t stream_bytes() const { return word_ >= filler_bit ? 0 : text_bytes(); }

 private:
  static constexpr size_t filler_bit = text_bytes_max;

  uint16_t word_ = 0;
  /// Without it, a damaged size could keep the reader waiting for bytes that were never sent.
  uint16_t complement_ = 0;
};
static_assert(sizeof(RecordHeader) + Cipher::tag_bytes == RecordHeader::overhead_bytes);

/// The keys and nonces of one direction of one connection.
class RecordKeys {
 public:
  RecordKeys(const TrafficSecrets::Secret& secret, uint64_t records_per_key)
      : secret_(secret), records_per_key_(records_per_key) {}
  RecordKeys(const RecordKeys&) = delete;
  ~RecordKeys();

  /// Each takes the next record, which has its header.
  [[nodiscard]] bool seal(Cipher& cipher, Bytes text, Room record) {
    const Cipher::Nonce nonce = advance(record);
    return cipher.encrypt(key_, nonce, text, record.subspan(sizeof(RecordHeader)));
  }
  [[nodiscard]] bool open(Cipher& cipher, Bytes record, Room text) {
    const Cipher::Nonce nonce = advance(record);
    return cipher.decrypt(key_, nonce, record.subspan(sizeof(RecordHeader)), text);
  }

 private:
  Cipher::Nonce advance(Bytes record);

  TrafficSecrets::Secret secret_;  ///< Of the next key.
  Cipher::Key key_{};
  uint64_t records_per_key_;
  uint64_t count_ = 0;
  uint64_t next_change_ = 0;
};

}  // namespace weft::link::tcp
