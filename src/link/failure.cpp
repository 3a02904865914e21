#include "link/failure.hpp"

#include <mutex>
#include <optional>

#include "os/descriptor.hpp"

namespace weft::link {
namespace {

constexpr int code_bits = 10;
constexpr int serial_max = (1 << 20) - 1;
constexpr int repeatable_count = 64;

struct Sentence {
  int detail = 0;
  std::optional<os::Text> text;
};

std::array<Sentence, 256> sentences;
int last_serial = 0;

Sentence& sentence_of(int detail) { return sentences[static_cast<size_t>(detail >> code_bits) % sentences.size()]; }

}  // namespace

Failure Failure::record(int code, const os::Text& text) {
  const std::lock_guard lock(os::process_mutex());
  // A failure that repeats a recent one reuses its sentence, so that a run of them does not evict the others. Old
  // sentences are not reused, because they are about to be evicted.
  for (int serial = last_serial; serial > std::max(0, last_serial - repeatable_count); --serial) {
    if (const Sentence& recent = sentence_of(serial << code_bits);
        recent.text && code_of(recent.detail) == code && recent.text->view() == text.view()) {
      return {code, recent.detail};
    }
  }
  last_serial = last_serial % serial_max + 1;
  const int detail = (last_serial << code_bits) | code;
  sentence_of(detail) = {detail, text};
  return {code, detail};
}

os::Text Failure::explain(int detail) {
  const std::lock_guard lock(os::process_mutex());
  const Sentence& sentence = sentence_of(detail);
  return sentence.detail == detail ? sentence.text.value_or(os::Text()) : os::Text();
}

int Failure::code_of(int detail) { return detail & ((1 << code_bits) - 1); }

}  // namespace weft::link
