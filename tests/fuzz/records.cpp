// A stream of records meets a middlebox that changes anything. The reader gives a front part of what was written and
// nothing else, in whatever pieces it is asked for. Left alone, it gives all of it.

#include <numeric>

#include "fuzz/target.hpp"
#include "link/tcp/record_stream.hpp"
#include "sim/world.hpp"

namespace weft::fuzz {
namespace {

void tamper(FuzzedDataProvider& input, std::string& bytes) {
  const auto place = [&] { return input.ConsumeIntegralInRange<size_t>(0, bytes.size()); };
  const std::string copied = bytes.substr(place());
  const std::string other = input.ConsumeBool() ? input.ConsumeRandomLengthString(100) : copied;
  const size_t first = place();
  bytes.replace(first, place(), other, 0, place());
}

void run(FuzzedDataProvider& input) {
  sim::World world(1);
  world.fragment_odds = input.ConsumeIntegralInRange<size_t>(0, 2);
  world.window_bytes = input.PickValueInArray({600U, 1U << 20});
  sim::Host host(world, 1);
  const auto listener = host.listen(1);
  auto dialled = host.connect({{host.ip(0), 1}}, {});
  world.carry();

  std::vector<std::byte> staging(40'000);
  link::RecordWorkspace workspace(staging);
  const link::Options options{.record_bytes = input.PickValueInArray<size_t>({16, 1000, SIZE_MAX}),
                              .records_per_key = 3};
  const bool copies_text = input.ConsumeBool();
  link::tcp::RecordStream writer(std::move(dialled), {{1}, {2}}, workspace, options, copies_text);
  link::tcp::RecordStream reader(listener->accept(), {{2}, {1}}, workspace, options, copies_text);
  bool is_tampered = false;
  world.middlebox = [&](sim::Connection& connection, size_t side, size_t /*bytes*/) {
    if (input.ConsumeIntegral<uint8_t>() > 200) {
      is_tampered = true;
      tamper(input, connection.ends[side].unsent);
    }
  };

  std::vector<uint8_t> text(input.ConsumeIntegralInRange<size_t>(1, 70'000));
  std::iota(text.begin(), text.end(), 0);
  size_t written = 0;
  size_t read = 0;
  for (int round = 0; round < 100'000 && read < text.size(); ++round) {
    if (written < text.size()) {
      const size_t least = std::max<size_t>(writer.committed_bytes(), 1);
      const iovec part{&text[written],
                       text.size() - written - input.ConsumeIntegralInRange<size_t>(0, text.size() - written - least)};
      written += writer.write({&part, 1}).bytes;
    }
    if (written == text.size() || input.ConsumeBool()) {
      writer.expose_loss();
    }
    world.carry();
    std::vector<uint8_t> region(input.ConsumeIntegral<uint8_t>());
    const std::array<iovec, 2> parts{
        {{region.data(), region.size()},
         {staging.data(), staging.size() - input.ConsumeIntegralInRange<size_t>(0, staging.size() - 1)}}};
    const os::Io io = reader.read(parts);
    const size_t landed = std::min(io.bytes, region.size());
    require(read + io.bytes <= text.size());
    require(std::equal(region.data(), region.data() + landed, text.data() + read));
    require(std::all_of(region.data() + landed, region.data() + region.size(), [](uint8_t byte) { return byte == 0; }));
    require(std::memcmp(staging.data(), text.data() + read + landed, io.bytes - landed) == 0);
    read += io.bytes;
    if (io.broken() || (is_tampered && round > 1000)) {
      require(is_tampered);
      return;
    }
  }
  require(read == text.size());
}

}  // namespace
}  // namespace weft::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  weft::fuzz::run(input);
  return 0;
}
