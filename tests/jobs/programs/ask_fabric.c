// ask_fabric [caps | type | addr_format | mr_mode | hold]
//
// Asks for weft as a default build of Sandia OpenSHMEM does, and opens an endpoint on a shared transmit context.
// The first four words each spoil one hint. With "hold" it prints its address in hex, and stays for a minute.

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(call) require((call), #call)

static void require(int result, const char* call) {
  if (result != 0) {
    printf("%.*s: %d\n", (int)strcspn(call, "("), call, result);
    exit(1);
  }
}

static struct fi_info* make_hints(const char* spoilt) {
  struct fi_info* hints = fi_allocinfo();
  hints->caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT | (strcmp(spoilt, "caps") == 0 ? FI_MULTICAST : 0);
  hints->addr_format = strcmp(spoilt, "addr_format") == 0 ? FI_SOCKADDR_IB : FI_FORMAT_UNSPEC;
  hints->ep_attr->type = strcmp(spoilt, "type") == 0 ? FI_EP_SOCK_STREAM : FI_EP_RDM;
  hints->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->mr_mode = strcmp(spoilt, "mr_mode") == 0 ? FI_MR_BASIC | FI_MR_SCALABLE : FI_MR_RMA_EVENT;
  hints->domain_attr->mr_key_size = 1;
  hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->fabric_attr->prov_name = strdup("weft");
  return hints;
}

int main(int argc, char** argv) {
  const char* word = argc > 1 ? argv[1] : "";
  struct fi_info* info = NULL;
  REQUIRE(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, make_hints(word), &info));

  struct fid_fabric* fabric = NULL;
  struct fid_domain* domain = NULL;
  struct fid_av* addresses = NULL;
  struct fid_cq* queue = NULL;
  struct fid_stx* shared = NULL;
  struct fid_ep* endpoint = NULL;
  REQUIRE(fi_fabric(info->fabric_attr, &fabric, NULL));
  REQUIRE(fi_domain(fabric, info, &domain, NULL));
  REQUIRE(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &addresses, NULL));
  REQUIRE(fi_cq_open(domain, &(struct fi_cq_attr){0}, &queue, NULL));
  REQUIRE(fi_stx_context(domain, NULL, &shared, NULL));
  REQUIRE(fi_endpoint(domain, info, &endpoint, NULL));
  REQUIRE(fi_ep_bind(endpoint, &shared->fid, 0));
  REQUIRE(fi_ep_bind(endpoint, &addresses->fid, 0));
  REQUIRE(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
  REQUIRE(fi_enable(endpoint));

  if (strcmp(word, "hold") == 0) {
    unsigned char address[FI_NAME_MAX];
    size_t length = sizeof address;
    REQUIRE(fi_getname(&endpoint->fid, address, &length));
    for (size_t index = 0; index < length; ++index) {
      printf("%02x", address[index]);
    }
    printf("\n");
    fflush(stdout);
    sleep(60);
  }
}
