#include "link/tcp/frame_reader.hpp"

#include <cassert>

namespace weft::link::tcp {
namespace {

// While large payloads come, little is read ahead, so that they land in the user's buffer and not in the staging area.
constexpr size_t short_read_bytes = 1024;
constexpr int frames_expecting_body = 4;

}  // namespace

FrameReader::Plan FrameReader::plan_read(Receiver& receiver) const {
  assert(unread_.empty() && (kept_.empty() || !is_in_body()));
  const Room direct = is_in_body() ? receiver.body().room() : Room();
  const size_t direct_bytes = std::min(direct.size(), body_left_);
  const size_t kept = kept_.size();
  const bool expects_body =
      direct_bytes != 0 || (!is_in_body() && kept == 0 && frames_since_body_ < frames_expecting_body);
  const size_t ahead = expects_body ? short_read_bytes : staging_.size() - kept;
  return {{{direct.data(), direct_bytes}, {staging_.data() + kept, ahead}}};
}

void FrameReader::on_read(const Plan& plan, size_t bytes, Receiver& receiver) {
  const size_t landed = std::min(bytes, plan[0].iov_len);
  if (landed != 0) {
    taken_ += landed;
    body_left_ -= landed;
    receiver.body().advance(landed);
  }
  replay();
  unread_ = staging_.first(kept_.size() + bytes - landed);
}

void FrameReader::replay() {
  copy_bytes(staging_.data(), kept_.data(), kept_.size());
  unread_ = staging_.first(kept_.size());
}

void FrameReader::take_body(Sink& body) {
  const Bytes bytes = unread_.first(std::min(unread_.size(), body_left_));
  unread_ = unread_.subspan(bytes.size());
  taken_ += bytes.size();
  body_left_ -= bytes.size();
  body.absorb(bytes);
}

std::optional<Prefix> FrameReader::prefix() const {
  assert(!is_in_body());
  Prefix prefix{};
  if (unread_.size() < sizeof prefix) {
    return std::nullopt;
  }
  std::memcpy(&prefix, unread_.data(), sizeof prefix);
  return prefix;
}

std::optional<Bytes> FrameReader::frame(const Prefix& prefix) const {
  const Bytes rest = unread_.subspan(sizeof prefix);
  return rest.size() >= size_t{prefix.frame_bytes} + prefix.padding_bytes
             ? std::optional(rest.first(prefix.frame_bytes))
             : std::nullopt;
}

void FrameReader::take_frame(const Prefix& prefix) {
  const size_t bytes = sizeof prefix + prefix.frame_bytes + prefix.padding_bytes;
  unread_ = unread_.subspan(bytes);
  taken_ += bytes;
  if (prefix.kind == Prefix::Kind::frame) {
    body_left_ = prefix.body_bytes;
    frames_since_body_ = is_in_body() ? 0 : std::min(frames_since_body_, frames_expecting_body) + 1;
  }
}

bool FrameReader::keep_rest() try {
  const Bytes rest = std::exchange(unread_, {});
  kept_.assign(rest.begin(), rest.end());
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void FrameReader::drop_rest() {
  unread_ = {};
  kept_.clear();
}

}  // namespace weft::link::tcp
