#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "link/attendant.hpp"
#include "link/contact.hpp"
#include "link/rota.hpp"
#include "link/setup/loss_notices.hpp"
#include "link/setup/switchboard.hpp"
#include "os/biased_lock.hpp"

namespace weft::link {

/// One worker's contacts, and the way to each. It is made and destroyed under the service's mutex, and used under the
/// worker's lock.
class Hub {
 public:
  /// The protocol above.
  class Owner {
   public:
    virtual std::unique_ptr<Contact> make_contact(PeerKey key) = 0;
    /// What was known as `before`, a host and port or an endpoint that listened there, is now `after`.
    virtual void on_renamed(Identity before, Identity after) = 0;
    /// The peers that posted receives are directed at.
    virtual std::unordered_set<Identity> awaited_sources() = 0;
    /// One round of progress. True if anything happened.
    virtual bool turn() = 0;
    /// Whether there is output or a copy waiting.
    virtual bool owes() const = 0;

   protected:
    ~Owner() = default;
  };
  using Contacts = std::map<PeerKey, std::unique_ptr<Contact>>;

  Hub(Owner& owner, os::BiasedLock& lock, const Options& options, const std::shared_ptr<Port>& port, uint8_t context);
  ~Hub();

  /// The contact for an address that the application has given. Nothing is dialled yet.
  Contact& contact(const Address& address, uint8_t context);
  Contact& contact(PeerKey key);
  Contact* find(PeerKey key) const;
  const Contacts& contacts() const { return contacts_; }

  /// Brings about on_connected or on_ended, unless there is a link or a dial already. It never throws.
  void connect(Contact& contact);
  /// Ends the contact's session or dial. `failure` says what the peer did.
  void fail(Contact& contact, Failure failure);
  /// The contact may be forgotten, if it is no longer needed. That it has closed, or had a loss, is remembered.
  void release(Contact& contact) { enlist<Unused>(unused_, contact); }
  /// The endpoint last found at a host and port; any other name stands for itself.
  Identity resolve(Identity name) const;

  /// Sends what was held back, and deals with links that have broken or ended.
  void settle() {
    rota_.flush();
    while (Link* link = rota_.take_troubled()) {
      on_trouble(*link);
    }
  }

  /// From now on only peers that this worker is dialling get a new session.
  void begin_closing(Farewell farewell) {
    closing_ = true;
    farewell_ = farewell;
  }
  bool is_closing() const { return closing_; }
  /// What the worker is going to say; none for a connected one that only takes no second session.
  Farewell farewell() const { return farewell_; }
  /// Drops every link and dial without a word.
  void disconnect_all();

  // For the parts below.
  void on_dial_failed(Contact& contact, const Dial::Verdict& verdict);
  /// Whether this side has lost completed sends to or from that peer.
  bool has_lost(PeerKey key) const;
  /// Ends the dial for such a peer.
  void refuse_severed(Contact& contact);
  void rename(Identity before, Identity after);
  void learn_places(Identity identity, const Address& name);
  void forget_unused();

  Owner& owner() const { return owner_; }
  os::BiasedLock& lock() const { return lock_; }
  const Options& options() const { return options_; }
  Rota& rota() { return rota_; }
  Attendant& attendant() { return attendant_; }
  Switchboard& switchboard() { return switchboard_; }
  const Switchboard& switchboard() const { return switchboard_; }

 private:
  void on_trouble(Link& link);
  void end(Contact& contact, Ending ending);
  void sever(Contact& contact, Failure loss);
  void forget(Contact& contact);
  void forget_aliases();

  Owner& owner_;
  os::BiasedLock& lock_;
  Options options_;
  Attendant attendant_;
  Rota rota_;
  Contacts contacts_;
  std::unordered_map<Identity, Identity> aliases_;  ///< From a host and port to the endpoint last found there.
  size_t aliases_kept_ = 0;                         ///< By the last forget_aliases().
  std::map<PeerKey, Contact::History> severed_;     ///< These two stand in for contacts that were forgotten.
  std::set<PeerKey> closed_;
  List<Contact, Unused> unused_;
  Switchboard switchboard_;
  LossNotices notices_;
  bool closing_ = false;
  Farewell farewell_ = Farewell::none;
};

}  // namespace weft::link
