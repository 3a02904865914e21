#pragma once

#include <list>
#include <optional>
#include <vector>

#include "link/failure.hpp"
#include "link/handshake/handshake.hpp"
#include "link/progress/service.hpp"

namespace weft::link {

/// Looks for one peer until a handshake succeeds or there is a reason to give up: first on this node, then at each of
/// its IP addresses, a little apart.
class Dial final : public Task {
 public:
  struct Plan {
    Hello hello;
    std::optional<Secret> secret;
    Identity local_name = 0;     ///< The Unix socket to try first, if any.
    std::vector<Route> routes;   ///< For a session that exists, only the first is known to lead to the peer.
    std::vector<os::Ip> proven;  ///< But these addresses have led there too.
    Time last_heard;
    Duration timeout;              ///< For how long silence has to last.
    Duration patience;             ///< For how long refusals have to last.
    Duration pause_max = 100ms;    ///< Between two tries at one address.
    bool distrusts_first = false;  ///< The first route keeps failing, so the others go before it.
  };
  /// Why a dial failed.
  struct Verdict {
    Failure failure;
    std::optional<Status> status;  ///< The peer's last answer, if it gave one.
    Bytes data;                    ///< What its application rejected the connection with, or the answer to an inquiry.
    Identity identity = 0;         ///< Of whoever gave that answer.
  };

  /// The dial is over after connected() and failed(), and after identified() returns nothing. Then it calls finish().
  class Client {
   public:
    /// The peer has answered. Sends the statement and returns the handshake's error, or nothing to end the dial.
    virtual std::optional<int> identified(Dial& dial, Handshake& handshake) = 0;
    virtual void connected(Dial& dial, Handshake& handshake, const Route& route) = 0;
    virtual void failed(Dial& dial, const Verdict& verdict) = 0;
    /// The peer has been silent for long, and the dial goes on. This comes once at most.
    virtual void on_overdue(Dial& /*dial*/, const os::Text& /*why*/) {}
    /// Destroys the dial.
    virtual void finish(Dial& dial) = 0;

   protected:
    ~Client() = default;
  };

  Dial(Service& service, Client& client, Credentials& own, const Options& options, const Plan& plan);

  const Hello& hello() const { return plan_.hello; }
  /// Whether the peer's kernel has taken a greeting, to which no answer has come.
  bool is_unanswered() const {
    return std::any_of(attempts_.begin(), attempts_.end(), [](const Attempt& attempt) {
      return attempt.has_delivered() || (!attempt.route && attempt.is_connected());
    });
  }

  /// Each place at which the endpoint with this address may be.
  static std::vector<os::SocketAddress> places_of(const Address& address, const Network& network);
  static std::vector<Route> routes_to(const Address& address, const Network& network);

 private:
  struct Attempt {
    enum class Stage { resting, greeting, challenged, stated };

    std::optional<Route> route;  ///< None for the Unix socket.
    Stage stage = Stage::resting;
    std::optional<Handshake> handshake;
    Watch watch;
    Time started = os::never;
    Time stated = os::never;
    Time next_try{};
    Time refused_since = os::never;
    int tries = 0;
    int hang_ups = 0;
    int damaged_count = 0;
    int error = 0;
    os::Text reason{"no answer"};

    bool is_connected() const { return handshake && handshake->has_spoken(); }
    /// Whether the peer's kernel has taken all that was written.
    bool has_delivered() const { return is_connected() && handshake->stream()->unacknowledged_bytes() == 0; }
  };

  void run(Time now) override;
  /// False if what listens there may be any program at a well-known port.
  bool is_known(const Attempt& attempt) const { return plan_.hello.to != 0 || !attempt.route; }
  bool may_start(const Attempt& attempt, Time now) const;
  void start(Attempt& attempt, Time now);
  void advance(Attempt& attempt, Time now);
  void state_on_best(Time now);
  void on_error(Attempt& attempt, int error, Time now);
  void on_refusal(Attempt& attempt, Status status, Time now);
  void rest(Attempt& attempt, int error, const os::Text& reason, bool refused, Time now);
  void judge(Time now);
  bool has_session() const { return plan_.hello.purpose >= Purpose::resume; }
  /// Whether it tries a network that a session has never used. What that refuses says nothing about the peer.
  bool is_detour(const Attempt& attempt) const {
    return has_session() && &attempt != &attempts_.front() &&
           std::count(plan_.proven.begin(), plan_.proven.end(), attempt.route.value_or(Route{}).remote.ip) == 0;
  }
  void watch_over(Attempt& attempt, Time now);
  Duration connect_time_max(const Attempt& attempt) const;
  bool may_pass(const Attempt& attempt, int error) const;
  static bool is_worth_telling(const Attempt& attempt, size_t attempt_count);
  os::Text reasons() const;
  void give_up(int code, Bytes data = {});

  Client& client_;
  Credentials& own_;
  const Options& options_;
  Plan plan_;
  std::list<Attempt> attempts_;
  Time began_;
  Time deadline_;
  Time expected_run_;
  std::optional<Status> last_status_;
  Identity last_identity_ = 0;
  bool was_overdue_ = false;
  bool over_ = false;
};

}  // namespace weft::link
