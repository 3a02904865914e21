// fi_endpoint(3)'s calls that are neither binding nor transfers.
#include <cstring>

#include "ofi/endpoint/endpoint.hpp"

namespace weft::ofi {
namespace {

/// An option whose value is one of weft's limits.
std::optional<size_t> limit_of(const Endpoint& endpoint, int name) {
  switch (name) {
    case FI_OPT_CM_DATA_SIZE:
      return link::Statement::data_bytes_max;
    case FI_OPT_TX_SIZE:
    case FI_OPT_RX_SIZE:
      return endpoint.core->config().queue_size;
    case option_max_msg_size:
    case option_max_tagged_size:
    case option_max_rma_size:
      return message_bytes_max;
    case option_max_atomic_size:
      return core::wire::atomic_bytes_max;
    case option_inject_msg_size:
    case option_inject_tagged_size:
    case option_inject_rma_size:
    case option_inject_atomic_size:
      return core::wire::inject_bytes_max;
    default:
      return std::nullopt;
  }
}

int get_option(fid* object, int level, int name, void* value, size_t* size) {
  const Endpoint& endpoint = Endpoint::live(object);
  const auto found =
      name == FI_OPT_MIN_MULTI_RECV ? endpoint.core->min_multi_receive_bytes() : limit_of(endpoint, name);
  return level == FI_OPT_ENDPOINT && found ? write_option(*found, value, size) : -FI_ENOPROTOOPT;
}

int set_option(fid* object, int level, int name, const void* value, size_t size) {
  const Endpoint& endpoint = Endpoint::live(object);
  const auto limit = name == FI_OPT_MIN_MULTI_RECV ? SIZE_MAX : limit_of(endpoint, name);
  if (level != FI_OPT_ENDPOINT || !limit || name == FI_OPT_CM_DATA_SIZE) {
    return level == FI_OPT_ENDPOINT && name == option_cuda_api_permitted ? -FI_EOPNOTSUPP : -FI_ENOPROTOOPT;
  }
  size_t wanted = 0;
  if (value == nullptr || size != sizeof wanted) {
    throw Error(FI_EINVAL, "the value of option ", name, " is a size_t");
  }
  std::memcpy(&wanted, value, sizeof wanted);
  if (wanted > *limit) {
    throw Error(FI_EINVAL, "option ", name, " is at most ", *limit, ", not ", wanted);
  }
  if (name == FI_OPT_MIN_MULTI_RECV) {
    endpoint.base().set_min_multi_receive(wanted);
  }
  return 0;
}

ssize_t cancel(fid* object, void* context) {
  Endpoint::live(object).cancel(context);
  return 0;
}

template <size_t fclass, typename Attributes>
int open_context(fid_ep* endpoint, int index, Attributes* attributes, fid_ep** result, void* context) {
  return Endpoint::live(endpoint).base().open_context(fclass, index, attributes != nullptr ? attributes->op_flags : 0,
                                                      result, context);
}

}  // namespace

int write_option(size_t option, void* value, size_t* size) {
  if (std::exchange(required(size, "optlen"), sizeof option) < sizeof option) {
    return -FI_ETOOSMALL;
  }
  std::memcpy(&required(static_cast<std::byte*>(value), "optval"), &option, sizeof option);
  return 0;
}

fi_ops_ep endpoint_operations{.size = sizeof(fi_ops_ep),
                              .cancel = guarded<cancel>,
                              .getopt = guarded<get_option>,
                              .setopt = guarded<set_option>,
                              .tx_ctx = guarded<open_context<FI_CLASS_TX_CTX, fi_tx_attr>>,
                              .rx_ctx = guarded<open_context<FI_CLASS_RX_CTX, fi_rx_attr>>,
                              .rx_size_left = not_offered,
                              .tx_size_left = not_offered};

}  // namespace weft::ofi
