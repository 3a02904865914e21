#include "core/match/matcher.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <deque>

namespace weft::core {
namespace {

/// A matcher beside the plainest one there is: two vectors, searched from the front.
class Pair {
 public:
  /// Carries out the step that a number stands for. `mood` makes one queue or the other grow deep.
  void step(uint32_t number, uint32_t mood) {
    const auto draw = [&](uint32_t bound) { return std::exchange(number, number / bound) % bound; };
    // More shapes than the matcher keeps indexes for.
    constexpr std::array<uint64_t, 5> masks{0, 0, 0x3, uint64_t{1} << 40, ~uint64_t{0x70}};
    const uint32_t choice = draw(16);
    const uint64_t tag = draw(128) | uint64_t{draw(2)} << 40;
    const Identity source = 1 + draw(3);
    if (choice == 0 && !posted_.empty()) {
      take(*posted_[draw(static_cast<uint32_t>(posted_.size()))]);
    } else if (choice == 1 && !taken_.empty()) {
      restore(draw(static_cast<uint32_t>(taken_.size())));
    } else if (choice < 2 + mood) {
      Pattern& pattern = patterns_.emplace_back();
      pattern.tag = tag;
      pattern.ignore = masks[draw(masks.size())];
      pattern.source = draw(3) == 0 ? any_source : source;
      post(pattern);
    } else {
      arrive(tag, source);
    }
  }

 private:
  static bool accepts(const Pattern& pattern, const Envelope& envelope) {
    return (pattern.tag | pattern.ignore) == (envelope.tag | pattern.ignore) &&
           (pattern.source == any_source || pattern.source == envelope.source);
  }

  void post(Pattern& pattern) {
    const auto first = std::find_if(unexpected_.begin(), unexpected_.end(),
                                    [&](const Envelope* envelope) { return accepts(pattern, *envelope); });
    RC_ASSERT(matcher_.find_unexpected(pattern) == (first != unexpected_.end() ? *first : nullptr));
    if (first != unexpected_.end()) {
      matcher_.remove(**first);
      unexpected_.erase(first);
    } else {
      matcher_.post(pattern);
      posted_.push_back(&pattern);
    }
  }

  void arrive(uint64_t tag, Identity source) {
    Envelope& envelope = labels_.emplace_back();
    envelope.tag = tag;
    envelope.source = source;
    const auto first = std::find_if(posted_.begin(), posted_.end(),
                                    [&](const Pattern* pattern) { return accepts(*pattern, envelope); });
    RC_ASSERT(matcher_.find_posted(tag, source) == (first != posted_.end() ? *first : nullptr));
    if (first != posted_.end()) {
      take(**first);
    } else {
      matcher_.add(envelope);
      unexpected_.push_back(&envelope);
    }
  }

  void take(Pattern& pattern) {
    matcher_.remove(pattern);
    std::erase(posted_, &pattern);
    taken_.push_back(&pattern);
  }

  void restore(ptrdiff_t index) {
    Pattern* const pattern = taken_.begin()[index];
    taken_.erase(taken_.begin() + index);
    matcher_.restore(*pattern);
    const auto is_later = [&](const Pattern* other) { return other->sequence > pattern->sequence; };
    posted_.insert(std::find_if(posted_.begin(), posted_.end(), is_later), pattern);
  }

  std::deque<Pattern> patterns_;
  std::deque<Envelope> labels_;
  Matcher matcher_;
  std::vector<Pattern*> posted_;
  std::vector<Pattern*> taken_;
  std::vector<Envelope*> unexpected_;
};

TEST(Matcher, AgreesWithANaiveOne) {
  const auto numbers = rc::gen::container<std::vector<uint32_t>>(rc::gen::resize(100, rc::gen::arbitrary<uint32_t>()));
  EXPECT_TRUE(rc::check([&] {
    Pair pair;
    for (int spell = 0; spell < 4; ++spell) {
      const uint32_t mood = *rc::gen::element(0U, 2U, 7U, 12U, 14U);
      for (const uint32_t number : *rc::gen::scale(10, numbers)) {
        pair.step(number, mood);
      }
    }
  }));
}

}  // namespace
}  // namespace weft::core
