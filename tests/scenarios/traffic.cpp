#include "scenarios/traffic.hpp"

#include <algorithm>
#include <csignal>

namespace weft::test {
namespace {

constexpr uint64_t greeting_tag = 0x5e00;
constexpr uint64_t echo_tag = 0x5e01;
constexpr uint64_t unanswered_tag = 0x5f00;
/// A Server's memory is a counter, and then room to write to.
constexpr uint64_t scratch_offset = 64;
constexpr size_t scratch_size = 300 * KiB;
constexpr uint64_t one = 1;

volatile sig_atomic_t dismissed = 0;

/// Empty once the server is dismissed.
std::optional<Completion> sleep_for_entry(const Queue& queue) {
  while (dismissed == 0) {
    Completion entry{};
    const ssize_t result =
        fi_cq_sreadfrom(queue, static_cast<fi_cq_tagged_entry*>(&entry), 1, &entry.source, nullptr, 20);
    if (result == -FI_EAVAIL) {
      return queue.poll();
    }
    if (result != -FI_EAGAIN) {
      check(result, "fi_cq_sreadfrom");
      return entry;
    }
  }
  return std::nullopt;
}

void serve(const Channel& parent, Options options) {
  std::signal(SIGTERM, [](int) { dismissed = 1; });
  Bytes memory(MiB);
  Bytes message(2 * MiB);
  options.wait = FI_WAIT_UNSPEC;
  Endpoint endpoint(options);
  const auto region = endpoint.domain->expose(memory, served_key);
  parent.send(endpoint.name());
  while (dismissed == 0) {
    WEFT_POST(fi_trecv(endpoint, message.data(), message.size(), nullptr, FI_ADDR_UNSPEC, greeting_tag,
                       greeting_tag ^ echo_tag, nullptr));
    const auto request = sleep_for_entry(endpoint.rx);
    if (!request || request->error != 0) {
      continue;
    }
    const auto bytes = std::span(message).first(request->len);
    if (request->tag == greeting_tag) {
      endpoint.insert({bytes.begin(), bytes.end()});
    } else {
      post_tagged(endpoint, request->source, bytes, echo_tag, 0, message.data());
      // An entry without a context tells of an earlier echo that was lost.
      for (auto entry = sleep_for_entry(endpoint.tx); entry && entry->op_context == nullptr;) {
        entry = sleep_for_entry(endpoint.tx);
      }
    }
  }
  endpoint.close();  // Its last echoes may have gone to a client that a test has done away with.
}

void expect_good_entries(const Queue& queue, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (const Completion entry = doze_for_entry(queue); entry.error != 0) {
      throw std::runtime_error("a conversation ended in " + ::testing::PrintToString(entry));
    }
  }
}

void insist(const ::testing::AssertionResult& result, const std::string& what) {
  if (!result) {
    throw std::runtime_error(what + ": " + result.message());
  }
}

}  // namespace

Server::Server(const std::string& node, const Options& options, const std::function<void()>& prepare)
    : Child(node,
            [&](const Channel& parent) {
              if (prepare) {
                prepare();
              }
              serve(parent, options);
            }),
      address(receive_idle()) {}

Server::~Server() {
  if (pid() > 0) {
    ::kill(pid(), SIGTERM);
    ::kill(pid(), SIGCONT);
  }
}

Conversation::Conversation(const Endpoint& endpoint, fi_addr_t server) : peer(server), endpoint_(endpoint) {}

std::span<const uint8_t> Conversation::payload(size_t index, size_t size) const {
  static const Bytes source = pattern(2 * MiB);
  return std::span(source).subspan((rounds_ * 16 + index) % (MiB / 2), size);
}

void Conversation::start() {
  if (rounds_ == 0) {
    const std::string name = endpoint_.name();
    post_tagged(endpoint_, peer, Bytes(name.begin(), name.end()), greeting_tag, FI_INJECT);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    echoes_[i].resize(sizes[i]);
    expect_tagged(endpoint_, echoes_[i], echo_tag);
    post_tagged(endpoint_, peer, payload(i, sizes[i]), echo_tag);
  }
  for (uint64_t& value : fetched_) {
    WEFT_POST(
        fi_fetch_atomic(endpoint_, &one, 1, nullptr, &value, nullptr, peer, 0, served_key, FI_UINT64, FI_SUM, nullptr));
  }
  read_back_.resize(scratch_size);
  const uint8_t* written = payload(sizes.size(), scratch_size).data();
  WEFT_POST(fi_write(endpoint_, written, scratch_size, nullptr, peer, scratch_offset, served_key, nullptr));
  WEFT_POST(fi_read(endpoint_, read_back_.data(), scratch_size, nullptr, peer, scratch_offset, served_key, nullptr));
}

void Conversation::finish() {
  expect_good_entries(endpoint_.tx, (rounds_ == 0 ? 1 : 0) + sizes.size() + fetched_.size() + 2);
  expect_good_entries(endpoint_.rx, sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    insist(same_bytes(echoes_[i], payload(i, sizes[i])), "echo " + std::to_string(i));
  }
  insist(same_bytes(read_back_, payload(sizes.size(), scratch_size)), "what was written and read back");
  earlier_atomics_ = earlier_atomics_.value_or(fetched_[0]);
  for (uint64_t due = *earlier_atomics_ + rounds_ * fetched_.size(); const uint64_t value : fetched_) {
    if (value != due++) {
      throw std::runtime_error("an atomic fetched " + std::to_string(value) + ", not " + std::to_string(due - 1));
    }
  }
  ++rounds_;
}

void Conversation::round() {
  start();
  finish();
}

DoomedWork::DoomedWork(const Endpoint& endpoint, fi_addr_t peer) : endpoint_(endpoint) {
  uint8_t* const spare = &buffer_[MiB];
  WEFT_POST(fi_trecv(endpoint, spare, 8, nullptr, peer, unanswered_tag, 0, context(count_)));
  post_tagged(endpoint, peer, std::span(buffer_).first(MiB), unanswered_tag, 0, context(++count_));
  post_tagged(endpoint, peer, std::span(buffer_).first(8), unanswered_tag, FI_DELIVERY_COMPLETE, context(++count_));
  for (const size_t size : {size_t{8}, scratch_size}) {
    ++count_;
    WEFT_POST(fi_read(endpoint, spare, size, nullptr, peer, scratch_offset, served_key, context(count_)));
  }
  ++count_;
  WEFT_POST(fi_fetch_atomic(endpoint, &one, 1, nullptr, spare, nullptr, peer, 0, served_key, FI_UINT64, FI_SUM,
                            context(count_)));
  ++count_;
}

Completion DoomedWork::expect_failure(Clock::duration bound) const {
  const auto start = Clock::now();
  std::vector<Completion> endings;
  while (endings.size() < count_ - 1) {
    endings.push_back(doze_for_entry(endpoint_.tx, bound + slack - (Clock::now() - start)));
  }
  endings.push_back(doze_for_entry(endpoint_.rx, bound + slack - (Clock::now() - start)));
  report("work failed after", seconds(Clock::now() - start), "s");

  std::set lost_peer{FI_ECONNRESET, FI_ECONNREFUSED};
  if (bound >= timeout) {
    lost_peer.insert({FI_ETIMEDOUT, FI_EHOSTUNREACH});
  }
  for (size_t i = 0; i < count_; ++i) {
    const auto is_this = [&](const Completion& ending) { return ending.op_context == context(i); };
    EXPECT_EQ(std::count_if(endings.begin(), endings.end(), is_this), 1) << "operation " << i;
    EXPECT_TRUE(lost_peer.contains(endings[i].error)) << endings[i];
  }
  EXPECT_TRUE(endpoint_.tx.stays_empty());
  EXPECT_TRUE(endpoint_.rx.stays_empty());
  return endings.front();
}

void post_tagged(const Endpoint& endpoint, fi_addr_t peer, std::span<const uint8_t> bytes, uint64_t tag, uint64_t flags,
                 void* context) {
  const iovec piece{const_cast<uint8_t*>(bytes.data()), bytes.size()};
  const fi_msg_tagged message{.msg_iov = &piece, .iov_count = 1, .addr = peer, .tag = tag, .context = context};
  WEFT_POST(fi_tsendmsg(endpoint, &message, flags | FI_COMPLETION));
}

void expect_tagged(const Endpoint& endpoint, std::span<uint8_t> bytes, uint64_t tag, fi_addr_t peer) {
  WEFT_POST(fi_trecv(endpoint, bytes.data(), bytes.size(), nullptr, peer, tag, 0, nullptr));
}

Completion doze_for_entry(const Queue& queue, Clock::duration limit) {
  std::optional<Completion> entry;
  doze_until([&] { return (entry = queue.poll()).has_value(); }, "a completion", limit);
  return *entry;
}

Options listening_on(const char* port) { return {.service = port, .getinfo_flags = FI_SOURCE}; }

fi_addr_t insert_service(const Endpoint& endpoint, const char* host, const char* port) {
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  EXPECT_EQ(fi_av_insertsvc(endpoint.av.get(), host, port, &peer, 0, nullptr), 1);
  return peer;
}

}  // namespace weft::test
