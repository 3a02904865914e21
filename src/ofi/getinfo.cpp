#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ofi/address_format.hpp"
#include "ofi/offer.hpp"
#include "os/log.hpp"
#include "runtime/alerts.hpp"

namespace weft::ofi {
namespace {

using link::Address;

struct Question {
  const char* node;
  const char* service;
  uint64_t flags;
  const fi_info& hints;
};

// Not a copy, since an old application's structures may be shorter than the library's.
fi_info with_all_attributes(const fi_info* hints, const fi_info& empty) {
  if (hints == nullptr) {
    return empty;
  }
  const auto either = [&](auto member) { return hints->*member != nullptr ? hints->*member : empty.*member; };
  return {.caps = hints->caps,
          .addr_format = hints->addr_format,
          .src_addrlen = hints->src_addrlen,
          .dest_addrlen = hints->dest_addrlen,
          .src_addr = hints->src_addr,
          .dest_addr = hints->dest_addr,
          .handle = hints->handle,
          .tx_attr = either(&fi_info::tx_attr),
          .rx_attr = either(&fi_info::rx_attr),
          .ep_attr = either(&fi_info::ep_attr),
          .domain_attr = either(&fi_info::domain_attr),
          .fabric_attr = either(&fi_info::fabric_attr)};
}

void name_domain_after_interface(const Address& source, fi_domain_attr& domain) {
  for (const os::Interface& interface : os::list_interfaces()) {
    if (source.candidate_count != 0 && interface.ip == source.candidates().front()) {
      std::free(
          std::exchange(domain.name, static_cast<char*>(duplicate(interface.name.c_str(), interface.name.size() + 1))));
    }
  }
}

void offer_addresses(const Persona& persona, const runtime::Settings& settings, const Question& question,
                     fi_info& info) {
  const fi_info& hints = question.hints;
  std::optional<AddressFormat> format = AddressFormat::find(persona, hints.addr_format);
  if (!format) {
    refuse("addr_format", name_of(&hints.addr_format, FI_TYPE_ADDR_FORMAT),
           os::Text("its own (FI_FORMAT_UNSPEC), FI_ADDR_STR, FI_SOCKADDR, FI_SOCKADDR_IN and FI_SOCKADDR_IN6"));
  }
  std::optional<Address> source;
  std::optional<Address> destination;
  const bool names_source = (question.flags & FI_SOURCE) != 0;
  if (question.node != nullptr || question.service != nullptr) {
    (names_source ? source : destination) = format->resolve(question.node, question.service, question.flags);
  }
  // Only asking for a service opens an endpoint to whoever knows its host and port.
  if (source && question.service == nullptr && source->port == 0) {
    source->kind = Address::Kind::closed;
  }
  if (!source && hints.src_addr != nullptr) {
    source = format->decode(hints.src_addr, hints.src_addrlen);
  }
  if (!destination && hints.dest_addr != nullptr) {
    destination = format->decode(hints.dest_addr, hints.dest_addrlen);
  }

  link::kernel::Binding binding = format->binding(source);
  const char* const interface = persona.is_tcp ? hints.domain_attr->name : nullptr;
  binding.interfaces = interface != nullptr && std::strcmp(interface, persona.name) != 0
                           ? std::vector<std::string>{interface}
                           : settings.interfaces;
  if (format->is_sockaddr()) {
    const Address known = destination ? as_destination(*destination) : link::kernel::complete(binding);
    const bool is_v6 = known.candidate_count != 0 && known.candidates().front().v6;
    format =
        AddressFormat::of(persona, is_v6 || hints.addr_format == FI_SOCKADDR_IN6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN);
    binding.family = format->binding(source).family;
    binding.wish = source ? binding.wish : link::kernel::complete(binding);
  }
  if (persona.is_tcp && interface == nullptr) {
    name_domain_after_interface(binding.wish, *info.domain_attr);
  }
  info.addr_format = format->code();
  format->store(binding.wish, info.src_addr, info.src_addrlen);
  if (destination) {
    format->store(as_destination(*destination), info.dest_addr, info.dest_addrlen);
  }
}

Info answer(const Persona& persona, const runtime::Settings& settings, uint32_t version, const Question& question) {
  int asked = 0;
  std::memcpy(&asked, &question.hints.ep_attr->type, sizeof asked);
  Info first;
  // Built from the back: clients that do not say take the first entry, and mean RDM.
  for (const fi_ep_type type : {FI_EP_DGRAM, FI_EP_MSG, FI_EP_RDM}) {
    if (asked == FI_EP_UNSPEC || asked == type) {
      Info info = make_offer(persona, settings, version, question.hints);
      info->ep_attr->type = type;
      offer_addresses(persona, settings, question, *info);
      info->next = first.release();
      first = std::move(info);
    }
  }
  if (!first) {
    refuse("ep_attr->type", name_of(&asked, FI_TYPE_EP_TYPE), os::Text("FI_EP_RDM, FI_EP_MSG and FI_EP_DGRAM"));
  }
  return first;
}

void read_settings_or_tell(runtime::Settings& settings) try {
  runtime::read_settings(settings);
} catch (const Error& error) {
  if (!settings.explain) {
    runtime::tell_first_cause(error);
  }
  throw;
}

bool is_asked_for_by_name(const Persona& persona, const fi_info& hints) {
  const auto names = [&](const char* list) { return list != nullptr && strcasestr(list, persona.name) != nullptr; };
  return names(hints.fabric_attr->prov_name) || names(std::getenv("FI_PROVIDER"));
}

}  // namespace

int get_info(const Persona& persona, uint32_t version, const char* node, const char* service, uint64_t flags,
             const fi_info* hints, fi_info** result) {
  // A utility provider layered over weft would be listed before it, and only be slower. But before libfabric 1.18
  // tcp had no reliable datagrams, so programs ask for "tcp;ofi_rxm".
  if ((flags & core_provider_only) != 0 && !(persona.is_tcp && fi_version() < FI_VERSION(1, 18))) {
    return -FI_ENODATA;
  }
  const Info empty = copy_of(nullptr);
  const fi_info whole = with_all_attributes(hints, *empty);
  runtime::Settings settings;
  try {
    read_settings_or_tell(settings);
    *result = answer(persona, settings, version, {node, service, flags, whole}).release();
    return 0;
  } catch (const Error& error) {
    os::log(is_asked_for_by_name(persona, whole) ? os::Severity::warning : os::Severity::information, error.what());
    if (settings.explain) {
      std::fprintf(stderr, "weft: %s\n", error.what());
    }
    return -FI_ENODATA;
  }
}

}  // namespace weft::ofi
