#pragma once

#include "link/network.hpp"
#include "link/tcp/record.hpp"

namespace weft::link::tcp {

/// Encrypts and authenticates a connection. read() gives only bytes whose record has proved authentic, and EBADMSG from
/// the first that has not. write() counts bytes as written once their whole record is.
class RecordStream final : public Stream {
 public:
  /// The cipher reads a text twice, so one that changes meanwhile arrives as a damaged record. That is prevented
  /// while `copies_text` is true, for about a tenth of the bandwidth.
  RecordStream(std::unique_ptr<Stream> socket, const TrafficSecrets& secrets, RecordWorkspace& workspace,
               const Options& options, const bool& copies_text)
      : socket_(std::move(socket)),
        workspace_(workspace),
        text_bytes_max_(std::min(options.record_bytes, RecordHeader::text_bytes_max)),
        copies_text_(copies_text),
        outbound_keys_(secrets.outbound, options.records_per_key),
        inbound_keys_(secrets.inbound, options.records_per_key) {}

  os::Io read(std::span<const iovec> parts) override;
  os::Io write(std::span<const iovec> parts) override;
  bool holds_input() const override { return is_damaged_ || !text_.empty() || has_record(); }
  size_t committed_bytes() const override { return committed_bytes_; }
  void expose_loss() override;
  size_t unacknowledged_bytes() const override;

  os::Io read(Room /*bytes*/, std::vector<os::Descriptor>& /*passed*/) override { return {.error = EOPNOTSUPP}; }
  os::Io write(Bytes /*bytes*/, std::span<const int> /*passed*/) override { return {.error = EOPNOTSUPP}; }
  void reset_on_close() override { socket_->reset_on_close(); }
  os::Health health() const override { return socket_->health(); }
  os::Neighbour neighbour() const override { return socket_->neighbour(); }
  os::SocketAddress local_address() const override { return socket_->local_address(); }
  os::SocketAddress remote_address() const override { return socket_->remote_address(); }
  int handle() const override { return socket_->handle(); }

 private:
  using Buffer = RecordWorkspace::Buffer;

  /// These return an errno, or 0.
  int seal(std::span<const iovec> parts, bool is_filler);
  int receive();
  /// Returns the text bytes of the records that this has finished.
  os::Io send();
  /// Whether open_record() can do its work.
  bool has_record() const;
  /// Returns how many bytes it has put in `to`. Any others are then in text_.
  size_t open_record(Room to);
  void release_input();

  std::unique_ptr<Stream> socket_;
  RecordWorkspace& workspace_;
  size_t text_bytes_max_;
  const bool& copies_text_;

  RecordKeys outbound_keys_;
  std::unique_ptr<Buffer> output_;
  Bytes unfinished_;       ///< The records in output_ that have not been sent whole.
  size_t sent_bytes_ = 0;  ///< Of those.
  size_t committed_bytes_ = 0;
  bool needs_filler_ = false;

  RecordKeys inbound_keys_;
  std::unique_ptr<Buffer> input_;
  Bytes text_;                             ///< In input_: authentic, and not yet read.
  Room unopened_;                          ///< In input_, or else all of fragment_.
  std::unique_ptr<std::byte[]> fragment_;  ///< The start of a record, while the rest is awaited.
  bool is_damaged_ = false;
};

}  // namespace weft::link::tcp
