#include "link/link.hpp"

#include "link/rota.hpp"
#include "os/error.hpp"

namespace weft::link {

Link::Link(Rota& rota, Receiver& receiver, Path path, size_t borrow_bytes)
    : rota_(rota), receiver_(receiver), path_(path), borrow_bytes_(borrow_bytes) {
  rota_.add(*this);
}

Link::~Link() { rota_.remove(*this); }

void Link::take_stream(std::unique_ptr<Stream> stream, uint64_t peer_received) {
  watch_ = {};
  stream_ = std::move(stream);
  watch_stream();
  if (watch_) {
    on_stream(peer_received);
  }
}

void Link::watch_stream() {
  try {
    if (stream_ && !watch_) {
      watch_ = Watch(rota_.poller(), stream_->handle(), EPOLLIN, reinterpret_cast<uintptr_t>(this));
    }
  } catch (const std::exception& error) {
    end(Failure::of(os::code_of(error), error.what()));
  }
}

void Link::end(Failure failure) {
  if (state_ != State::ended) {
    state_ = State::ended;
    failure_ = failure;
    rota_.report(*this);
  }
}

}  // namespace weft::link
