// Two processes greet each other with tagged messages, through the plain libfabric API.
//
//   cc greeting.c -o greeting -lfabric
//   FI_WEFT_REPORT=1 weft exec ./greeting

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { greeting_tag = 42, patience_ms = 10000 };

struct Endpoint {
  struct fid_fabric* fabric;
  struct fid_domain* domain;
  struct fid_av* addresses;
  struct fid_cq* completions;
  struct fid_ep* ep;
};

#define CHECK(call) check((call), #call)

static void check(ssize_t status, const char* call) {
  if (status < 0) {
    fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-status));
    exit(EXIT_FAILURE);
  }
}

static struct Endpoint open_endpoint(void) {
  struct fi_info* hints = fi_allocinfo();
  hints->caps = FI_TAGGED;
  hints->ep_attr->type = FI_EP_RDM;
  hints->fabric_attr->prov_name = strdup("weft");
  struct fi_info* info = NULL;
  CHECK(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info));

  struct Endpoint self;
  struct fi_av_attr address_attributes = {.type = FI_AV_TABLE};
  struct fi_cq_attr completion_attributes = {.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_UNSPEC};
  CHECK(fi_fabric(info->fabric_attr, &self.fabric, NULL));
  CHECK(fi_domain(self.fabric, info, &self.domain, NULL));
  CHECK(fi_av_open(self.domain, &address_attributes, &self.addresses, NULL));
  CHECK(fi_cq_open(self.domain, &completion_attributes, &self.completions, NULL));
  CHECK(fi_endpoint(self.domain, info, &self.ep, NULL));
  CHECK(fi_ep_bind(self.ep, &self.addresses->fid, 0));
  CHECK(fi_ep_bind(self.ep, &self.completions->fid, FI_TRANSMIT | FI_RECV));
  CHECK(fi_enable(self.ep));
  fi_freeinfo(info);
  fi_freeinfo(hints);
  return self;
}

static void close_endpoint(const struct Endpoint* self) {
  CHECK(fi_close(&self->ep->fid));
  CHECK(fi_close(&self->completions->fid));
  CHECK(fi_close(&self->addresses->fid));
  CHECK(fi_close(&self->domain->fid));
  CHECK(fi_close(&self->fabric->fid));
}

// An address is also the permission to reach its endpoint, so it travels privately. In a job the launcher carries it.
static fi_addr_t trade_addresses(const struct Endpoint* self, int channel) {
  char address[FI_NAME_MAX];
  size_t size = sizeof address;
  CHECK(fi_getname(&self->ep->fid, address, &size));
  if (send(channel, address, size, 0) < 0 || recv(channel, address, size, MSG_WAITALL) != (ssize_t)size) {
    check(-FI_ECONNRESET, "trading addresses");
  }
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  CHECK(fi_av_insert(self->addresses, address, 1, &peer, 0, NULL));
  return peer;
}

static void await_completion(const struct Endpoint* self) {
  struct fi_cq_entry entry;
  const ssize_t status = fi_cq_sread(self->completions, &entry, 1, NULL, patience_ms);
  struct fi_cq_err_entry error = {0};
  if (status == -FI_EAVAIL && fi_cq_readerr(self->completions, &error, 0) == 1) {
    check(-error.err, fi_cq_strerror(self->completions, error.prov_errno, error.err_data, NULL, 0));
  }
  check(status, "fi_cq_sread");
}

static void greet(const char* name, int channel) {
  const struct Endpoint self = open_endpoint();
  const fi_addr_t peer = trade_addresses(&self, channel);
  char heard[64] = "";
  CHECK(fi_trecv(self.ep, heard, sizeof heard - 1, NULL, FI_ADDR_UNSPEC, greeting_tag, 0, NULL));
  CHECK(fi_tsend(self.ep, name, strlen(name), NULL, peer, greeting_tag, NULL));
  await_completion(&self);
  await_completion(&self);
  printf("%s heard from %s\n", name, heard);
  close_endpoint(&self);
}

int main(void) {
  int channel[2];
  const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0 ? fork() : -1;
  if (child < 0) {
    perror("starting the second process");
    return EXIT_FAILURE;
  }
  close(channel[child == 0]);
  greet(child == 0 ? "the child" : "the parent", channel[child != 0]);
  int status = 0;
  if (child != 0) {
    waitpid(child, &status, 0);
  }
  return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
