#include "ofi/address_vector.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <string>

#include "runtime/alerts.hpp"

namespace weft::ofi {
namespace {

constexpr size_t named_capacity_default = 4096;

struct NamedTable {
  os::NamedMemory memory;
  core::AddressTable table;

  NamedTable(const std::string& name, size_t create_bytes, int context_bits)
      : memory(name, create_bytes), table(context_bits, {memory.mapping().data(), memory.mapping().size()}) {}
};

/// The `step`th name after this one: the next IP address, or the same name with a higher number at its end.
std::string advance(const std::string& name, size_t step) {
  if (step == 0) {
    return name;
  }
  if (std::optional<os::Ip> ip = os::Ip::parse(name)) {
    for (size_t index = ip->used().size(); index-- != 0; step >>= 8) {
      step += ip->bytes[index];
      ip->bytes[index] = static_cast<uint8_t>(step);
    }
    return std::string(ip->text().view());
  }
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  if (stem == name.size()) {
    throw Error(FI_EINVAL, "\"", name, "\" does not end in a number, so it has no successor");
  }
  const std::string number = std::to_string(std::stoull(name.substr(stem)) + step);
  return name.substr(0, stem) + std::string(name.size() - std::min(name.size(), stem + number.size()), '0') + number;
}

int insert_addresses(fid_av* fid, const void* addresses, size_t count, fi_addr_t* results, uint64_t flags,
                     void* context) {
  AddressVector& vector = AddressVector::of(fid);
  const AddressFormat& format = vector.domain->format;
  const std::byte* next = count != 0 ? &required(static_cast<const std::byte*>(addresses), "addr") : nullptr;
  // The manual has an array of pointers to strings; libfabric's shm and its users put the strings end to end.
  const bool has_pointers = format.is_string() && count != 0 && std::memcmp(next, "fi_", 3) != 0;
  return vector.insert(count, results, flags, context, [&](size_t index) {
    const void* const address = has_pointers ? &required(static_cast<const char* const*>(addresses)[index], "addr")
                                             : static_cast<const void*>(next);
    const size_t size = format.size_of(address);
    next += has_pointers ? 0 : size;
    return format.decode(address, size);
  });
}

int insert_symbolic(fid_av* fid, const char* node, size_t node_count, const char* service, size_t service_count,
                    fi_addr_t* results, uint64_t flags, void* context) {
  AddressVector& vector = AddressVector::of(fid);
  required(node, "node");
  if (node_count != 0 && service_count > INT_MAX / node_count) {
    throw Error(FI_EINVAL, "that is more addresses than one call can count");
  }
  return vector.insert(node_count * service_count, results, flags, context, [&](size_t index) {
    const std::string port = service != nullptr ? advance(service, index % service_count) : "";
    return vector.domain->format.resolve(advance(node, index / service_count).c_str(),
                                         service != nullptr ? port.c_str() : nullptr, 0);
  });
}

int insert_service(fid_av* fid, const char* node, const char* service, fi_addr_t* result, uint64_t flags,
                   void* context) {
  return insert_symbolic(fid, node, 1, service, 1, result, flags, context);
}

int remove_addresses(fid_av* fid, fi_addr_t* addresses, size_t count, uint64_t flags) {
  require_no_flags(flags, "fi_av_remove");
  const AddressVector& vector = AddressVector::of(fid);
  const auto turn = vector.begin_writing();
  const auto removed = std::ranges::count_if(required(addresses, count, "fi_addr"),
                                             [&](fi_addr_t address) { return vector.table->remove(address); });
  return static_cast<size_t>(removed) == count ? 0 : -FI_EINVAL;
}

int look_up(fid_av* fid, fi_addr_t address, void* buffer, size_t* size) {
  const AddressVector& vector = AddressVector::of(fid);
  const auto found = vector.table->at(address);
  if (found) {
    vector.domain->format.write(*found, buffer, required(size, "addrlen"));  // A short buffer is no error here.
  }
  return found ? 0 : -FI_EINVAL;
}

// Applications log this, so only one that works with strings gets the whole address, secret included.
const char* print_address(fid_av* fid, const void* address, char* buffer, size_t* size) {
  const AddressFormat& format = AddressVector::of(fid).domain->format;
  os::Text text("(not an address)");
  try {
    required(static_cast<const std::byte*>(address), "addr");
    const link::Address decoded = format.decode(address, format.size_of(address));
    text = format.is_string() ? os::Text(static_cast<const char*>(address)) : decoded.text();
    if (decoded.kind == link::Address::Kind::open && decoded.candidate_count == 1) {
      const os::Ip ip = decoded.candidates().front();
      text = os::Text(ip.v6 ? "fi_sockaddr_in6://" : "fi_sockaddr_in://", os::SocketAddress{ip, decoded.port}.text());
    }
  } catch (const std::exception& error) {
    report(error);
  }
  if (size == nullptr) {
    return nullptr;
  }
  *size = static_cast<size_t>(std::snprintf(buffer, buffer != nullptr ? *size : 0, "%s", text.c_str())) + 1;
  return buffer;
}

fi_ops_av vector_operations{.size = sizeof(fi_ops_av),
                            .insert = guarded<insert_addresses>,
                            .insertsvc = guarded<insert_service>,
                            .insertsym = guarded<insert_symbolic>,
                            .remove = guarded<remove_addresses>,
                            .lookup = guarded<look_up>,
                            .straddr = print_address,
                            .av_set = not_offered};

}  // namespace

AddressVector::AddressVector(Domain& domain, fi_av_attr& attributes, void* context)
    : Object(FI_CLASS_AV, context),
      domain(domain),
      read_only_((attributes.flags & FI_READ) != 0),
      reports_((attributes.flags & FI_EVENT) != 0) {
  ops = &vector_operations;
  if ((attributes.flags & ~(FI_EVENT | FI_READ | FI_SYMMETRIC)) != 0) {
    throw Error(FI_ENOSYS, "an address vector has no flags but FI_EVENT, FI_READ and FI_SYMMETRIC");
  }
  if (attributes.type > FI_AV_TABLE || attributes.rx_ctx_bits < 0 || attributes.rx_ctx_bits > 32 ||
      (read_only_ && attributes.name == nullptr)) {
    throw Error(FI_EINVAL,
                "an address vector is a table or a map, with up to 32 rx_ctx_bits, and FI_READ needs a name");
  }
  attributes.type = attributes.type == FI_AV_UNSPEC ? FI_AV_TABLE : attributes.type;
  if (attributes.name == nullptr) {
    table = std::make_shared<core::AddressTable>(attributes.rx_ctx_bits);
    return;
  }
  std::string name = "/weft-av-" + std::to_string(geteuid()) + "-" + attributes.name;
  std::replace(name.begin() + 1, name.end(), '/', '\\');
  const size_t capacity = std::clamp<size_t>(attributes.count, named_capacity_default, UINT32_MAX);
  const auto named = std::make_shared<NamedTable>(name, read_only_ ? 0 : core::AddressTable::shared_bytes(capacity),
                                                  attributes.rx_ctx_bits);
  table = {named, &named->table};
  shared_ = &named->memory;
  attributes.map_addr = shared_->mapping().data();
}

int AddressVector::bind(struct fid* other, uint64_t flags) {
  require_no_flags(flags, "fi_av_bind");
  bind_events(events_, other);
  return 0;
}

AddressVector::Turn AddressVector::begin_writing() const {
  if (read_only_) {
    throw Error(FI_EACCES, "the address vector was opened with FI_READ");
  }
  return shared_ != nullptr ? Turn(*shared_) : Turn();
}

template <typename AddressAt>
int AddressVector::insert(size_t count, fi_addr_t* results, uint64_t flags, void* context, AddressAt address_at) {
  if ((flags & ~(reports_ ? FI_MORE : FI_MORE | FI_SYNC_ERR)) != 0) {
    throw Error(FI_EBADFLAGS, "an insertion has no flags but FI_MORE and, without FI_EVENT, FI_SYNC_ERR");
  }
  if (reports_ && !events_) {
    throw Error(FI_ENOEQ, "an address vector opened with FI_EVENT needs an event queue (fi_av_bind)");
  }
  const auto turn = begin_writing();
  int inserted = 0;
  for (size_t index = 0; index < count; ++index) {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    int error = 0;
    try {
      address = table->insert(as_destination(address_at(index)));
      ++inserted;
    } catch (const std::exception& cause) {
      error = -report(cause);
      runtime::tell_first_cause(cause);
      if (reports_) {
        events_->add_error({&fid, context, index}, link::Failure::of(error, cause.what()));
      }
    }
    if (results != nullptr) {
      results[index] = address;
    }
    if ((flags & FI_SYNC_ERR) != 0 && context != nullptr) {
      static_cast<int*>(context)[index] = error;
    }
  }
  if (!reports_) {
    return inserted;
  }
  events_->add_completion(FI_AV_COMPLETE, {&fid, context, static_cast<uint64_t>(inserted)});
  return 0;
}

}  // namespace weft::ofi
