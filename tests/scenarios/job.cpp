#include "scenarios/job.hpp"

#include <deque>

namespace weft::test {
namespace {

/// A rank's message to the launcher begins with this, unless it says that the rank has finished.
constexpr char gathering = '+';
constexpr Clock::duration job_patience = 18 * patience;

}  // namespace

std::string Rank::gather(const std::string& contribution, bool polling) const {
  launcher_.send(gathering + contribution);
  return polling ? launcher_.receive(job_patience) : launcher_.receive_idle(job_patience);
}

void Rank::meet(const Endpoint& endpoint) const { insert_all(endpoint.av.get(), gather(endpoint.name()), size); }

void run_job(const std::vector<std::string>& nodes, const std::function<void(const Rank&)>& body) {
  std::deque<Child> ranks;
  for (const std::string& node : nodes) {
    ranks.emplace_back(node, [&, index = ranks.size()](const Channel& launcher) {
      body(Rank(launcher, index, nodes.size()));
      launcher.send("");
    });
  }
  for (;;) {
    std::string gathered;
    for (const Child& rank : ranks) {
      const std::string message = rank.receive_idle(job_patience);
      if (!message.starts_with(gathering)) {
        return;
      }
      gathered += message.substr(1);
    }
    for (const Child& rank : ranks) {
      rank.send(gathered);
    }
  }
}

void insert_all(fid_av* av, const std::string& addresses, size_t count) {
  if (WEFT_CHECK(fi_av_insert(av, addresses.data(), count, nullptr, 0, nullptr)) != static_cast<ssize_t>(count)) {
    throw std::runtime_error("fi_av_insert refused some addresses");
  }
}

void all_to_all(const Rank& rank, const Endpoint& endpoint, size_t large_size) {
  for (const size_t size : {size_t{8}, large_size}) {
    const Bytes source = pattern(size + rank.size * rank.size);
    const auto message = [&](size_t from, size_t to) { return std::span(source).subspan(from * rank.size + to, size); };
    std::vector<Bytes> received(rank.size, Bytes(size));
    for (size_t peer = 0; peer < rank.size; ++peer) {
      if (peer != rank.index) {
        expect_tagged(endpoint, received[peer], size, peer);
        post_tagged(endpoint, peer, message(rank.index, peer), size);
      }
    }
    endpoint.rx.drain(rank.size - 1);
    endpoint.tx.drain(rank.size - 1);
    for (size_t peer = 0; peer < rank.size; ++peer) {
      if (peer != rank.index) {
        EXPECT_TRUE(same_bytes(received[peer], message(peer, rank.index))) << "from rank " << peer;
      }
    }
  }
  rank.barrier();
}

void all_to_all(const Rank& rank) {
  const Endpoint endpoint;
  rank.meet(endpoint);
  all_to_all(rank, endpoint);
}

}  // namespace weft::test
