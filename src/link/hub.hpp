#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "link/attendant.hpp"
#include "link/contact.hpp"
#include "link/rota.hpp"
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
  void fail(Contact& contact, Failure failure, Bytes data = {});
  /// The contact may be forgotten, if it is no longer needed.
  void release(Contact& contact) { enlist<Unused>(unused_, contact); }

  /// Sends what was held back, and deals with links that have broken or ended.
  void settle() {
    rota_.flush();
    while (Link* link = rota_.take_troubled()) {
      on_trouble(*link);
    }
  }

  /// From now on only peers that this worker is dialling get a new session.
  void begin_closing() { closing_ = true; }
  bool is_closing() const { return closing_; }
  /// Drops every link and dial without a word.
  void disconnect_all();

  // For the parts below.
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
  void end(Contact& contact, Failure failure, Bytes data);
  Identity resolve(Identity name) const;

  Owner& owner_;
  os::BiasedLock& lock_;
  Options options_;
  Attendant attendant_;
  Rota rota_;
  Contacts contacts_;
  std::unordered_map<Identity, Identity> aliases_;  ///< From a host and port to the endpoint last found there.
  List<Contact, Unused> unused_;
  Switchboard switchboard_;
  bool closing_ = false;
};

}  // namespace weft::link
