/*
 * The extensions of Cray's GNI provider that weft serves under `weft exec --as gni`, with GNI's names and ABI.
 * weft's docs/gni.md says which values have an effect.
 */
#ifndef FI_EXT_GNI_H
#define FI_EXT_GNI_H

#include <rdma/fi_atomic.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names for fi_open_ops, on a domain and on an endpoint. */
#define FI_GNI_DOMAIN_OPS_1 "domain ops 1"
#define FI_GNI_EP_OPS_1 "ep ops 1"

/* Each has 32 bits, but for GNI_MR_CACHE (a char *) and GNI_XPMEM_ENABLE (a bool). */
typedef enum dom_ops_val {
  GNI_MSG_RENDEZVOUS_THRESHOLD,
  GNI_RMA_RDMA_THRESHOLD,
  GNI_CONN_TABLE_INITIAL_SIZE,
  GNI_CONN_TABLE_MAX_SIZE,
  GNI_CONN_TABLE_STEP_SIZE,
  GNI_VC_ID_TABLE_CAPACITY,
  GNI_MBOX_PAGE_SIZE,
  GNI_MBOX_NUM_PER_SLAB,
  GNI_MBOX_MAX_CREDIT,
  GNI_MBOX_MSG_MAX_SIZE,
  GNI_RX_CQ_SIZE,
  GNI_TX_CQ_SIZE,
  GNI_MAX_RETRANSMITS,
  GNI_ERR_INJECT_COUNT,
  GNI_MR_CACHE_LAZY_DEREG,
  GNI_MR_CACHE,
  GNI_MR_UDREG_REG_LIMIT,
  GNI_MR_SOFT_REG_LIMIT,
  GNI_MR_HARD_REG_LIMIT,
  GNI_MR_HARD_STALE_REG_LIMIT,
  GNI_XPMEM_ENABLE,
  GNI_DGRAM_PROGRESS_TIMEOUT,
  GNI_EAGER_AUTO_PROGRESS,
  GNI_NUM_DOM_OPS
} dom_ops_val_t;

typedef enum ep_ops_val { GNI_HASH_TAG_IMPL, GNI_NUM_EP_OPS } ep_ops_val_t;

/*
 * target = (target & first) ^ second, on 64 bits or (_S) on 32, whatever the datatype says. The second operand lies
 * 8 bytes after the first in either case. The F forms also fetch the old value.
 */
enum gnix_native_amo_types { GNIX_NAMO_AX = 0x20, GNIX_NAMO_AX_S, GNIX_NAMO_FAX, GNIX_NAMO_FAX_S };

struct fi_gni_ops_domain {
  int (*set_val)(struct fid* domain, dom_ops_val_t name, void* value);
  int (*get_val)(struct fid* domain, dom_ops_val_t name, void* value);
  int (*flush_cache)(struct fid* domain);
};

struct fi_gni_ops_ep {
  int (*set_val)(struct fid* endpoint, ep_ops_val_t name, void* value);
  int (*get_val)(struct fid* endpoint, ep_ops_val_t name, void* value);
  size_t (*native_amo)(struct fid_ep* endpoint, const void* buf, size_t count, void* desc, void* result,
                       void* result_desc, fi_addr_t dest_addr, uint64_t addr, uint64_t key, enum fi_datatype datatype,
                       int req_type, void* context);
};

#ifdef __cplusplus
}
#endif

#endif
