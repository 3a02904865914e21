#include "support/progress.hpp"

#include <array>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace weft::test {
namespace {

thread_local std::vector<fid_cq*> queues;

Completion read_error(fid_cq* queue) {
  std::array<char, 512> data{};
  fi_cq_err_entry entry{.err_data = data.data(), .err_data_size = data.size()};
  WEFT_CHECK(fi_cq_readerr(queue, &entry, 0));
  Completion completion{{entry.op_context, entry.flags, entry.len, entry.buf, entry.data, entry.tag}};
  completion.error = entry.err;
  completion.overflow = entry.olen;
  if (entry.err_data != nullptr) {
    completion.error_data.assign(static_cast<const char*>(entry.err_data), entry.err_data_size);
  }
  std::array<char, 512> text{};
  const char* cause = fi_cq_strerror(queue, entry.prov_errno, entry.err_data, text.data(), text.size());
  completion.cause = cause != nullptr ? cause : "";
  return completion;
}

[[noreturn]] void unexpected(const char* wanted, const Completion& found) {
  std::ostringstream text;
  text << "expected " << wanted << ", found " << found;
  throw std::runtime_error(text.str());
}

}  // namespace

void progress() {
  for (fid_cq* queue : queues) {
    fi_cq_read(queue, nullptr, 0);
  }
}

void progress_for(Clock::duration duration) {
  const auto end = Clock::now() + duration;
  do {
    progress();
  } while (Clock::now() < end);
}

void forget_inherited_queues() { queues.clear(); }

void Deadline::check() const {
  if (Clock::now() > end_) {
    throw std::runtime_error(std::string("timed out waiting for ") + what_);
  }
}

std::ostream& operator<<(std::ostream& out, const Completion& completion) {
  out << "{context " << completion.op_context << ", length " << completion.len << std::hex << ", flags 0x"
      << completion.flags << ", tag 0x" << completion.tag << std::dec;
  if (completion.error != 0) {
    out << ", error " << completion.error << " (" << fi_strerror(completion.error) << "): " << completion.cause;
  }
  return out << '}';
}

Queue::Queue(fid_domain* domain, fi_cq_attr attr) {
  WEFT_CHECK(fi_cq_open(domain, &attr, Out(queue_), nullptr));
  queues.push_back(*this);
}

Queue::~Queue() { std::erase(queues, queue_.get()); }

std::optional<Completion> Queue::poll() const {
  Completion completion{};
  const ssize_t result = fi_cq_readfrom(*this, static_cast<fi_cq_tagged_entry*>(&completion), 1, &completion.source);
  if (result == -FI_EAGAIN) {
    return std::nullopt;
  }
  if (result == -FI_EAVAIL) {
    return read_error(*this);
  }
  check(result, "fi_cq_readfrom");
  return completion;
}

Completion Queue::any(Clock::duration limit) const {
  std::optional<Completion> found;
  await([&] { return (found = poll()).has_value(); }, "a completion", limit);
  return *found;
}

Completion Queue::next() const {
  Completion completion = any();
  if (completion.error != 0) {
    unexpected("a good completion", completion);
  }
  return completion;
}

Completion Queue::next_error(Clock::duration limit) const {
  Completion completion = any(limit);
  if (completion.error == 0) {
    unexpected("an error", completion);
  }
  return completion;
}

void Queue::drain(size_t count) const {
  for (size_t i = 0; i < count; ++i) {
    next();
  }
}

bool Queue::stays_empty() const {
  progress_for();
  return !poll();
}

}  // namespace weft::test
