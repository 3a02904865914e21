// Senders that offer far more than their receiver asks for.
#include "scenarios/job.hpp"

namespace weft::test {
namespace {

constexpr size_t default_budget = 64 * MiB;
constexpr size_t envelope_cap = 1'000'000;
constexpr size_t envelope_bytes = 200;
/// Rings and pools that a flood is the first to touch, and what was under way when its sender was paused.
constexpr size_t link_bytes = 16 * MiB;

/// What each sender offers to rank 0. A message's tag is its place in the sender's order.
struct Offer {
  size_t count;
  size_t size;
  bool injected;
  size_t allowed_growth;
  /// Whether it exceeds a cap, so that a sender has to get -FI_EAGAIN until the receiver receives.
  bool held_up;
};

class Flood {
 public:
  Flood(const Rank& rank, const Offer& offer) : rank_(rank), offer_(offer) {
    rank.meet(endpoint_);
    all_to_all(rank, endpoint_, KiB);
  }

  void send() const {
    size_t completed = 0;
    size_t sent = 0;
    const auto advance = [&] {
      while (sent < offer_.count && offer(sent)) {
        ++sent;
      }
      for (std::optional<Completion> entry; (entry = endpoint_.tx.poll()); ++completed) {
        check(-entry->error, entry->cause.c_str());
      }
      return sent == offer_.count;
    };
    rank_.barrier();
    // Offers until all is accepted, or until nothing has been for a while where that is to be expected.
    auto last_accepted = Clock::now();
    const auto is_done_or_held_up = [&] {
      const size_t before = sent;
      const bool done = advance();
      last_accepted = sent > before ? Clock::now() : last_accepted;
      return done || (offer_.held_up && Clock::now() - last_accepted > 500ms);
    };
    await(is_done_or_held_up, "the flood to be offered", 6 * patience);
    rank_.gather(sent < offer_.count ? "held up" : "");
    await([&] { return advance() && (offer_.injected || completed == sent); }, "the flood to end", 6 * patience);
    rank_.barrier();
  }

  void receive() const {
    const size_t before = settled_resident_bytes();
    rank_.barrier();
    const bool held_up = !rank_.gather("", true).empty();
    doze(100ms);
    const size_t growth = resident_bytes() - before;
    report("the receiver grew by", static_cast<double>(growth) / MiB, "MiB");
    if (!sanitized) {
      EXPECT_LE(growth, offer_.allowed_growth + link_bytes);
      EXPECT_TRUE(held_up || !offer_.held_up);
    }

    Bytes received(offer_.size);
    size_t left = offer_.count * (rank_.size - 1);
    if (!offer_.held_up) {
      expect_tagged(endpoint_, received, offer_.count - 1, 1);
      endpoint_.rx.next();
      ASSERT_TRUE(same_bytes(received, message(offer_.count - 1)));
      --left;
    }
    std::vector<Bytes> window(256, received);
    for (std::vector<size_t> due(rank_.size); left > 0; left -= window.size()) {
      window.resize(std::min(window.size(), left));
      for (Bytes& buffer : window) {
        WEFT_POST(fi_trecv(endpoint_, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, 0, ~0ULL, &buffer));
      }
      // Order is that of matching: a payload that has to be fetched may complete after a later one.
      std::vector<Completion> entries(window.size());
      for (size_t i = 0; i < window.size(); ++i) {
        const Completion entry = endpoint_.rx.next();
        entries.at(static_cast<Bytes*>(entry.op_context) - window.data()) = entry;
      }
      for (size_t i = 0; i < window.size(); ++i) {
        ASSERT_EQ(entries[i].tag, due.at(entries[i].source)++);
        ASSERT_TRUE(same_bytes(window[i], message(entries[i].tag)));
      }
    }
    rank_.barrier();
  }

  void run() const { rank_.index == 0 ? receive() : send(); }
  void change_offer(const Offer& offer) { offer_ = offer; }

 private:
  std::span<const uint8_t> message(size_t index) const { return std::span(source_).subspan(index % 4099, offer_.size); }

  bool offer(size_t index) const {
    const uint8_t* bytes = message(index).data();
    const ssize_t result = offer_.injected ? fi_tinject(endpoint_, bytes, offer_.size, 0, index)
                                           : fi_tsend(endpoint_, bytes, offer_.size, nullptr, 0, index, nullptr);
    return result != -FI_EAGAIN && check(result, "offering a message") == 0;
  }

  const Rank& rank_;
  Offer offer_;
  Bytes source_ = pattern(MiB);
  Endpoint endpoint_;
};

class Floods : public OnBothPaths {
 protected:
  static void flood(const Offer& offer) {
    run_job({"", node()}, [&](const Rank& rank) { Flood(rank, offer).run(); });
  }
};
WEFT_ON_BOTH_PATHS(Floods);

TEST_P(Floods, EightHundredMegabytesOfSendsCostTheBudgetAndTheLastCanBeReceivedFirst) {
  constexpr size_t count = scaled(100'000);
  flood({.count = count, .size = 8000, .allowed_growth = default_budget + count * envelope_bytes});
}

TEST_P(Floods, EightHundredMegabytesOfInjectsAreHeldUpAtTheBudget) {
  flood({.count = scaled(800'000),
         .size = 1000,
         .injected = true,
         .allowed_growth = default_budget + default_budget / 1000 * envelope_bytes,
         .held_up = true});
}

TEST_P(Floods, ASmallerBudgetIsKeptTo) {
  const Setting budget("FI_WEFT_UNEXPECTED_BUDGET", "1M");
  constexpr size_t count = 10'000;
  flood({.count = count, .size = 4000, .allowed_growth = MiB + count * envelope_bytes});
}

using TinyMessages = Scenario;

TEST_F(TinyMessages, FromThreeSendersAreHeldUpAtTheEnvelopeCapAndLeaveNoDeadlockBehind) {
  run_job({"", "", "n2", "n3"}, [](const Rank& rank) {
    Offer offer{.count = scaled(400'000),
                .size = 8,
                .injected = true,
                .allowed_growth = envelope_cap * envelope_bytes,
                .held_up = true};
    Flood flood(rank, offer);
    flood.run();
    offer.count = 10'000;
    offer.held_up = false;
    flood.change_offer(offer);
    flood.run();
  });
}

}  // namespace
}  // namespace weft::test
