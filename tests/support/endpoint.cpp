#include "support/endpoint.hpp"

#include <ostream>
#include <stdexcept>

namespace weft::test {
namespace {

fi_cq_attr queue_attr(const Options& options) {
  return {.size = options.queue_size, .format = options.format, .wait_obj = options.wait};
}

}  // namespace

std::string name_of(fid* endpoint) {
  std::string name(256, '\0');
  size_t size = name.size();
  WEFT_CHECK(fi_getname(endpoint, name.data(), &size));
  name.resize(size);
  return name;
}

fi_addr_t insert(fid_av* av, const std::string& address) {
  fi_addr_t inserted = FI_ADDR_NOTAVAIL;
  if (WEFT_CHECK(fi_av_insert(av, address.data(), 1, &inserted, 0, nullptr)) != 1) {
    throw std::runtime_error("fi_av_insert refused the address");
  }
  return inserted;
}

Endpoint::Endpoint(std::shared_ptr<Domain> shared, const Options& options)
    : domain(std::move(shared)),
      av(domain->open_av({.type = domain->info->domain_attr->av_type})),
      tx(*domain, queue_attr(options)),
      rx(*domain, queue_attr(options)) {
  WEFT_CHECK(fi_endpoint(*domain, domain->info.get(), Out(endpoint), nullptr));
  WEFT_CHECK(fi_ep_bind(*this, &av->fid, 0));
  WEFT_CHECK(fi_ep_bind(*this, tx.id(), FI_TRANSMIT | options.bind_flags));
  WEFT_CHECK(fi_ep_bind(*this, rx.id(), FI_RECV | options.bind_flags));
  if (options.before_enable) {
    options.before_enable(*this);
  }
  WEFT_CHECK(fi_enable(*this));
}

fid_cntr* Endpoint::count(uint64_t events, fi_wait_obj wait) {
  fid_cntr* counter = counters.emplace_back(domain->open_counter(wait)).get();
  WEFT_CHECK(fi_ep_bind(*this, &counter->fid, events));
  return counter;
}

std::function<void(Endpoint&)> counting(uint64_t events) {
  return [events](Endpoint& endpoint) { endpoint.count(events); };
}

std::ostream& operator<<(std::ostream& out, Path path) {
  constexpr std::array names{"self", "shm", "shm_without_cross_memory", "tcp"};
  return out << names.at(static_cast<size_t>(path));
}

PathSettings::PathSettings(Path path)
    : shm_("FI_WEFT_SHM", path == Path::tcp ? "no" : nullptr),
      cross_memory_("FI_WEFT_CROSS_MEMORY", path == Path::shm_without_cross_memory ? "no" : nullptr) {}

Pair::Pair(Path path, const Options& options)
    : settings_(path),
      first_(options),
      second_(path == Path::self ? nullptr : std::make_unique<Endpoint>(options)),
      a(first_),
      b(second_ ? *second_ : first_),
      to_b(a.insert(b.name())),
      to_a(second_ ? b.insert(a.name()) : to_b) {}

void deliver(const Endpoint& from, fi_addr_t address, const Endpoint& to) {
  constexpr uint64_t tag = 0xde11e4;
  static constexpr uint64_t sent = 0x0123456789abcdef;
  uint64_t received = 0;
  WEFT_POST(fi_trecv(to, &received, sizeof received, nullptr, FI_ADDR_UNSPEC, tag, 0, &received));
  WEFT_POST(fi_tsend(from, &sent, sizeof sent, nullptr, address, tag, &received));
  from.tx.next();
  to.rx.next();
  if (received != sent) {
    throw std::runtime_error("a message arrived with the wrong bytes");
  }
}

}  // namespace weft::test
