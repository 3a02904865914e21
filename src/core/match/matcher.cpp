#include "core/match/matcher.hpp"

#include <algorithm>
#include <bit>
#include <boost/container_hash/hash.hpp>

namespace weft::core {
namespace {

// About what one lookup in an index costs.
constexpr size_t scan_depth = 8;
constexpr size_t kept_buckets_max = 1024;

// The first entry that it `accepts`, from about `depth` at the front.
template <typename Queue, typename Accepts>
auto* scan(Queue& queue, size_t depth, Accepts accepts) {
  auto entry = queue.begin();
  while (entry != queue.end() && depth-- != 0 && !accepts(*entry)) {
    ++entry;
  }
  return entry != queue.end() && accepts(*entry) ? &*entry : nullptr;
}

}  // namespace

size_t Shape::hash(uint64_t tag, Identity source) const {
  size_t seed = directed ? source : ignore;
  boost::hash_combine(seed, tag & ~ignore);
  boost::hash_combine(seed, (tag & ~ignore) >> 32);
  return seed ^ (seed >> 32);
}

template <typename T, int N>
bool Index<T, N>::reset(size_t count) {
  drop();
  try {
    if (buckets.size() < 2 * count) {
      buckets = decltype(buckets)(std::bit_ceil(2 * count));
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  return live = true;
}

// A table of ordinary size is kept, so that a queue which fills and empties by turns does not allocate.
template <typename T, int N>
void Index<T, N>::drop() {
  if (buckets.size() > kept_buckets_max) {
    buckets = decltype(buckets)();
  } else if (live) {
    std::for_each(buckets.begin(), buckets.end(), [](auto& one) { one.clear(); });
  }
  live = false;
  last_use = 0;
}

[[gnu::noinline]] Pattern* Matcher::search_posted(uint64_t tag, Identity source) {
  const auto accepts = [&](const Pattern& pattern) { return pattern.matches(tag, source); };
  if (!posted_index_.is_live() || posted_count_ > 2 * posted_index_.buckets.size()) {
    if (Pattern* const found = scan(posted_, 4 * scan_depth, accepts);
        found != nullptr || posted_count_ <= 4 * scan_depth) {
      return found;
    }
    shapes_.clear();
    posted_index_.reset(posted_count_);
    for (auto pattern = posted_.begin(); pattern != posted_.end() && posted_index_.is_live(); ++pattern) {
      index(*pattern);
    }
    if (!posted_index_.is_live()) {
      return scan(posted_, SIZE_MAX, accepts);
    }
  }
  Pattern* earliest = nullptr;
  for (const Shape& shape : shapes_) {
    Pattern* const found = scan(posted_index_.bucket(shape.hash(tag, source)), SIZE_MAX, accepts);
    if (found != nullptr && (earliest == nullptr || found->sequence < earliest->sequence)) {
      earliest = found;
    }
  }
  return earliest;
}

[[gnu::noinline]] void Matcher::index(Pattern& pattern) {
  const Shape shape = Shape::of(pattern);
  try {
    if (std::find(shapes_.begin(), shapes_.end(), shape) == shapes_.end()) {
      shapes_.push_back(shape);
    }
    posted_index_.bucket(shape.hash(pattern.tag, pattern.source)).push_back(pattern);
  } catch (const std::bad_alloc&) {
    posted_index_.drop();
  }
}

[[gnu::noinline]] void Matcher::unindex(Pattern& pattern) {
  link::delist<Bucketed<0>>(pattern);
  if (posted_count_ == 0) {
    posted_index_.drop();
  }
}

void Matcher::restore(Pattern& pattern) {
  posted_.insert(std::find_if(posted_.begin(), posted_.end(),
                              [&](const Pattern& other) { return other.sequence > pattern.sequence; }),
                 pattern);
  ++posted_count_;
  posted_index_.drop();
}

template <typename Visit>
void Matcher::for_each_envelope_index(Visit visit) {
  std::apply([&](auto&... index) { (visit(index), ...); }, envelope_indexes_);
}

template <int N>
Envelope* Matcher::look_up(Index<Envelope, N>& index, const Pattern& pattern) {
  const auto accepts = [&](const Envelope& envelope) { return pattern.matches(envelope.tag, envelope.source); };
  const Shape shape = Shape::of(pattern);
  if (!index.is_live() || index.shape != shape || unexpected_count_ > 2 * index.buckets.size()) {
    if (!index.reset(unexpected_count_)) {
      return scan(unexpected_, SIZE_MAX, accepts);
    }
    index.shape = shape;
    for (Envelope& envelope : unexpected_) {
      index.bucket(shape.hash(envelope.tag, envelope.source)).push_back(envelope);
    }
  }
  index.last_use = ++lookups_;
  return scan(index.bucket(shape.hash(pattern.tag, pattern.source)), SIZE_MAX, accepts);
}

Envelope* Matcher::search_unexpected(const Pattern& pattern) {
  const size_t depth = unexpected_count_ <= 4 * scan_depth ? SIZE_MAX : scan_depth;
  Envelope* found = scan(unexpected_, depth,
                         [&](const Envelope& envelope) { return pattern.matches(envelope.tag, envelope.source); });
  if (found != nullptr || depth == SIZE_MAX) {
    return found;
  }
  // The index of this shape if there is one, and else the one that has gone unused longest.
  const void* chosen = nullptr;
  int64_t lowest = INT64_MAX;
  for_each_envelope_index([&](const auto& index) {
    const int64_t rank =
        index.is_live() && index.shape == Shape::of(pattern) ? -1 : static_cast<int64_t>(index.last_use);
    chosen = rank < lowest ? &index : chosen;
    lowest = std::min(rank, lowest);
  });
  for_each_envelope_index([&](auto& index) { found = &index == chosen ? look_up(index, pattern) : found; });
  return found;
}

void Matcher::add(Envelope& envelope) {
  unexpected_.push_back(envelope);
  ++unexpected_count_;
  for_each_envelope_index([&](auto& index) {
    if (index.is_live()) {
      index.bucket(index.shape.hash(envelope.tag, envelope.source)).push_back(envelope);
    }
  });
}

void Matcher::remove(Envelope& envelope) {
  link::delist<Queued>(envelope);
  link::delist<Bucketed<0>>(envelope);
  link::delist<Bucketed<1>>(envelope);
  link::delist<Bucketed<2>>(envelope);
  if (--unexpected_count_ == 0 && lookups_ != 0) {
    for_each_envelope_index([](auto& index) { index.drop(); });
    lookups_ = 0;
  }
}

}  // namespace weft::core
