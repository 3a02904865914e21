#include "link/handshake/port.hpp"

#include <cerrno>

#include "os/error.hpp"
#include "os/log.hpp"
#include "os/process.hpp"

namespace weft::link {
namespace {

// These limit what unproven connections can cost. A real peer that is dropped for being slow dials again.
constexpr Duration greeting_time_max = 5s;
constexpr size_t greetings_max = 1024;
constexpr size_t requests_max = 4096;
constexpr int accepts_a_run = 64;

}  // namespace

/// An inbound connection until it has proved itself.
class Port::Greeting final : public Task {
 public:
  Greeting(Port& port, uint64_t key, std::unique_ptr<Stream> stream, Path path, Time now)
      : Task(port.service()),
        port_(port),
        key_(key),
        path_(path),
        deadline_(now + greeting_time_max),
        handshake_(std::make_unique<Handshake>(std::move(stream), port.credentials_)),
        watch_(watch(handshake_->stream()->handle(), EPOLLIN | EPOLLOUT | EPOLLET)) {
    run_at(now);
  }

  bool is_slow(Time now) const { return now - (deadline_ - greeting_time_max) > 200ms; }

 private:
  void run(Time now) override {
    int error = EAGAIN;
    if (handshake_) {
      error = challenged_ ? finish() : begin();
    }
    if ((error == EAGAIN || os::Io{.error = error}.is_transient()) && now < deadline_ && handshake_) {
      run_at(error == EAGAIN ? deadline_ : now + 1ms);
    } else {
      port_.greetings_.erase(uint64_t{key_});
    }
  }

  int begin() {
    const int error = handshake_->await_hello();
    if (error == EPROTONOSUPPORT) {
      os::log(std::exchange(port_.alerts_, false) ? os::Severity::job_alert : os::Severity::warning,
              "refused a peer that speaks wire version ", handshake_->hello().preamble.version,
              "; this weft speaks wire version ", wire_version);
      handshake_->challenge(Status::wrong_version);
    } else if (error == EBADMSG) {
      handshake_->challenge(Status::damaged);
    }
    if (error != 0) {
      return error;
    }
    std::optional<Secret> lane_key;
    const Status status = port_.judge(*handshake_, path_, lane_key);
    challenged_ = handshake_->challenge(status, lane_key) == 0 && handshake_->goes_on();
    return challenged_ ? finish() : 0;
  }

  int finish() {
    const int error = handshake_->await_statement();
    if (error == EACCES || error == EBADMSG || error == EMFILE) {
      handshake_->refuse(error == EACCES    ? Status::wrong_key
                         : error == EBADMSG ? Status::damaged
                                            : Status::no_descriptors);
    } else if (error == 0) {
      watch_ = {};
      port_.admit(std::move(handshake_));
    }
    return error;
  }

  Port& port_;
  uint64_t key_;
  Path path_;
  Time deadline_;
  bool challenged_ = false;
  std::unique_ptr<Handshake> handshake_;
  Watch watch_;
};

std::shared_ptr<Port> Port::make(const std::shared_ptr<Service>& service, Role role, Credentials credentials,
                                 Listeners listeners) {
  const std::lock_guard lock(service->mutex());
  return {new Port(*service, role, std::move(credentials), std::move(listeners)), [service](Port* port) {
            const std::lock_guard deleting(service->mutex());
            delete port;
          }};
}

Port::Port(Service& service, Role role, Credentials credentials, Listeners listeners)
    : Task(service), role_(role), credentials_(std::move(credentials)), listeners_(std::move(listeners)) {}

Port::~Port() = default;

void Port::start() {
  if (!watches_.empty()) {
    return;
  }
  std::list<Watch> watches;
  for (const auto& listener : listeners_.tcp) {
    watches.emplace_back() = watch(listener->handle(), EPOLLIN | EPOLLET);
  }
  if (listeners_.local) {
    watches.emplace_back() = watch(listeners_.local->handle(), EPOLLIN | EPOLLET);
  }
  watches_ = std::move(watches);
}

void Port::run(Time now) {
  if (listeners_.local) {
    accept_from(*listeners_.local, Path::shm, now);
  }
  for (const auto& listener : listeners_.tcp) {
    accept_from(*listener, Path::tcp, now);
  }
}

// Strangers' silent connections must not keep a peer out.
bool Port::drop_slow_greeting(Time now) {
  const bool is_slow = !greetings_.empty() && greetings_.begin()->second->is_slow(now);
  if (is_slow) {
    greetings_.erase(greetings_.begin());
  }
  return is_slow;
}

void Port::accept_from(Listener& listener, Path path, Time now) {
  const size_t capacity = std::clamp<size_t>(os::descriptor_limit() / 4, 1, greetings_max);
  for (int count = 0; count < accepts_a_run; ++count) {
    if (greetings_.size() >= capacity && !drop_slow_greeting(now)) {
      run_at(now + 2ms);  // The rest wait in the kernel's queue.
      return;
    }
    std::unique_ptr<Stream> stream;
    try {
      if (!(stream = listener.accept())) {
        return;
      }
    } catch (const os::Error& error) {
      const bool lacks_descriptors = error.code() == EMFILE || error.code() == ENFILE;
      if (lacks_descriptors && drop_slow_greeting(now)) {
        continue;
      }
      if (error.code() != ECONNABORTED && !std::exchange(warned_, true)) {
        os::warn(error.what());
      }
      if (!lacks_descriptors) {
        run_at(now + 10ms);  // No further event would tell of those that are waiting.
        return;
      }
      if (!listener.turn_away(bytes_of(with_checksum(Challenge{{.status = Status::no_descriptors}})))) {
        return;
      }
      continue;
    }
    const uint64_t key = ++last_greeting_;
    greetings_.emplace(key, std::make_unique<Greeting>(*this, key, std::move(stream), path, now));
  }
  run_at(now);
}

Acceptor* Port::acceptor_for(const Hello& hello) const {
  const auto found = acceptors_.find(role_ == Role::passive ? hello.from : hello.to_context);
  return found != acceptors_.end() ? found->second : nullptr;
}

Status Port::judge(Handshake& handshake, Path path, std::optional<Secret>& lane_key) {
  const Hello& hello = handshake.hello();
  const bool is_other_user = path == Path::shm && !handshake.stream()->neighbour().same_user;
  if (hello.path != path || is_other_user || (hello.to != 0 && hello.to != credentials_.identity)) {
    return Status::wrong_endpoint;
  }
  Acceptor* const acceptor = acceptor_for(hello);
  if (hello.purpose == Purpose::probe) {
    return acceptor != nullptr && acceptor->on_probe(hello) ? Status::accepted : Status::no_session;
  }
  if (hello.purpose == Purpose::lane) {
    lane_key = acceptor != nullptr && path == Path::tcp ? acceptor->lane_key(hello) : std::nullopt;
    return lane_key ? Status::accepted : Status::no_session;
  }
  const bool is_open = credentials_.address.kind == Address::Kind::open;
  if ((hello.by_place != 0 || hello.to == 0) && !is_open) {
    return Status::closed_to_strangers;
  }
  const bool is_welcome = hello.purpose == Purpose::resume ||
                          role_ == (hello.purpose == Purpose::session ? Role::connectionless : Role::passive);
  return is_welcome ? Status::accepted : Status::not_listening;
}

void Port::admit(std::unique_ptr<Handshake> handshake) {
  const Hello& hello = handshake->hello();
  if (handshake->statement().status == Status::inquiry) {
    Statement answer{.status = Status::inquiry};
    if (describe_ && hello.by_place == 0 && hello.purpose == Purpose::session) {
      answer.set_application_data(std::as_bytes(std::span(describe_().view())));
    }
    handshake->state(answer);
  } else if (Acceptor* const acceptor = acceptor_for(hello)) {
    acceptor->admit(*handshake);
  } else if (hello.purpose >= Purpose::resume) {
    handshake->state({.status = Status::no_session});
  } else if (hello.purpose == Purpose::session) {
    const bool exists = hello.to_context < credentials_.address.context_count;
    handshake->state({.status = exists ? Status::not_listening : Status::no_context});
  } else if (!request_handler_ || requests_.size() >= requests_max) {
    handshake->state({.status = request_handler_ ? Status::no_resources : Status::not_listening});
  } else {
    // A dialler whose socket broke asks again, and the application need not hear of that.
    auto& request = requests_[hello.from];
    if (!request) {
      request_handler_(hello.from, handshake->statement().name, handshake->statement().application_data());
    }
    request = std::move(handshake);
  }
}

void Port::on_request(RequestHandler handler) { request_handler_ = std::move(handler); }

bool Port::accept(Identity peer, Acceptor& acceptor) {
  const auto request = requests_.extract(peer);
  if (request && request.mapped()) {
    join(peer, acceptor);
    return acceptor.admit(*request.mapped());
  }
  return false;
}

bool Port::reject(Identity peer, Bytes data) {
  const auto request = requests_.extract(peer);
  if (request && request.mapped()) {
    Statement verdict{.status = Status::rejected};
    verdict.set_application_data(data);
    request.mapped()->state(verdict);
  }
  return !request.empty();
}

void Port::leave(const Acceptor& acceptor) {
  std::erase_if(acceptors_, [&](const auto& entry) { return entry.second == &acceptor; });
}

}  // namespace weft::link
