#pragma once

#include <boost/intrusive/set.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "link/list.hpp"
#include "link/network.hpp"

namespace weft::link {

class Service;
struct Posted;

/// Something that the service runs when one of its handles is ready, its time has come or it was posted. A task is
/// made and destroyed under the service's mutex, and may destroy itself as the last act of run().
class Task : public Hook<Posted>,
             public boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  explicit Task(Service& service);
  Task(const Task&) = delete;
  virtual ~Task();

  /// Asks to be run soon. Any thread may call this, under any lock.
  void post();

  Service& service() const { return service_; }
  bool operator<(const Task& other) const { return due_ < other.due_; }

 protected:
  /// May be called for no reason. If it throws, it is run again a little later.
  virtual void run(Time now) = 0;
  void run_at(Time due);
  Watch watch(int handle, uint32_t events) const;

 private:
  friend class Service;
  Service& service_;
  uint64_t id_;
  Time due_ = os::never;
};

/// The work that nobody calls for: handshakes, timers, and standing in for an application that does not poll.
/// The provider turns it on one thread for the whole process. Its mutex comes before any worker's lock.
class Service {
 public:
  /// `wake` has to bring about another turn.
  Service(Network& network, std::unique_ptr<Poller> poller, std::function<void()> wake)
      : network_(network), poller_(std::move(poller)), wake_(std::move(wake)) {}

  /// Runs what is due. Returns when the next turn is needed, unless the poller is ready first.
  Time turn();

  Network& network() const { return network_; }
  os::RecursiveMutex& mutex() { return mutex_; }

 private:
  friend class Task;
  void run(uint64_t id);

  Network& network_;
  std::unique_ptr<Poller> poller_;
  std::function<void()> wake_;
  os::RecursiveMutex mutex_;
  uint64_t last_id_ = 0;
  std::unordered_map<uint64_t, Task*> tasks_;  ///< Events name tasks by id, as a task may die with one in flight.
  boost::intrusive::multiset<Task, boost::intrusive::constant_time_size<false>> timers_;
  std::mutex posted_mutex_;
  List<Task, Posted> posted_;
};

}  // namespace weft::link
