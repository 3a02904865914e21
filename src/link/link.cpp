#include "link/link.hpp"

#include <cerrno>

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

void Link::note_error(ErrorRun& run, const char* action, int error, Time now) {
  if (const Duration limit = rota_.options().silence_max(true); run.on_error(now, limit)) {
    end(Failure::of(error, "this process has been unable to ", action, " its socket for ", os::milliseconds(limit),
                    " ms: ", os::describe_errno(error)));
  }
}

void Link::on_farewell(Farewell farewell) {
  is_peer_dead_ = farewell != Farewell::closed;
  end(farewell == Farewell::closed   ? Failure()
      : farewell == Farewell::exited ? Failure::of(ECONNRESET, "its process has exited without closing its endpoint")
                                     : Failure::of(ECONNRESET, "its process has died"));
}

void Link::end(Failure failure) {
  if (state_ != State::ended) {
    state_ = State::ended;
    failure_ = failure;
    rota_.report(*this);
  }
}

}  // namespace weft::link
