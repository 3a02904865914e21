// What the machine can do between nodes, with no library in the way.

#include <sched.h>

#include <system_error>

#include "cli/bench/exercise.hpp"
#include "cli/bench/host_port.hpp"
#include "cli/bench/payload.hpp"

namespace weft::cli::bench {
namespace {

/// One TCP connection, polled. Of a window of small messages the first leaves at once and the rest together.
class BareSocket final : public BareExercise {
 public:
  explicit BareSocket(const Seat& seat)
      : BareExercise(seat.team),
        seat_(seat),
        size_(seat.trial.size),
        // A put is answered by one byte, and a get is asked for by one, as a window is.
        request_bytes_(seat.trial.workload == Workload::get || window_of(seat.trial) != 0 ? 1 : size_),
        reply_bytes_(seat.trial.workload == Workload::put ? 1 : size_),
        window_(window_of(seat.trial)),
        batched_(window_ > 0 && size_ <= max_batched_bytes),
        buffer_(batched_ ? size_ * window_ : size_, 1) {
    if (team_.leads()) {
      const auto address = team_.share({}).at(1);
      socket_ = HostPort::parse(address, 0).dial();
    } else {
      const auto listener = HostPort{seat.source, 0}.listen();
      team_.share(HostPort::of(listener.local_address()).text());
      socket_ = await_caller(listener);
    }
  }

  Sample lead(Pass pass) override {
    const auto start = Clock::now();
    for (uint64_t step = 0; step < pass.steps; ++step) {
      send(request_bytes_);
      if (batched_) {
        receive(size_ * window_);
      } else {
        for (size_t message = 0; message < std::max<size_t>(window_, 1); ++message) {
          receive(reply_bytes_);
        }
      }
    }
    const auto operations = window_ == 0 ? operations_in_round_trips(seat_.trial, pass.steps) : pass.steps * window_;
    return {seconds_since(start), operations};
  }

  void follow(Pass pass) override {
    for (uint64_t step = 0; step < pass.steps; ++step) {
      receive(request_bytes_);
      send(reply_bytes_);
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
    transfer(length, [&](const iovec& part) { return socket_.write({&part, 1}); });
  }

  void receive(size_t length) const {
    transfer(length, [&](const iovec& part) { return socket_.read({&part, 1}); });
  }

  template <typename Call>
  void transfer(size_t length, Call call) const {
    for (size_t done = 0; done < length;) {
      const os::Io io = call(iovec{buffer_[0] + done, length - done});
      if (io.error == os::Io::end_of_stream) {
        throw Failure(Status::failed, "the other side closed the socket");
      }
      if (io.broken()) {
        throw std::system_error(io.error, std::generic_category(), "bare socket");
      }
      if (io.error == 0) {
        done += io.bytes;
      } else if (seat_.crowded) {
        ::sched_yield();
      }
    }
  }

  const Seat seat_;
  const size_t size_;
  const size_t request_bytes_;
  const size_t reply_bytes_;
  const size_t window_;
  const bool batched_;
  const Slots buffer_;
  os::Socket socket_;
};

}  // namespace

std::unique_ptr<Exercise> make_bare_socket(const Seat& seat) { return std::make_unique<BareSocket>(seat); }

}  // namespace weft::cli::bench
