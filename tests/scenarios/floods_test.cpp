// Senders that offer far more than their receiver asks for.
#include <deque>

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

/// Injects more than the caps allow, and then one message with another tag.
void inject_past_the_caps(const Endpoint& endpoint, fi_addr_t peer, size_t count) {
  const Bytes source = pattern(count + KiB);
  for (size_t i = 0; i < count; ++i) {
    WEFT_POST(fi_tinject(endpoint, &source[i], KiB, peer, i + 1 == count ? 2 : 1));
  }
}

void receive_last_first(const Endpoint& endpoint, size_t count) {
  const Bytes source = pattern(count + KiB);
  Bytes received(KiB);
  for (size_t i = count - 1, left = count; left != 0; i = (i + 1) % count, --left) {
    expect_tagged(endpoint, received, i + 1 == count ? 2 : 1);
    // It sleeps, which has to count as waiting just as polling does.
    fi_cq_tagged_entry entry{};
    WEFT_CHECK(fi_cq_sread(endpoint.rx, &entry, 1, nullptr, patience / 1ms));
    ASSERT_TRUE(same_bytes(received, std::span(source).subspan(i, KiB)));
  }
}

TEST_P(Floods, OfInjectsCanBeReceivedLastFirstAlsoIfBothRanksSendBeforeTheyReceive) {
  const Setting lowest_cap("FI_WEFT_UNEXPECTED_BUDGET", "32M");
  constexpr size_t count = 45'000;
  for (const bool both_send : {false, true}) {
    run_job({"", node()}, [&](const Rank& rank) {
      const Endpoint endpoint({.wait = FI_WAIT_UNSPEC});
      rank.meet(endpoint);
      if (rank.index == 0 || both_send) {
        inject_past_the_caps(endpoint, 1 - rank.index, count);
      }
      if (rank.index == 1 || both_send) {
        receive_last_first(endpoint, count);
      }
      rank.gather("", true);
    });
  }
}

TEST_P(Floods, QuietPeersGiveBackTheCreditThatANewcomerNeeds) {
  const Setting budget("FI_WEFT_UNEXPECTED_BUDGET", "2M");
  run_job({"", node(), node()}, [](const Rank& rank) {
    const Endpoint endpoint;
    const std::string hub = rank.gather(rank.index == 0 ? endpoint.name() : "");
    const Bytes message(32 * KiB);
    Bytes received(message.size());
    std::deque<Endpoint> quiet;
    for (size_t i = 0; i < 60 && rank.index < 2; ++i) {
      if (rank.index == 0) {
        expect_tagged(endpoint, received, 0);
        endpoint.rx.next();
      } else {
        const Endpoint& sender = quiet.emplace_back(endpoint.domain);
        post_tagged(sender, sender.insert(hub), message, 0);
        sender.tx.next();
      }
    }
    rank.barrier();
    if (rank.index == 2) {
      doze(200ms);
      const fi_addr_t peer = endpoint.insert(hub);
      constexpr size_t count = 48;  // A quarter of the budget is sure to be free, and these take less.
      for (size_t i = 0; i < count; ++i) {
        post_tagged(endpoint, peer, std::span(message).first(8 * KiB), 1);
      }
      endpoint.tx.drain(count);
    }
    rank.gather("", rank.index == 0);
  });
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
