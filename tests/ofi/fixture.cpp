#include "ofi/fixture.hpp"

#include <thread>

namespace weft::test {
namespace {

using PlainCall = ssize_t (*)(fid_ep*, const fi_msg*, uint64_t);
using TaggedCall = ssize_t (*)(fid_ep*, const fi_msg_tagged*, uint64_t);
using RmaCall = ssize_t (*)(fid_ep*, const fi_msg_rma*, uint64_t);

ssize_t submit(PlainCall plain, TaggedCall tagged, fid_ep* endpoint, const Message& message) {
  const iovec piece{message.buffer.data(), message.buffer.size()};
  const size_t count = message.buffer.data() != nullptr ? 1 : 0;
  if (message.tag) {
    const fi_msg_tagged request{&piece,       nullptr,        count,           message.peer,
                                *message.tag, message.ignore, message.context, message.data};
    return tagged(endpoint, &request, message.flags);
  }
  const fi_msg request{&piece, nullptr, count, message.peer, message.context, message.data};
  return plain(endpoint, &request, message.flags);
}

ssize_t submit(RmaCall call, fid_ep* endpoint, const Access& access) {
  const iovec local{access.buffer.data(), access.buffer.size()};
  const fi_rma_iov remote{access.address, access.buffer.size(), access.key};
  const fi_msg_rma request{&local, nullptr, 1, access.peer, &remote, 1, access.context, access.data};
  return call(endpoint, &request, access.flags);
}

}  // namespace

void BetweenProcesses::SetUp() {
  if (GetParam() == Path::tcp) {
    WEFT_REQUIRE_NODES(2);
  }
}

ssize_t try_send(fid_ep* endpoint, const Message& message) {
  return submit(fi_sendmsg, fi_tsendmsg, endpoint, message);
}

void post_send(fid_ep* endpoint, const Message& message) { WEFT_POST(try_send(endpoint, message)); }

void post_receive(fid_ep* endpoint, const Message& message) {
  WEFT_POST(submit(fi_recvmsg, fi_trecvmsg, endpoint, message));
}

Completion await_arrival(const Endpoint& endpoint, uint64_t tag) {
  Completion found;
  const auto arrived = [&] {
    post_receive(endpoint, {.tag = tag, .flags = FI_PEEK | FI_COMPLETION});
    found = endpoint.rx.any();
    return found.error != FI_ENOMSG;
  };
  WEFT_AWAIT(arrived());
  return found;
}

void post_write(fid_ep* endpoint, const Access& access) { WEFT_POST(submit(fi_writemsg, endpoint, access)); }

void post_read(fid_ep* endpoint, const Access& access) { WEFT_POST(submit(fi_readmsg, endpoint, access)); }

void post_sum(fid_ep* endpoint, const Access& access) {
  const fi_ioc local{access.buffer.data(), access.buffer.size() / sizeof(uint64_t)};
  const fi_rma_ioc remote{access.address, local.count, access.key};
  const fi_msg_atomic request{&local, nullptr,   1,      access.peer,    &remote,
                              1,      FI_UINT64, FI_SUM, access.context, access.data};
  WEFT_POST(fi_atomicmsg(endpoint, &request, access.flags));
}

std::vector<iovec> cut(std::span<uint8_t> buffer, std::initializer_list<size_t> ends) {
  std::vector<iovec> pieces;
  size_t start = 0;
  for (const size_t end : ends) {
    pieces.push_back({buffer.data() + start, end - start});
    start = end;
  }
  pieces.push_back({buffer.data() + start, buffer.size() - start});
  return pieces;
}

Pages::Pages(size_t size, int flags)
    : span(static_cast<uint8_t*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0)), size) {
  if (data() == MAP_FAILED) {
    throw std::bad_alloc();
  }
}

void run_threads(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    threads.emplace_back([&body, index] {
      try {
        body(index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "on thread " << index << ": " << error.what();
      }
    });
  }
}

fi_cq_tagged_entry sleep_for_entry(fid_cq* queue) {
  fi_cq_tagged_entry entry{};
  WEFT_CHECK(fi_cq_sread(queue, &entry, 1, nullptr, static_cast<int>(patience / 1ms)));
  return entry;
}

}  // namespace weft::test
