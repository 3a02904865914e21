#pragma once

// These are C headers, with a flexible array member.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpedantic"
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>
#pragma GCC diagnostic pop

#include <cstddef>
#include <cstdint>

/// libfabric's interface, and the values of it that are not in the headers of every version from 1.17 to 2.x. They are
/// part of its ABI, so one binary meets all of them.
namespace weft::ofi {

inline constexpr uint32_t provider_specific = 1U << 31;
inline constexpr int mr_basic = 1;
inline constexpr int mr_scalable = 2;
inline constexpr uint64_t order_of_all_kinds = 0x1ff | uint64_t{0xff} << 32;
/// Set by utility providers, such as ofi_rxm, when they look for a provider to layer over.
inline constexpr uint64_t core_provider_only = uint64_t{1} << 59;
/// FI_REG_MR, whose macro warns from 2.0 on.
inline constexpr uint64_t report_registrations = uint64_t{1} << 59;
inline constexpr uint32_t sockaddr_ip = FI_ADDR_CXI + 2;
inline constexpr int progress_control_unified = 3;
inline constexpr int counter_events_bytes = 1;
/// Capabilities from libfabric 2.0 on.
inline constexpr uint64_t tagged_directed_receive = uint64_t{1} << 45;
inline constexpr uint64_t tagged_multi_receive = uint64_t{1} << 46;

/// What later releases have added to fi_domain_attr.
struct DomainTail {
  size_t max_ep_auth_key;  ///< From 1.20 on.
  uint32_t max_group_id;   ///< From 2.0 on.
  uint64_t max_cntr_value;
  uint64_t max_err_cntr_value;

  static constexpr size_t offset = offsetof(fi_domain_attr, tclass) + sizeof(uint64_t);
};

/// Endpoint options from libfabric 1.18 on.
enum NewOption : int {
  option_cuda_api_permitted = 10,
  option_max_msg_size = 12,
  option_max_tagged_size,
  option_max_rma_size,
  option_max_atomic_size,
  option_inject_msg_size,
  option_inject_tagged_size,
  option_inject_rma_size,
  option_inject_atomic_size,
};

}  // namespace weft::ofi
