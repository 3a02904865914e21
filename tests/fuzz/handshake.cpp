// Three kinds of peer meet a real context: a stranger that dials it, a stranger that it dials, and one that has its
// address but says anything in the handshake. No stranger gets a link, and every dial ends.

#include "fuzz/victim.hpp"
#include "link/shm/shared_segment.hpp"

namespace weft::fuzz {
namespace {

using namespace std::chrono_literals;
using link::Address;
using link::Path;

Path draw_path(FuzzedDataProvider& input) { return input.ConsumeBool() ? Path::shm : Path::tcp; }

void babble(FuzzedDataProvider& input, Victim& victim, link::Stream& stream) {
  if (input.ConsumeBool()) {
    stream.write(link::bytes_of(link::Preamble{}).first(7), {});
  }
  // Random bytes would never get past the checksum.
  if (input.ConsumeBool()) {
    auto challenge = consume<link::Challenge>(input);
    auto statement = consume<link::SealedStatement>(input);
    challenge.preamble = statement.preamble = {.status = consume<link::Status>(input)};
    challenge.identity = victim.credentials.identity;
    victim.turn();
    input.ConsumeBool() ? stream.write(link::bytes_of(link::with_checksum(challenge)), {})
                        : stream.write(link::bytes_of(link::with_checksum(statement)), {});
  }
  for (int piece = 0; piece < 8 && input.remaining_bytes() != 0; ++piece) {
    stream.write(input.ConsumeBytes<std::byte>(input.ConsumeIntegralInRange<size_t>(1, 600)), {});
    victim.turn();
    require(!victim.has_link());
  }
}

void stranger_dials(FuzzedDataProvider& input) {
  Victim victim(Address::Kind::closed);
  const auto stream = victim.dial(draw_path(input));
  if (input.ConsumeBool()) {
    stream->write(link::bytes_of(link::with_checksum(
                      link::Hello{.from = 1, .to = victim.process.identity(), .path = draw_path(input)})),
                  {});
  }
  babble(input, victim, *stream);
  // However little it said, it is hung up on.
  victim.turn(6s);
  victim.turn();
  std::array<std::byte, 1024> answer{};
  const iovec part{answer.data(), answer.size()};
  stream->read({&part, 1});
  require(stream->read({&part, 1}).broken());
}

void stranger_answers(FuzzedDataProvider& input) {
  Victim victim(Address::Kind::closed);
  auto listener = victim.host.listen(draw_path(input) == Path::tcp ? Victim::peer_port : victim.credentials.identity);
  require(victim.process.context().transmit({.kind = core::Request::Kind::message, .destination = Victim::peer}) == 0);
  victim.turn();
  victim.turn();
  auto stream = listener->accept();
  require(stream != nullptr);
  babble(input, victim, *stream);
  stream.reset();
  listener.reset();
  std::optional<core::Completion> ending;
  for (int turn = 0; turn < 100 && !(ending = victim.process.next_completion()); ++turn) {
    victim.turn(300ms);
  }
  require(ending && ending->failure);
}

void insider_dials(FuzzedDataProvider& input) {
  Victim victim(input.ConsumeBool() ? Address::Kind::open : Address::Kind::closed);
  std::vector<std::unique_ptr<link::Stream>> streams;
  for (int dial = 0; dial < 4 && input.remaining_bytes() != 0; ++dial) {
    link::Credentials own = victim.credentials;
    own.identity =
        input.PickValueInArray({own.identity, own.address.identity(), victim.process.identity(), uint64_t{3}});
    own.last_serial = input.ConsumeIntegral<uint8_t>();
    own.process = input.ConsumeRandomLengthString(80);
    own.address = input.ConsumeBool() ? consume<Address>(input) : own.address;
    const auto small = [&](uint8_t most) { return input.ConsumeIntegralInRange<uint8_t>(0, most); };
    const Path path = draw_path(input);
    link::Handshake handshake(victim.dial(path), own);
    const link::Hello hello{.to = victim.process.identity(),
                            .from_context = small(1),
                            .to_context = small(1),
                            .purpose = static_cast<link::Purpose>(small(4)),
                            .path = path,
                            .session = {small(1)}};
    if (input.ConsumeBool()) {
      victim.process.context().transmit({.kind = core::Request::Kind::message, .destination = Victim::peer});
    }
    if (victim.greet(handshake, hello)) {
      const os::Descriptor memory =
          os::create_memory("peer", input.ConsumeBool() ? 1 : sizeof(link::shm::SegmentMemory));
      const std::array passed{memory.get(), memory.get(), memory.get()};
      handshake.state(input.ConsumeBool() ? consume<link::Statement>(input) : link::Statement{},
                      std::span(passed).first(path == Path::shm ? small(3) : 0));
    }
    victim.turn();
    streams.push_back(input.ConsumeBool() ? nullptr : std::move(handshake.stream()));
  }
  streams.clear();
  for (int turn = 0; turn < 100 && victim.has_link(); ++turn) {
    victim.turn(300ms);
  }
  require(!victim.has_link());
}

}  // namespace
}  // namespace weft::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft::fuzz;
  FuzzedDataProvider input(data, size);
  input.PickValueInArray({stranger_dials, stranger_answers, insider_dials})(input);
  return 0;
}
