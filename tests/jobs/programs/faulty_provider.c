// A libfabric provider that is offered like any other and then fails in the way that $FAULT names.

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int offer(uint32_t version, const char* node, const char* service, uint64_t flags, const struct fi_info* hints,
                 struct fi_info** info) {
  (void)version, (void)node, (void)service, (void)flags;
  if (hints == NULL || hints->caps != FI_TAGGED) {
    return -FI_ENODATA;
  }
  *info = fi_allocinfo();
  (*info)->ep_attr->max_msg_size = SIZE_MAX;
  (*info)->fabric_attr->name = strdup("faulty");
  (*info)->domain_attr->name = strdup("faulty");
  return 0;
}

static int open_fabric(struct fi_fabric_attr* attributes, struct fid_fabric** fabric, void* context) {
  (void)attributes, (void)fabric, (void)context;
  const char* fault = getenv("FAULT");
  if (strcmp(fault, "crash") == 0) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    abort();
  }
  if (strcmp(fault, "hang") == 0) {
    signal(SIGTERM, SIG_IGN);
    sleep(60);
  }
  return -FI_ENOMEM;
}

struct fi_provider* fi_prov_ini(void) {
  static struct fi_provider provider = {.name = "faulty", .getinfo = offer, .fabric = open_fabric};
  provider.fi_version = fi_version();
  return &provider;
}
