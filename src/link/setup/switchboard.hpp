#pragma once

#include <map>
#include <memory>
#include <vector>

#include "link/contact.hpp"
#include "link/setup/dial.hpp"
#include "link/setup/port.hpp"

namespace weft::link {

class Hub;

/// Turns handshakes into one worker's links, and sees to it that a pair has one session at most. It works on the
/// service's thread, so that a connection comes up while the application computes.
class Switchboard final : public Task, private Dial::Client {
 public:
  Switchboard(Hub& hub, std::shared_ptr<Port> port, uint8_t context);
  ~Switchboard() override;

  /// Under the worker's lock: has the contact dialled, or its broken session mended.
  void request(Contact& contact);

  // Under the service's mutex, and without the worker's lock.
  /// Answers a peer that has proved itself. True if it now has a link.
  bool admit(Handshake& handshake);
  bool knows_session(const Hello& hello);
  /// What goes with a connection request or its acceptance.
  void set_application_data(Bytes data) { application_data_.assign(data.begin(), data.end()); }

  const std::shared_ptr<Port>& port() const { return port_; }
  PeerKey own_key() const { return {port_->credentials().identity, context_}; }

 private:
  struct Errand {
    PeerKey peer;
    uint64_t ticket;
    std::unique_ptr<Dial> dial;
  };

  void run(Time now) override;
  Dial::Plan plan_for(Contact& contact, Time now);
  Contact* contact_of(const Dial& dial);
  void call_off(Contact& contact);

  std::optional<int> identified(Dial& dial, Handshake& handshake) override;
  void connected(Dial& dial, Handshake& handshake, const os::SocketAddress& route) override;
  void failed(Dial& dial, const Dial::Verdict& verdict) override;
  void is_overdue(Dial& dial, const os::Text& why) override;
  void finish(Dial& dial) override { errands_.erase(&dial); }

  Status judge(const Contact* contact, const Handshake& handshake) const;
  /// These return nothing if they could not answer.
  std::optional<Status> answer(Contact* known, Handshake& handshake);
  std::optional<Status> accept_new(Contact& contact, Handshake& handshake);
  std::optional<Status> accept_resumed(Contact& contact, Handshake& handshake);
  static void learn_name(Contact& contact, const Statement& theirs);
  void attach(Contact& contact, std::unique_ptr<Link> link, Handshake& handshake);
  void resume(Contact& contact, Handshake& handshake);
  Statement statement() const;

  Hub& hub_;
  std::shared_ptr<Port> port_;
  uint8_t context_;
  std::vector<std::byte> application_data_;
  std::map<const Dial*, Errand> errands_;
  Time next_complaint_{};
  // These two belong to the worker's lock.
  List<Contact, Wishing> wishing_;
  uint64_t last_ticket_ = 0;
};

}  // namespace weft::link
