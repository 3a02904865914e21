#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>

#include "link/handshake/handshake.hpp"
#include "link/progress/service.hpp"

namespace weft::link {

/// The context that a Port hands a proven peer to.
class Acceptor {
 public:
  /// Answers the handshake. True if the peer now has a link.
  virtual bool admit(Handshake& handshake) = 0;
  /// Whether the session is still known.
  virtual bool on_probe(const Hello& hello) = 0;
  /// None unless the session works, and is in the epoch that the hello names.
  virtual std::optional<Secret> lane_key(const Hello& hello) = 0;

 protected:
  ~Acceptor() = default;
};

/// Where an endpoint is dialled: its listeners, and the handshakes that have not reached a context yet.
/// All of it belongs to the service's mutex.
class Port final : public Task {
 public:
  enum class Role {
    connectionless,  ///< Takes sessions, and hands each to the context that it names.
    passive,         ///< Takes connection requests, and holds each until the application answers.
    active,          ///< Only dials.
  };
  struct Listeners {
    std::vector<std::unique_ptr<Listener>> tcp;  ///< One for all interfaces, or one for each address.
    std::unique_ptr<Listener> local;
  };
  /// Tells a passive endpoint's application who asks, and with what data.
  using RequestHandler = std::function<void(Identity, const Address& name, Bytes data)>;

  static std::shared_ptr<Port> make(const std::shared_ptr<Service>& service, Role role, Credentials credentials,
                                    Listeners listeners);
  ~Port() override;

  /// Begins to answer. Until then diallers wait in the kernel's queue.
  void start();
  /// Has the first peer of another wire version named on standard error.
  void enable_alerts() { alerts_ = true; }
  /// A null handler refuses new requests.
  void on_request(RequestHandler handler);
  /// `describe` tells what this process does, to an inquiry by one who has the secret.
  void on_inquiry(std::function<os::Text()> describe) { describe_ = std::move(describe); }
  /// Answers a request. False if there is none from that peer.
  bool accept(Identity peer, Acceptor& acceptor);
  bool reject(Identity peer, Bytes data);

  /// The key is the index of a context, or on a passive endpoint the identity of the peer.
  void join(uint64_t key, Acceptor& acceptor) { acceptors_[key] = &acceptor; }
  void leave(const Acceptor& acceptor);

  Role role() const { return role_; }
  Credentials& credentials() { return credentials_; }

 private:
  class Greeting;

  Port(Service& service, Role role, Credentials credentials, Listeners listeners);
  void run(Time now) override;
  bool drop_slow_greeting(Time now);
  void accept_from(Listener& listener, Path path, Time now);
  Status judge(Handshake& handshake, Path path, std::optional<Secret>& lane_key);
  void admit(std::unique_ptr<Handshake> handshake);
  Acceptor* acceptor_for(const Hello& hello) const;

  Role role_;
  Credentials credentials_;
  Listeners listeners_;
  std::list<Watch> watches_;
  std::map<uint64_t, Acceptor*> acceptors_;
  std::map<uint64_t, std::unique_ptr<Greeting>> greetings_;  ///< Oldest first.
  uint64_t last_greeting_ = 0;
  bool warned_ = false;
  bool alerts_ = false;
  RequestHandler request_handler_;
  std::function<os::Text()> describe_;
  std::map<Identity, std::unique_ptr<Handshake>> requests_;
};

}  // namespace weft::link
