// Feeds arbitrary bytes to the PMI wire parsers. They may refuse them, but only with pmi::Error, and whatever they
// accept must not depend on how the bytes were cut into reads.

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "pmi/error.hpp"
#include "pmi/wire.hpp"

namespace {

using weft::pmi::Message;
using weft::pmi::Wire;

std::vector<Message> parse(Wire wire, std::string_view bytes, size_t read_size) {
  std::vector<Message> messages;
  std::string input;
  try {
    for (size_t at = 0; at < bytes.size(); at += read_size) {
      input += bytes.substr(at, read_size);
      while (auto message = take_message(wire, input)) {
        messages.push_back(std::move(*message));
      }
    }
  } catch (const weft::pmi::Error&) {
    messages.push_back({"refused"});
  }
  return messages;
}

void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  for (const Wire wire : {Wire::pmi1, Wire::pmi2}) {
    require(parse(wire, bytes, 1) == parse(wire, bytes, size));
  }
  const Message put{"kvs-put", {{"key", std::string(bytes)}, {"value", std::string(bytes)}}};
  if (size < weft::pmi::max_value_bytes) {
    require(parse(Wire::pmi2, format_message(Wire::pmi2, put), 7) == std::vector{put});
  }
  require(weft::pmi::from_hex(weft::pmi::to_hex(bytes)) == bytes);
  return 0;
}
