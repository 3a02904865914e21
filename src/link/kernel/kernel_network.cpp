#include "link/kernel/kernel_network.hpp"

#include <pthread.h>

#include <latch>
#include <optional>

#include "link/kernel/rails.hpp"
#include "os/biased_lock.hpp"
#include "os/error.hpp"
#include "os/exit_status.hpp"
#include "os/interfaces.hpp"
#include "os/polling.hpp"
#include "os/process.hpp"

namespace weft::link::kernel {
namespace {

os::Text local_name(Identity identity) { return os::Text("weft-", os::Hex{identity}); }

class KernelStream final : public Stream {
 public:
  // Exit handlers run in reverse order, and weft's must run before the one in which the application closes its
  // endpoints. By the time of its first connections, the application has registered that one.
  explicit KernelStream(os::Socket socket) : socket_(std::move(socket)) { os::renew_exit_watch(); }

  os::Io read(std::span<const iovec> parts) override { return socket_.read(parts); }
  os::Io write(std::span<const iovec> parts) override { return socket_.write(parts); }
  os::Io read(Room bytes, std::vector<os::Descriptor>& passed) override { return socket_.read(bytes, passed); }
  os::Io write(Bytes bytes, std::span<const int> passed) override { return socket_.write(bytes, passed); }
  void reset_on_close() override { socket_.reset_on_close(); }
  os::Health health() const override { return socket_.health(); }
  size_t unacknowledged_bytes() const override { return socket_.unacknowledged_bytes(); }
  os::SocketAddress local_address() const override { return socket_.local_address(); }
  os::Neighbour neighbour() const override { return socket_.neighbour(); }
  os::SocketAddress remote_address() const override { return socket_.remote_address(); }
  int handle() const override { return socket_.get(); }

 private:
  os::Socket socket_;
};

class KernelPoller final : public Poller {
 public:
  void add(int handle, uint32_t events, uint64_t key) override { epoll.add(handle, events, key); }
  bool change(int handle, uint32_t events, uint64_t key) override { return epoll.change(handle, events, key); }
  void remove(int handle) override { epoll.remove(handle); }
  size_t poll(std::span<epoll_event> events) override { return epoll.poll(events); }
  int handle() const override { return epoll.get(); }

  os::Epoll epoll;
};

// Traffic to this node's own addresses crosses no interface.
Route within_sources(const os::SocketAddress& remote, const std::vector<os::Ip>& sources) {
  const std::optional<os::Ip> usual = os::source_towards(remote);
  if (usual == remote.ip || remote.ip.is_loopback() || std::count(sources.begin(), sources.end(), usual) != 0) {
    return {remote};
  }
  const std::vector<os::Interface> interfaces = os::list_interfaces();
  if (const auto rails = find_rails({&remote, 1}, interfaces, sources, os::source_towards); !rails.empty()) {
    return rails.front().route;
  }
  // While an allowed interface is down, the default route stands in for it.
  const bool are_all_up = std::all_of(sources.begin(), sources.end(), [&](const os::Ip& source) {
    return std::any_of(interfaces.begin(), interfaces.end(),
                       [&](const auto& one) { return one.ip == source && one.running; });
  });
  throw os::Error(usual && are_all_up ? ENODEV : ENETUNREACH, "no allowed interface leads there");
}

void pin(const os::Socket& socket, const os::Ip& remote, const std::vector<os::Interface>& interfaces) {
  for (const os::Interface& one : interfaces) {
    if (remote != one.ip && !remote.is_link_local() && remote.is_within(one.ip, one.prefix_bits) &&
        socket.local_address().ip == one.ip) {
      socket.pin_to(one.name);
    }
  }
}

class KernelNetwork final : public Network {
 public:
  Time now() const override { return os::Clock::now(); }

  std::unique_ptr<Stream> connect(const Route& wish, const Options& options) override {
    const Route route =
        wish.device != 0 || options.sources.empty() ? wish : within_sources(wish.remote, options.sources);
    os::Socket socket = os::Socket::connect_tcp(route.remote, route.source, route.device);
    socket.tune_tcp(options.keepalive());
    pin(socket, route.remote.ip, options.pinned_interfaces);
    return std::make_unique<KernelStream>(std::move(socket));
  }

  std::unique_ptr<Stream> connect_local(Identity identity) override {
    return std::make_unique<KernelStream>(os::Socket::connect_local(local_name(identity).view()));
  }

  std::unique_ptr<Poller> make_poller() override { return std::make_unique<KernelPoller>(); }

  std::vector<uint32_t> link_scopes() const override {
    std::vector<uint32_t> scopes;
    for (const os::Interface& interface : os::list_interfaces()) {
      if (interface.ip.needs_scope()) {
        scopes.push_back(interface.index);
      }
    }
    return scopes;
  }

  std::string interface_with(const os::Ip& address) const override try {
    const std::vector<os::Interface> interfaces = os::list_interfaces();
    const auto owner =
        std::find_if(interfaces.begin(), interfaces.end(), [&](const auto& one) { return one.ip == address; });
    return owner != interfaces.end() ? owner->name : "";
  } catch (const os::Error&) {
    return {};
  }

  std::vector<Rail> rails_to(std::span<const os::SocketAddress> places, const Options& options) const override try {
    return find_rails(places, os::list_interfaces(), options.sources, os::source_towards);
  } catch (const os::Error&) {
    return {};  // It takes a descriptor to ask.
  }
};

class ServiceThread {
 public:
  ServiceThread() : ServiceThread(std::make_unique<KernelPoller>()) {}

  ServiceThread(const ServiceThread&) = delete;
  ~ServiceThread() {
    stopping_ = true;
    wake_.raise();
    thread_.join();
  }

  Service& service() { return service_; }

  /// Lends a descriptor to `use` when the process has none left.
  template <typename Use>
  bool with_spare(Use use) {
    spare_.reset();
    try {
      const bool result = use();
      spare_.emplace();
      return result;
    } catch (const os::Error&) {
      spare_.emplace();
      throw;
    }
  }

 private:
  explicit ServiceThread(std::unique_ptr<KernelPoller> poller)
      : epoll_(poller->epoll), service_(network_, std::move(poller), [this] { wake_.raise(); }) {
    epoll_.add(wake_.get(), EPOLLIN | EPOLLET, 0);
    os::BiasedLock::prepare();
    thread_ = os::start_thread("weft", [this] {
      os::BiasedLock::never_favour_this_thread();
      started_.count_down();
      for (Time next = service_.turn(); !stopping_; next = service_.turn()) {
        epoll_.sleep_until(next);
      }
    });
    // A fork waits for the service's mutex, but a thread that is starting may hold an allocator's lock without that.
    started_.wait();
  }

  KernelNetwork network_;
  const os::Epoll& epoll_;
  os::Event wake_;  ///< Edge-triggered, so it never has to be cleared.
  std::optional<os::Event> spare_{std::in_place};
  Service service_;
  std::atomic<bool> stopping_ = false;
  std::latch started_{1};
  std::thread thread_;
};

std::mutex instance_mutex;
// Never destroyed: endpoints may be closed while the process runs its destructors.
auto& instance = *new std::weak_ptr<ServiceThread>;
auto& forking = *new std::shared_ptr<ServiceThread>;

std::shared_ptr<ServiceThread> service_thread() {
  const std::lock_guard lock(instance_mutex);
  auto thread = instance.lock();
  if (!thread) {
    instance = thread = std::make_shared<ServiceThread>();
  }
  return thread;
}

// The service is kept out of every lock while the process is copied, since its thread is not.
void before_fork() {
  instance_mutex.lock();
  if ((forking = instance.lock())) {
    forking->service().mutex().lock();
  }
  os::process_mutex().lock();
}

void in_parent() {
  os::process_mutex().unlock();
  if (const auto thread = std::move(forking)) {
    thread->service().mutex().unlock();
  }
  instance_mutex.unlock();
}

void in_child() {
  os::Descriptor::close_inherited();
  os::process_mutex().unlock();
  if (forking) {
    forking->service().mutex().unlock();
  }
  std::construct_at(&forking);  // Abandons the parent's service, which has no thread here to stop.
  instance.reset();
  instance_mutex.unlock();
}

class KernelListener final : public Listener {
 public:
  explicit KernelListener(os::Socket socket, std::vector<os::Interface> pinned_interfaces = {})
      : socket_(std::move(socket)), pinned_interfaces_(std::move(pinned_interfaces)) {}

  std::unique_ptr<Stream> accept() override {
    os::Socket accepted = socket_.accept();
    if (accepted && !pinned_interfaces_.empty()) {
      pin(accepted, accepted.remote_address().ip, pinned_interfaces_);
    }
    return accepted ? std::make_unique<KernelStream>(std::move(accepted)) : nullptr;
  }

  bool turn_away(Bytes farewell) override {
    return thread_.with_spare([&] {
      const os::Socket accepted = socket_.accept();
      return accepted && accepted.write(farewell, {}).error != EAGAIN;
    });
  }

  int handle() const override { return socket_.get(); }

 private:
  os::Socket socket_;
  std::vector<os::Interface> pinned_interfaces_;
  ServiceThread& thread_ = *service_thread();  ///< The listener's port keeps it alive.
};

}  // namespace

void watch_forks() { [[maybe_unused]] static const int once = pthread_atfork(before_fork, in_parent, in_child); }

std::shared_ptr<Service> service() {
  watch_forks();
  const auto thread = service_thread();
  return {thread, &thread->service()};
}

std::unique_ptr<Listener> listen_local(Identity identity) {
  return std::make_unique<KernelListener>(os::Socket::listen_local(local_name(identity).view()));
}

std::unique_ptr<Listener> listen_on(os::Socket socket, const Options& options) {
  socket.tune_tcp(options.keepalive());  // Accepted sockets inherit this.
  return std::make_unique<KernelListener>(std::move(socket), options.pinned_interfaces);
}

}  // namespace weft::link::kernel
