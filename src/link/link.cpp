#include "link/link.hpp"

#include <cerrno>

#include "link/poll_scheduler.hpp"
#include "os/error.hpp"

namespace weft::link {

Link::Link(PollScheduler& scheduler, Receiver& receiver, Path path, size_t borrow_bytes)
    : scheduler_(scheduler), receiver_(receiver), path_(path), borrow_bytes_(borrow_bytes) {
  scheduler_.add(*this);
}

Link::~Link() { scheduler_.remove(*this); }

void Link::take_stream(std::unique_ptr<Stream> stream, uint64_t peer_received) {
  // A link that has ended may have dropped a frame, so a resume that comes before its session has heard cannot mend it.
  if (state_ == State::ended) {
    return;
  }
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
      watch_ = Watch(scheduler_.poller(), stream_->handle(), EPOLLIN, key());
    }
  } catch (const std::exception& error) {
    end(Failure::of(os::code_of(error), error.what()));
  }
}

void Link::note_error(ErrorRun& run, const char* action, int error) {
  if (const Duration limit = scheduler_.options().silence_max(true); run.on_error(scheduler_.network().now(), limit)) {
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
    scheduler_.report(*this);
  }
}

}  // namespace weft::link
