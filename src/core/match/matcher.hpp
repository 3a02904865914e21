#pragma once

#include <array>
#include <cassert>
#include <tuple>
#include <vector>

#include "core/protocol/pool.hpp"
#include "link/address.hpp"

namespace weft::core {

using link::Identity;
inline constexpr Identity any_source = 0;

template <int N>
struct Bucketed;

/// What a receive asks for.
struct Pattern : Hook<Queued>, Hook<Bucketed<0>> {
  uint64_t tag = 0;
  uint64_t ignore = 0;
  Identity source = any_source;
  uint64_t sequence = 0;

  bool matches(uint64_t other_tag, Identity other_source) const {
    return ((tag ^ other_tag) & ~ignore) == 0 && (source == any_source || source == other_source);
  }
};

/// What a message shows to receives.
struct Envelope : Hook<Queued>, Hook<Bucketed<0>>, Hook<Bucketed<1>>, Hook<Bucketed<2>> {
  uint64_t tag = 0;
  Identity source = any_source;
};

/// Which bits of a tag, and whether the source, a kind of pattern looks at.
struct Shape {
  uint64_t ignore = 0;
  bool directed = false;

  static Shape of(const Pattern& pattern) { return {pattern.ignore, pattern.source != any_source}; }
  size_t hash(uint64_t tag, Identity source) const;
  bool operator==(const Shape&) const = default;
};

/// Buckets, each in the order of its queue.
template <typename T, int N>
struct Index {
  std::vector<List<T, Bucketed<N>>> buckets;
  Shape shape;  ///< For envelopes; the one index of patterns holds all of their shapes.
  uint64_t last_use = 0;
  bool live = false;

  bool is_live() const { return live; }
  auto& bucket(size_t hash) { return buckets[hash & (buckets.size() - 1)]; }
  /// Makes empty buckets for `count` entries. False if there is no memory.
  bool reset(size_t count);
  void drop();
};

/// Pairs messages with receives: the earliest posting, and the earliest arrival, wins.
///
/// Both queues are scanned from the front, which is all that short or orderly traffic needs. A search that gets deep
/// builds a hash index, for each shape of pattern in use, and the index is kept until its queue is empty. Without
/// memory for an index, it goes on scanning.
class Matcher {
 public:
  /// The earliest receive, if it matches.
  Pattern* match_front(uint64_t tag, Identity source) {
    return posted_count_ != 0 && posted_.front().matches(tag, source) ? &posted_.front() : nullptr;
  }
  Pattern* find_posted(uint64_t tag, Identity source) {
    Pattern* const front = match_front(tag, source);
    return front != nullptr || posted_count_ == 0 ? front : search_posted(tag, source);
  }
  uint64_t next_sequence() { return ++last_sequence_; }
  /// Whether no message waits, and append() does all that post() would.
  bool is_plain() const { return unexpected_count_ == 0 && !posted_index_.is_live(); }
  void append(Pattern& pattern) {
    pattern.sequence = next_sequence();
    posted_.push_back(pattern);
    ++posted_count_;
  }
  void post(Pattern& pattern) {
    append(pattern);
    if (posted_index_.is_live()) [[unlikely]] {
      index(pattern);
    }
  }
  /// Puts back a pattern that was posted before, in its old place.
  void restore(Pattern& pattern);
  void remove(Pattern& pattern) {
    assert(posted_count_ != 0);
    posted_.erase(posted_.iterator_to(pattern));
    --posted_count_;
    if (posted_index_.is_live()) [[unlikely]] {
      unindex(pattern);
    }
  }

  Envelope* find_unexpected(const Pattern& pattern) {
    return unexpected_.empty() ? nullptr : search_unexpected(pattern);
  }
  void add(Envelope& envelope);
  void remove(Envelope& envelope);

  /// Rises as receives are matched or cancelled.
  uint64_t turnover() const { return last_sequence_ - posted_count_; }
  List<Pattern, Queued>& posted() { return posted_; }
  List<Envelope, Queued>& unexpected() { return unexpected_; }

 private:
  Pattern* search_posted(uint64_t tag, Identity source);
  void index(Pattern& pattern);
  void unindex(Pattern& pattern);
  Envelope* search_unexpected(const Pattern& pattern);
  template <int N>
  Envelope* look_up(Index<Envelope, N>& index, const Pattern& pattern);
  template <typename Visit>
  void for_each_envelope_index(Visit visit);

  List<Pattern, Queued> posted_;
  size_t posted_count_ = 0;
  uint64_t last_sequence_ = 0;
  Index<Pattern, 0> posted_index_;
  List<Envelope, Queued> unexpected_;
  size_t unexpected_count_ = 0;
  std::vector<Shape> shapes_;  ///< Of the indexed patterns.
  /// MPI uses up to three shapes that a scan serves badly: exact, any source, and any tag.
  std::tuple<Index<Envelope, 0>, Index<Envelope, 1>, Index<Envelope, 2>> envelope_indexes_;
  uint64_t lookups_ = 0;
};

}  // namespace weft::core
