// What the machine can do between nodes, with no library in the way.

#include <sched.h>
#include <sys/socket.h>

#include "cli/bench/exercise.hpp"
#include "cli/bench/payload.hpp"
#include "cli/bench/tcp.hpp"
#include "cli/system_call.hpp"

namespace weft::cli::bench {
namespace {

/// One TCP connection, polled. Of a window of small messages the first leaves at once and the rest together.
class BareSocket final : public BareExercise {
 public:
  explicit BareSocket(const Seat& seat)
      : BareExercise(seat.team),
        seat_(seat),
        size_(seat.trial.size),
        window_(window_of(seat.trial)),
        batched_(window_ > 0 && size_ <= max_batched_bytes),
        buffer_(batched_ ? size_ * window_ : size_, 1) {
    if (team_.leads()) {
      const auto address = team_.share({}).at(1);
      socket_ = dial(Address::parse(address, 0));
    } else {
      const auto listener = listen_on({seat.source, 0});
      team_.share(Address::local_of(listener).text());
      socket_ = accept_from(listener);
    }
  }

  Sample lead(Pass pass) override {
    const auto start = Clock::now();
    for (uint64_t step = 0; step < pass.steps; ++step) {
      send(window_ == 0 ? size_ : 1);
      if (batched_) {
        receive(size_ * window_);
      } else {
        for (size_t message = 0; message < std::max<size_t>(window_, 1); ++message) {
          receive(size_);
        }
      }
    }
    const auto operations = window_ == 0 ? operations_in_round_trips(seat_.trial, pass.steps) : pass.steps * window_;
    return {seconds_since(start), operations};
  }

  void follow(Pass pass) override {
    for (uint64_t step = 0; step < pass.steps; ++step) {
      receive(window_ == 0 ? size_ : 1);
      send(size_);
      if (batched_) {
        send(size_ * (window_ - 1));
      } else {
        for (size_t message = 1; message < window_; ++message) {
          send(size_);
        }
      }
    }
  }

 private:
  static constexpr size_t max_batched_bytes = 16 << 10;

  void send(size_t length) const {
    transfer(length,
             [&](std::byte* at, size_t left) { return ::send(socket_.get(), at, left, MSG_DONTWAIT | MSG_NOSIGNAL); });
  }

  void receive(size_t length) const {
    transfer(length, [&](std::byte* at, size_t left) { return ::recv(socket_.get(), at, left, MSG_DONTWAIT); });
  }

  template <typename Call>
  void transfer(size_t length, Call call) const {
    for (size_t done = 0; done < length;) {
      const auto moved = call(buffer_[0] + done, length - done);
      if (moved == 0) {
        throw Failure(Status::failed, "the other side closed the socket");
      }
      if (moved > 0 || errno != EAGAIN) {
        done += static_cast<size_t>(checked(moved, "bare socket"));
      } else if (seat_.crowded) {
        ::sched_yield();
      }
    }
  }

  const Seat seat_;
  const size_t size_;
  const size_t window_;
  const bool batched_;
  const Slots buffer_;
  os::Descriptor socket_;
};

}  // namespace

std::unique_ptr<Exercise> make_bare_socket(const Seat& seat) { return std::make_unique<BareSocket>(seat); }

}  // namespace weft::cli::bench
