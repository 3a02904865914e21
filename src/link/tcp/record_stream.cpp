#include "link/tcp/record_stream.hpp"

#include <cassert>

#include "link/tcp/prefix.hpp"

namespace weft::link::tcp {
namespace {

// A record as short as a query is completed by the next query, and needs no filler.
constexpr size_t short_record_bytes = sizeof(Prefix) + RecordHeader::overhead_bytes;

/// A place in a scatter-gather list.
class Cursor {
 public:
  explicit Cursor(std::span<const iovec> parts) : parts_(parts) { advance(0); }

  bool is_at_end() const { return parts_.empty(); }
  /// The contiguous bytes from here on.
  Room front() const {
    return {static_cast<std::byte*>(parts_.front().iov_base) + offset_, parts_.front().iov_len - offset_};
  }
  /// Passes over up to `bytes_max` of those, and returns them.
  Room take(size_t bytes_max) {
    const Room run = front().first(std::min(front().size(), bytes_max));
    advance(run.size());
    return run;
  }

 private:
  void advance(size_t bytes) {
    for (offset_ += bytes; !parts_.empty() && offset_ == parts_.front().iov_len; offset_ = 0) {
      parts_ = parts_.subspan(1);
    }
  }

  std::span<const iovec> parts_;
  size_t offset_ = 0;
};

}  // namespace

int RecordStream::seal(std::span<const iovec> parts, bool is_filler) {
  if (!(output_ = workspace_.borrow())) {
    return ENOMEM;
  }
  size_t size = 0;
  for (Cursor from(parts);
       !from.is_at_end() && size + text_bytes_max_ + RecordHeader::overhead_bytes <= sizeof(Buffer);) {
    Bytes text = from.take(text_bytes_max_);
    const RecordHeader header(text.size(), is_filler);
    const Room record = Room(*output_).subspan(size, header.record_bytes());
    std::memcpy(record.data(), &header, sizeof header);
    if (copies_text_) {
      std::memcpy(record.data() + sizeof header, text.data(), text.size());
      text = record.subspan(sizeof header, text.size());
    }
    if (!outbound_keys_.seal(workspace_.outbound, text, record)) {
      output_.reset();
      return EIO;
    }
    size += record.size();
    committed_bytes_ += header.stream_bytes();
  }
  unfinished_ = {output_->data(), size};
  needs_filler_ = !is_filler && (needs_filler_ || size > short_record_bytes);
  return 0;
}

os::Io RecordStream::send() {
  const iovec part{const_cast<std::byte*>(unfinished_.data()) + sent_bytes_, unfinished_.size() - sent_bytes_};
  const os::Io io = socket_->write({&part, 1});
  sent_bytes_ += io.bytes;
  size_t finished = 0;
  while (!unfinished_.empty() && RecordHeader(unfinished_).record_bytes() <= sent_bytes_) {
    const RecordHeader header(unfinished_);
    finished += header.stream_bytes();
    unfinished_ = unfinished_.subspan(header.record_bytes());
    sent_bytes_ -= header.record_bytes();
  }
  committed_bytes_ -= finished;
  if (unfinished_.empty()) {
    workspace_.give_back(std::move(output_));
  }
  return {finished, io.error};
}

[[gnu::flatten]] os::Io RecordStream::write(std::span<const iovec> parts) {
  assert(!Cursor(parts).is_at_end());
  os::Io io;
  while (io.bytes == 0 && io.error == 0) {
    io.error = output_ ? 0 : seal(parts, false);
    io = io.error == 0 ? send() : io;
  }
  return io;
}

// A filler is long enough to complete any record, and is out of turn after one that is missing.
void RecordStream::expose_loss() {
  static std::array<std::byte, RecordHeader::text_bytes_max> zeros;
  const iovec filler{zeros.data(), text_bytes_max_};
  if (committed_bytes_ == 0 && socket_->unacknowledged_bytes() == 0 &&
      (output_ || (needs_filler_ && seal({&filler, 1}, true) == 0))) {
    send();
  }
}

size_t RecordStream::unacknowledged_bytes() const {
  const size_t bytes = socket_->unacknowledged_bytes();
  return bytes - std::min(bytes, RecordHeader::overhead_bytes);
}

bool RecordStream::has_record() const {
  if (unopened_.size() < sizeof(RecordHeader)) {
    return false;
  }
  const RecordHeader header(unopened_);
  return !header.is_sound() || header.record_bytes() <= unopened_.size();
}

size_t RecordStream::open_record(Room to) {
  const RecordHeader header(unopened_);
  if ((is_damaged_ = !header.is_sound())) {
    return 0;
  }
  const bool is_direct = header.text_bytes() <= to.size() && workspace_.is_private(to.data());
  const Room text = (is_direct ? to : unopened_.subspan(sizeof header)).first(header.text_bytes());
  if ((is_damaged_ = !inbound_keys_.open(workspace_.inbound, unopened_.first(header.record_bytes()), text))) {
    return 0;
  }
  unopened_ = unopened_.subspan(header.record_bytes());
  text_ = text.first(is_direct ? 0 : header.stream_bytes());
  return is_direct ? header.stream_bytes() : 0;
}

// Most reads find nothing, so a fragment stays where it is until more has come.
int RecordStream::receive() {
  if (!input_ && !(input_ = workspace_.borrow())) {
    return ENOMEM;
  }
  if (!fragment_ && !unopened_.empty()) {
    unopened_ = {static_cast<std::byte*>(std::memmove(input_->data(), unopened_.data(), unopened_.size())),
                 unopened_.size()};
  }
  const iovec room{input_->data() + unopened_.size(), input_->size() - unopened_.size()};
  const os::Io io = socket_->read({&room, 1});
  if (io.error != 0) {
    return io.error == os::Io::end_of_stream && !unopened_.empty() ? ECONNRESET : io.error;
  }
  if (fragment_) {
    std::memcpy(input_->data(), fragment_.get(), unopened_.size());
    fragment_.reset();
  }
  unopened_ = {input_->data(), unopened_.size() + io.bytes};
  return 0;
}

void RecordStream::release_input() {
  if (!input_ || holds_input()) {
    return;
  }
  if (!fragment_ && !unopened_.empty()) {
    fragment_.reset(new (std::nothrow) std::byte[unopened_.size()]);
    if (!fragment_) {
      return;
    }
    std::memcpy(fragment_.get(), unopened_.data(), unopened_.size());
    unopened_ = {fragment_.get(), unopened_.size()};
  }
  workspace_.give_back(std::move(input_));
}

[[gnu::flatten]] os::Io RecordStream::read(std::span<const iovec> parts) {
  os::Io io;
  for (Cursor to(parts); !to.is_at_end() && io.error == 0;) {
    if (!text_.empty()) {
      const Room run = to.take(text_.size());
      std::memcpy(run.data(), text_.data(), run.size());
      text_ = text_.subspan(run.size());
      io.bytes += run.size();
    } else if (!is_damaged_ && has_record()) {
      io.bytes += to.take(open_record(to.front())).size();
    } else if (io.bytes != 0) {
      break;
    } else {
      io.error = is_damaged_ ? EBADMSG : receive();
    }
  }
  release_input();
  return io;
}

}  // namespace weft::link::tcp
