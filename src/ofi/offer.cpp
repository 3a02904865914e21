#include "ofi/offer.hpp"

#include <cstring>

#include "link/handshake/handshake.hpp"
#include "ofi/domain.hpp"
#include "os/process.hpp"

namespace weft::ofi {
namespace {

using os::Text;

constexpr uint64_t kinds = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
constexpr uint64_t message_directions = FI_SEND | FI_RECV;
constexpr uint64_t access_directions = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t transmit_caps = kinds | FI_SEND | FI_READ | FI_WRITE | FI_NAMED_RX_CTX | FI_FENCE | FI_TRIGGER;
constexpr uint64_t receive_caps = kinds | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV |
                                  FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT | FI_TRIGGER;
constexpr uint64_t tagged_receive_caps = tagged_directed_receive | tagged_multi_receive;
constexpr uint64_t reach_caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr uint64_t domain_caps = reach_caps | FI_SHARED_AV;
constexpr uint64_t all_caps = transmit_caps | receive_caps | domain_caps;

// The service takes four descriptors, and opening an endpoint two more for a moment.
constexpr size_t descriptors_set_aside = 8;
// An endpoint has two listening sockets, and a queue that is waited on has one descriptor.
constexpr size_t descriptors_an_endpoint = 3;
// Well within the ephemeral ports, which every process on the node draws from.
constexpr size_t endpoints_max = 8192;

uint64_t within(const char* field, uint64_t asked, uint64_t offered, fi_type type) {
  if (const uint64_t lacking = asked & ~offered; lacking != 0) {
    const Text names = name_of(&lacking, type);
    const Text offers = name_of(&offered, type);
    refuse(field, names.empty() ? Text("0x", os::Hex{lacking}) : names, offers.empty() ? Text("none") : offers);
  }
  return asked;
}

size_t at_most(const char* field, size_t asked, size_t offered) {
  if (asked > offered) {
    refuse(field, Text(asked), Text("at most ", offered));
  }
  return offered;
}

/// Applications check that an answer repeats what they chose.
template <typename Enum>
void choose(const char* field, const Enum& asked, Enum& answer, int last, Enum otherwise) {
  int value = 0;
  std::memcpy(&value, &asked, sizeof value);  // It may be out of the enumeration's range.
  if (value < 0 || value > last) {
    refuse(field, Text("the unknown value ", value), Text("0 to ", last));
  }
  std::memcpy(&answer, value != 0 ? &asked : &otherwise, sizeof answer);
}

char* name(const char* field, const char* asked, const Persona& persona) {
  // GNI named its domain after the device.
  const bool is_gni_device = persona.is_gni && asked != nullptr && std::strcmp(asked, "/sys/class/gni/kgni0") == 0;
  if (asked != nullptr && std::strcmp(asked, persona.name) != 0 && !is_gni_device && !persona.is_tcp) {
    refuse(field, Text("\"", asked, "\""), Text("\"", persona.name, "\"; interfaces are chosen with FI_WEFT_IFACE"));
  }
  const char* const answer = asked != nullptr ? asked : persona.name;
  return static_cast<char*>(duplicate(answer, std::strlen(answer) + 1));
}

template <typename Attributes>
void copy_auth_key(const char* field, const Attributes& asked, Attributes& answer) {
  if (asked.auth_key_size == SIZE_MAX) {
    refuse(field, Text("FI_AV_AUTH_KEY"), Text("one key for each domain, endpoint or region"));
  }
  answer.auth_key_size = asked.auth_key_size;
  if (asked.auth_key != nullptr && asked.auth_key_size != 0) {
    answer.auth_key = static_cast<uint8_t*>(duplicate(asked.auth_key, asked.auth_key_size));
  }
}

uint64_t offer_caps(uint32_t version, const fi_info& hints) {
  // Before 2.0 these two bits meant something else.
  const uint64_t offered = all_caps | (version >= FI_VERSION(2, 0) ? tagged_receive_caps : 0);
  uint64_t caps = within("caps", hints.caps, offered, FI_TYPE_CAPS) |
                  within("tx_attr->caps", hints.tx_attr->caps, offered, FI_TYPE_CAPS) |
                  within("rx_attr->caps", hints.rx_attr->caps, offered, FI_TYPE_CAPS);
  if (caps == 0) {
    return all_caps & ~FI_SOURCE_ERR;  // MPICH asks for all that it is offered, and an error entry is fatal to it.
  }
  caps |= (caps & kinds) == 0 ? kinds : 0;
  caps |= (caps & (FI_MSG | FI_TAGGED)) != 0 && (caps & message_directions) == 0 ? message_directions : 0;
  caps |= (caps & (FI_RMA | FI_ATOMIC)) != 0 && (caps & access_directions) == 0 ? access_directions : 0;
  return caps | reach_caps | ((caps & FI_SOURCE_ERR) != 0 ? FI_SOURCE : 0);
}

template <typename Attributes>
void offer_direction(const Text& side, const Attributes& asked, Attributes& answer, uint64_t caps, uint64_t flags) {
  const auto field = [&](const char* member) { return Text(side, "_attr->", member); };
  answer.caps = caps;
  answer.op_flags = within(field("op_flags").c_str(), asked.op_flags, flags, FI_TYPE_OP_FLAGS);
  within(field("msg_order").c_str(), asked.msg_order, order_of_all_kinds, FI_TYPE_MSG_ORDER);
  // FI_ORDER_SAR holds a message back for a whole read, so it is offered only if the hints ask for it.
  answer.msg_order = asked.msg_order != 0 ? asked.msg_order | FI_ORDER_SAS : order_of_all_kinds & ~FI_ORDER_SAR;
  if (asked.comp_order != 0) {
    refuse(field("comp_order").c_str(), Text("0x", os::Hex{asked.comp_order}), Text("FI_ORDER_NONE"));
  }
  at_most(field("size").c_str(), asked.size, queue_size_max);
  answer.size = std::max(asked.size, queue_size_default);
  answer.iov_limit = at_most(field("iov_limit").c_str(), asked.iov_limit, link::Buffers::parts_max);
}

void offer_endpoint(const Persona& persona, const fi_ep_attr& asked, fi_ep_attr& answer) {
  if (asked.protocol != FI_PROTO_UNSPEC && asked.protocol != persona.protocol) {
    refuse("ep_attr->protocol", name_of(&asked.protocol, FI_TYPE_PROTOCOL), Text("its own; leave it FI_PROTO_UNSPEC"));
  }
  answer.protocol = persona.protocol;
  answer.protocol_version =
      static_cast<uint32_t>(at_most("ep_attr->protocol_version", asked.protocol_version, link::wire_version));
  answer.max_msg_size = at_most("ep_attr->max_msg_size", asked.max_msg_size, message_bytes_max);
  answer.max_order_raw_size = answer.max_order_war_size = answer.max_order_waw_size = SIZE_MAX;
  answer.mem_tag_format = asked.mem_tag_format != 0 ? asked.mem_tag_format : 0xaaaaaaaaaaaaaaaa;
  const auto contexts = [](const char* field, size_t count) {
    at_most(field, count == FI_SHARED_CONTEXT ? 0 : count, contexts_max);
    return std::max<size_t>(count, 1);
  };
  answer.tx_ctx_cnt = contexts("ep_attr->tx_ctx_cnt", asked.tx_ctx_cnt);
  answer.rx_ctx_cnt = contexts("ep_attr->rx_ctx_cnt", asked.rx_ctx_cnt);
  const auto is_scalable = [](size_t count) { return count > 1 && count != FI_SHARED_CONTEXT; };
  if (asked.rx_ctx_cnt == FI_SHARED_CONTEXT && is_scalable(asked.tx_ctx_cnt)) {
    refuse("ep_attr->rx_ctx_cnt", Text("FI_SHARED_CONTEXT"), Text("that only to an endpoint that is not scalable"));
  }
  if (asked.type == FI_EP_MSG && (is_scalable(asked.tx_ctx_cnt) || is_scalable(asked.rx_ctx_cnt))) {
    refuse("ep_attr->type", Text("FI_EP_MSG with several contexts"), Text("those to FI_EP_RDM and FI_EP_DGRAM"));
  }
  copy_auth_key("ep_attr->auth_key_size", asked, answer);
}

int offer_mr_mode(const Persona& persona, uint32_t version, int asked) {
  if (asked == (mr_basic | mr_scalable)) {
    refuse("domain_attr->mr_mode", Text("FI_MR_BASIC and FI_MR_SCALABLE at once"),
           Text("either, or no mode bits at all"));
  }
  const int legacy = asked & (mr_basic | mr_scalable);
  if (legacy == mr_basic || legacy == mr_scalable) {
    return legacy;
  }
  return version >= FI_VERSION(1, 5) ? 0 : persona.is_gni ? mr_basic : mr_scalable;
}

void offer_counts(const runtime::Settings& settings, const fi_domain_attr& asked, fi_domain_attr& answer) {
  const size_t ports =
      settings.ports.first != 0 ? size_t{settings.ports.last} - settings.ports.first + 1 : endpoints_max;
  const auto reachable = [](size_t descriptors, size_t most) {
    return std::min((descriptors - std::min(descriptors, descriptors_set_aside)) / descriptors_an_endpoint, most);
  };
  const size_t left = os::descriptors_left();
  // An earlier answer that comes back as a hint still fits, although descriptors have been opened since.
  const auto count = [&](const char* field, size_t wanted, size_t most) {
    if (const size_t limit = reachable(os::descriptor_limit(), std::min(most, endpoints_max)); wanted > limit) {
      refuse(field, Text(wanted), Text("at most ", limit, " under ulimit -n ", os::descriptor_limit()));
    }
    return std::max(wanted, reachable(left, std::min(most, endpoints_max)));
  };
  answer.ep_cnt = count("domain_attr->ep_cnt", asked.ep_cnt, ports);
  answer.cq_cnt = count("domain_attr->cq_cnt", asked.cq_cnt, SIZE_MAX);
  answer.cntr_cnt = count("domain_attr->cntr_cnt", asked.cntr_cnt, SIZE_MAX);
  answer.max_ep_stx_ctx = count("domain_attr->max_ep_stx_ctx", asked.max_ep_stx_ctx, ports);
  answer.max_ep_srx_ctx = count("domain_attr->max_ep_srx_ctx", asked.max_ep_srx_ctx, ports);
  answer.max_ep_tx_ctx = at_most("domain_attr->max_ep_tx_ctx", asked.max_ep_tx_ctx, contexts_max);
  answer.max_ep_rx_ctx = at_most("domain_attr->max_ep_rx_ctx", asked.max_ep_rx_ctx, contexts_max);
  // These two are what serves best, and no limit. Sandia OpenSHMEM can open that many, and overruns a buffer past 85.
  const auto contexts = [&](const char* field, size_t wanted) {
    count(field, wanted > contexts_max ? wanted : 0, ports);
    return std::max<size_t>(wanted, 64);
  };
  answer.tx_ctx_cnt = contexts("domain_attr->tx_ctx_cnt", asked.tx_ctx_cnt);
  answer.rx_ctx_cnt = contexts("domain_attr->rx_ctx_cnt", asked.rx_ctx_cnt);
  answer.mr_cnt = at_most("domain_attr->mr_cnt", asked.mr_cnt, size_t{1} << 20);
}

// The application's structure ends where that of its version of the interface does.
void offer_domain_tail(uint32_t version, const fi_domain_attr& asked, fi_domain_attr& answer) {
  DomainTail tail{};
  const size_t size = version >= FI_VERSION(2, 0)    ? offsetof(DomainTail, max_cntr_value)
                      : version >= FI_VERSION(1, 20) ? offsetof(DomainTail, max_group_id)
                                                     : 0;
  std::memcpy(&tail, reinterpret_cast<const std::byte*>(&asked) + DomainTail::offset, size);
  at_most("domain_attr->max_ep_auth_key", tail.max_ep_auth_key, 1);
  at_most("domain_attr->max_group_id", tail.max_group_id, 0);
  tail = {.max_ep_auth_key = 1, .max_cntr_value = UINT64_MAX, .max_err_cntr_value = UINT64_MAX};
  std::memcpy(reinterpret_cast<std::byte*>(&answer) + DomainTail::offset, &tail, sizeof tail);
}

// The structure is larger in later versions of libfabric, so it is never assigned whole.
void offer_domain(const Persona& persona, uint32_t version, const fi_domain_attr& asked, fi_domain_attr& answer) {
  answer.name = name("domain_attr->name", asked.name, persona);
  answer.domain = Domain::from(reinterpret_cast<fid*>(asked.domain));
  choose("domain_attr->threading", asked.threading, answer.threading, FI_THREAD_ENDPOINT, FI_THREAD_SAFE);
  choose("domain_attr->control_progress", asked.control_progress, answer.control_progress, progress_control_unified,
         FI_PROGRESS_AUTO);
  choose("domain_attr->data_progress", asked.data_progress, answer.data_progress, progress_control_unified,
         persona.is_gni ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL);
  choose("domain_attr->resource_mgmt", asked.resource_mgmt, answer.resource_mgmt, FI_RM_ENABLED, FI_RM_ENABLED);
  choose("domain_attr->av_type", asked.av_type, answer.av_type, FI_AV_TABLE, FI_AV_UNSPEC);
  answer.mr_mode = offer_mr_mode(persona, version, asked.mr_mode);
  answer.mr_key_size = at_most("domain_attr->mr_key_size", asked.mr_key_size, sizeof(uint64_t));
  answer.cq_data_size = at_most("domain_attr->cq_data_size", asked.cq_data_size, sizeof(uint64_t));
  answer.mr_iov_limit = at_most("domain_attr->mr_iov_limit", asked.mr_iov_limit, link::Buffers::parts_max);
  within("domain_attr->caps", asked.caps, domain_caps, FI_TYPE_CAPS);
  answer.caps = domain_caps;
  answer.max_err_data = at_most("domain_attr->max_err_data", asked.max_err_data, link::Statement::data_bytes_max);
  answer.tclass = asked.tclass;
  offer_domain_tail(version, asked, answer);
  copy_auth_key("domain_attr->auth_key_size", asked, answer);
}

}  // namespace

void refuse(const char* field, const Text& asked, const Text& offered) {
  throw Error(FI_ENODATA, "cannot offer ", field, ": asked ", asked, ", weft offers ", offered);
}

Text name_of(const void* value, fi_type type) {
  std::array<char, 512> buffer{};
  return Text(fi_tostr_r(buffer.data(), buffer.size(), value, type));
}

Info make_offer(const Persona& persona, const runtime::Settings& settings, uint32_t version, const fi_info& hints) {
  Info info = copy_of(nullptr);
  info->caps = offer_caps(version, hints);
  info->handle = hints.handle;
  offer_direction(Text("tx"), *hints.tx_attr, *info->tx_attr, info->caps & transmit_caps,
                  transmit_defaults | FI_MULTI_RECV);
  offer_direction(Text("rx"), *hints.rx_attr, *info->rx_attr, info->caps & (receive_caps | tagged_receive_caps),
                  receive_defaults | FI_INJECT);
  info->tx_attr->inject_size =
      at_most("tx_attr->inject_size", hints.tx_attr->inject_size, core::wire::inject_bytes_max);
  info->tx_attr->rma_iov_limit =
      at_most("tx_attr->rma_iov_limit", hints.tx_attr->rma_iov_limit, core::wire::segments_max);
  info->tx_attr->tclass = hints.tx_attr->tclass;
  offer_endpoint(persona, *hints.ep_attr, *info->ep_attr);
  offer_domain(persona, version, *hints.domain_attr, *info->domain_attr);
  offer_counts(settings, *hints.domain_attr, *info->domain_attr);
  info->fabric_attr->name = name("fabric_attr->name", hints.fabric_attr->name, persona);
  info->fabric_attr->fabric = Fabric::from(reinterpret_cast<fid*>(hints.fabric_attr->fabric));
  return info;
}

}  // namespace weft::ofi
