// A peer that has passed the handshake sends a real context anything: frames of any content, raw bytes over TCP, and
// garbage in the memory that they share. The context may end the session, but must stay within its buffers, and must
// end each of its own operations exactly once when the peer goes.

#include <rdma/fi_domain.h>

#include <deque>

#include "fuzz/victim.hpp"
#include "link/shm/pair.hpp"
#include "link/shm/shared_segment.hpp"
#include "link/tcp/prefix.hpp"

namespace weft::fuzz {
namespace {

using namespace std::chrono_literals;
using link::Bytes;
using link::Path;
using link::shm::PairMemory;
using link::shm::SegmentMemory;

constexpr int steps_max = 40;

struct Operation {
  std::vector<std::byte> buffer;
  bool multi = false;
  bool ended = false;
};

class Session {
 public:
  Session(FuzzedDataProvider& input, Path path) : input_(input), handshake_(victim_.dial(path), victim_.credentials) {
    victim_.process.expose(region_, 0);
    require(victim_.greet(handshake_, {.to = victim_.process.identity(), .path = path}));
    const os::Descriptor segment =
        path == Path::shm ? os::create_memory("peer", sizeof(SegmentMemory)) : os::Descriptor();
    const int passed = segment.get();
    handshake_.state({.allows_plaintext = 1}, std::span(&passed, segment ? 1 : 0));
    victim_.turn();
    require(handshake_.await_statement() == 0 && victim_.has_link());
    if (path == Path::shm) {
      pair_ = os::Mapping(handshake_.descriptors().at(0), sizeof(PairMemory));
      ring_.emplace(pair().sides[1].ring, 64);
    }
  }

  void run() {
    for (int step = 0; step < steps_max && input_.remaining_bytes() != 0 && victim_.has_link(); ++step) {
      const auto action = input_.PickValueInArray({&Session::send_frame, &Session::send_frame, &Session::send_garbage,
                                                   &Session::transmit, &Session::receive, &Session::cancel});
      (this->*action)();
      victim_.turn();
      collect();
    }
    handshake_.stream().reset();
    for (int turn = 0; turn < 100 && !is_settled(); ++turn) {
      victim_.turn(300ms);
      collect();
    }
    require(is_settled());
  }

 private:
  PairMemory& pair() const { return *reinterpret_cast<PairMemory*>(pair_.data()); }
  bool is_settled() const {
    return std::all_of(operations_.begin(), operations_.end(), std::mem_fn(&Operation::ended));
  }
  size_t draw_size() { return input_.PickValueInArray<size_t>({0, 8, 100, 3000, 40'000}); }

  // Most fields of a frame are small numbers, which random bytes would seldom make.
  std::vector<std::byte> draw_frame() {
    const auto small = [&] { return input_.ConsumeIntegral<uint8_t>(); };
    std::vector<std::byte> frame(sizeof(core::wire::Header));
    core::wire::put(frame, core::wire::Header{static_cast<core::wire::Kind>(small() % 20), small(), small(), small(),
                                              input_.ConsumeBool() ? input_.ConsumeIntegral<uint32_t>() : small()});
    for (int words = small() % 16; words != 0; --words) {
      const uint64_t word = input_.ConsumeBool() ? input_.ConsumeIntegral<uint64_t>() : small();
      frame.insert(frame.end(), link::bytes_of(word).begin(), link::bytes_of(word).end());
    }
    frame.resize(frame.size() + (input_.ConsumeBool() ? input_.ConsumeIntegralInRange<size_t>(0, 2000) : 0));
    return frame;
  }

  void send_frame() {
    const std::vector<std::byte> frame = draw_frame();
    if (!ring_) {
      const std::vector<std::byte> body(input_.ConsumeBool() ? draw_size() : 0);
      write(link::bytes_of(link::tcp::Prefix{link::tcp::Prefix::Kind::frame, 0, static_cast<uint16_t>(frame.size()),
                                             static_cast<uint32_t>(body.size()), received_}));
      write(frame);
      write(body);
    } else if (std::byte* const room = ring_->reserve(link::shm::Stamp::slots_for(frame.size()))) {
      std::copy(frame.begin(), frame.end(), room);
      ring_->commit(frame.size(), 0);
    }
  }

  void send_garbage() {
    const auto garbage = input_.ConsumeBytes<std::byte>(input_.ConsumeIntegralInRange<size_t>(1, 64));
    if (!ring_) {
      write(garbage);
      return;
    }
    link::shm::Side& side = pair().sides[input_.ConsumeBool() ? 0 : 1];
    const size_t next_slot = offsetof(link::shm::Side, ring.slots) + ring_->position() % 64 * os::cache_line_bytes;
    const size_t offset = input_.ConsumeBool() ? input_.ConsumeIntegralInRange<size_t>(0, sizeof side - 64) : next_slot;
    std::copy(garbage.begin(), garbage.end(), reinterpret_cast<std::byte*>(&side) + offset);
    // A peer that says that it is in the middle of a copy is waited for while it lives, by design.
    pair().sides[1].pushing = 0;
  }

  void write(Bytes bytes) { handshake_.stream()->write(bytes, {}); }

  void transmit() {
    using Kind = core::Request::Kind;
    const Kind kind =
        input_.PickValueInArray({Kind::message, Kind::tagged, Kind::write, Kind::read, Kind::fetching_atomic});
    Operation& operation = operations_.emplace_back();
    operation.buffer.resize(kind == Kind::fetching_atomic ? 8 : draw_size());
    const iovec part{operation.buffer.data(), operation.buffer.size()};
    const core::wire::Segment segment{.size = part.iov_len};
    const auto flags = input_.PickValueInArray<uint64_t>({0, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE, FI_FENCE});
    operation.ended =
        victim_.process.context().transmit({.kind = kind,
                                            .datatype = FI_UINT64,
                                            .operation = FI_SUM,
                                            .flags = flags,
                                            .destination = Victim::peer,
                                            .completion = {.context = &operation, .entry = true},
                                            .size = part.iov_len,
                                            .local = {&part, 1},
                                            .remote = {&segment, kind > Kind::tagged ? 1U : 0U},
                                            .result = {&part, kind == Kind::fetching_atomic ? 1U : 0U}}) != 0;
  }

  void receive() {
    Operation& operation = operations_.emplace_back();
    operation.buffer.resize(draw_size());
    const auto flags = input_.PickValueInArray<uint64_t>({0, 0, FI_MULTI_RECV, FI_PEEK | FI_DISCARD});
    operation.multi = flags == FI_MULTI_RECV;
    const iovec part{operation.buffer.data(), operation.buffer.size()};
    require(victim_.process.context().receive({.tagged = input_.ConsumeBool(),
                                               .flags = flags,
                                               .source = Victim::peer,
                                               .completion = {.context = &operation, .entry = true},
                                               .ignore = input_.ConsumeBool() ? 0 : UINT64_MAX,
                                               .buffers = {&part, 1}}) == 0);
  }

  void cancel() {
    if (!operations_.empty()) {
      victim_.process.context().cancel(&operations_[input_.ConsumeIntegralInRange<size_t>(0, operations_.size() - 1)]);
    }
  }

  void collect() {
    // A goodbye leaves receives posted, so they are cancelled once the peer has gone.
    for (Operation& operation : operations_) {
      if (!handshake_.stream() && !operation.ended && !victim_.has_link()) {
        victim_.process.context().cancel(&operation);
      }
    }
    while (const auto completion = victim_.process.next_completion()) {
      if (auto* const operation = static_cast<Operation*>(completion->context)) {
        require(!operation->ended);
        operation->ended = !operation->multi || (completion->flags & FI_MULTI_RECV) != 0;
        if (operation->ended) {
          operation->buffer = std::vector<std::byte>();
        }
      }
    }
    if (ring_) {
      pair().sides[0].ring.consumed += 8;
    } else if (handshake_.stream()) {
      static std::array<std::byte, size_t{64} << 10> sink;
      const iovec part{sink.data(), sink.size()};
      received_ += handshake_.stream()->read({&part, 1}).bytes;
    }
  }

  FuzzedDataProvider& input_;
  std::vector<std::byte> region_{5000};
  std::deque<Operation> operations_;
  Victim victim_{link::Address::Kind::closed};
  link::Handshake handshake_;
  os::Mapping pair_;
  std::optional<link::shm::RingWriter> ring_;
  uint32_t received_ = 0;
};

}  // namespace
}  // namespace weft::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  weft::fuzz::Session(input, input.ConsumeBool() ? weft::link::Path::shm : weft::link::Path::tcp).run();
  return 0;
}
