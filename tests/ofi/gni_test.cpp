// The alias under which weft stands in for the gni provider.
#include "ofi/fixture.hpp"
#include "ofi/gni/fi_ext_gni.h"

namespace weft::test {
namespace {

// libfabric reads these once, at its first call, which is why the alias has a test program of its own.
const Setting provider_path("FI_PROVIDER_PATH", WEFT_GNI_DIR);
const Setting provider("FI_PROVIDER", "gni");

/// As a program written for libfabric 1.4 on a Cray asks.
Options old_program() {
  return {.progress = FI_PROGRESS_AUTO,
          .threading = FI_THREAD_SAFE,
          .version = FI_VERSION(1, 4),
          .adjust = [](fi_info& hints) {
            hints.mode = ~uint64_t{0};
            hints.addr_format = FI_ADDR_GNI;
            hints.ep_attr->protocol = FI_PROTO_GNI;
            hints.domain_attr->mr_mode = FI_MR_BASIC;
            hints.domain_attr->cq_data_size = 8;
            hints.fabric_attr->name = strdup("gni");
            hints.fabric_attr->prov_name = strdup("gni");
          }};
}

template <typename Operations>
Operations& open_operations(fid* object, const char* name) {
  void* operations = nullptr;
  WEFT_CHECK(fi_open_ops(object, name, 0, &operations, nullptr));
  return *static_cast<Operations*>(operations);
}

TEST(GniAlias, ListsOnlyItselfWithGnisFormatAndProtocol) {
  Info list;
  WEFT_CHECK(fi_getinfo(api_version, nullptr, nullptr, 0, nullptr, Out(list)));
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    EXPECT_STREQ(info->fabric_attr->prov_name, "gni");
    EXPECT_EQ(info->addr_format, FI_ADDR_GNI);
    EXPECT_EQ(info->ep_attr->protocol, FI_PROTO_GNI);
  }
}

TEST(GniAlias, AnswersAServerThatGivesOnlyAService) {
  const Info info = get_info({.caps = FI_MSG, .type = FI_EP_MSG, .service = "27500", .getinfo_flags = FI_SOURCE});
  EXPECT_EQ(info->src_addrlen, 48U);
}

TEST(GniAlias, DomainTunablesAreReadBackAndUnknownOnesRefused) {
  const Domain domain(old_program());
  fid* id = &domain.domain->fid;
  const auto& operations = open_operations<fi_gni_ops_domain>(id, FI_GNI_DOMAIN_OPS_1);
  for (const auto tunable :
       {GNI_MSG_RENDEZVOUS_THRESHOLD, GNI_RMA_RDMA_THRESHOLD, GNI_MBOX_MAX_CREDIT, GNI_TX_CQ_SIZE}) {
    uint32_t value = 4096;
    EXPECT_EQ(operations.set_val(id, tunable, &value), 0);
    std::array<uint32_t, 2> read{0, 99};
    EXPECT_EQ(operations.get_val(id, tunable, read.data()), 0);
    EXPECT_EQ(read, (std::array<uint32_t, 2>{4096, 99})) << "tunable " << tunable;
  }
  uint32_t value = 0;
  EXPECT_EQ(operations.set_val(id, GNI_NUM_DOM_OPS, &value), -FI_EINVAL);
  EXPECT_EQ(operations.get_val(id, GNI_NUM_DOM_OPS, &value), -FI_EINVAL);
  EXPECT_EQ(operations.flush_cache(id), 0);
}

TEST(GniAlias, TheRendezvousThresholdTakesEffect) {
  for (uint32_t threshold : {2000U, 16000U}) {
    const auto domain = std::make_shared<Domain>();
    fid* id = &domain->domain->fid;
    WEFT_CHECK(open_operations<fi_gni_ops_domain>(id, FI_GNI_DOMAIN_OPS_1)
                   .set_val(id, GNI_MSG_RENDEZVOUS_THRESHOLD, &threshold));
    const Endpoint sender(domain);
    const Endpoint receiver(domain);
    const fi_addr_t peer = sender.insert(receiver.name());
    deliver(sender, peer, receiver);
    Bytes buffer(4000);
    post_send(sender, {.buffer = buffer, .peer = peer, .tag = 1});
    await_arrival(receiver, 1);
    // A send by rendezvous cannot complete before its receive is posted.
    EXPECT_EQ(sender.tx.stays_empty(), buffer.size() > threshold);
  }
}

class Gni : public WithPair {
 protected:
  Gni() : WithPair(old_program()) {}

  /// Applies (target & mask) ^ flip, and gives what was fetched.
  uint64_t and_xor(int type, std::array<uint64_t, 2> mask_and_flip) {
    uint64_t result = 0;
    const auto& operations = open_operations<fi_gni_ops_ep>(a.id(), FI_GNI_EP_OPS_1);
    const fi_datatype datatype = type == GNIX_NAMO_AX || type == GNIX_NAMO_FAX ? FI_UINT64 : FI_UINT32;
    WEFT_POST(static_cast<ssize_t>(operations.native_amo(a, mask_and_flip.data(), 1, nullptr, &result, nullptr, to_b,
                                                         reinterpret_cast<uintptr_t>(&word), fi_mr_key(region.get()),
                                                         datatype, type, context(1))));
    EXPECT_EQ(a.tx.next().op_context, context(1));
    return result;
  }

  uint64_t word = 0x1111222233334444;
  Owned<fid_mr> region = b.domain->expose(bytes_of(word), 0);
};
WEFT_ON_PATHS(Gni, all_paths);

TEST_P(Gni, AnOldProgramExchangesMessagesByItsShorterAddresses) {
  EXPECT_EQ(a.name().size(), 48U);
  deliver(a, to_b, b);
  post_send(b, {.peer = to_a, .tag = 1});
  EXPECT_EQ(await_arrival(a, 1).source, to_b);
}

TEST_P(Gni, AndXorAtomicsWorkInBothWidths) {
  EXPECT_EQ(and_xor(GNIX_NAMO_AX, {0xffff0000ffff0000, 0x0f}), 0U);
  EXPECT_EQ(and_xor(GNIX_NAMO_FAX, {~uint64_t{0xf}, uint64_t{1} << 63}), 0x111100003333000fU);
  EXPECT_EQ(and_xor(GNIX_NAMO_AX_S, {0xff000000, 0x5}), 0U);
  EXPECT_EQ(and_xor(GNIX_NAMO_FAX_S, {0, 0x77}), 0x33000005U);
  EXPECT_EQ(and_xor(GNIX_NAMO_FAX, {~uint64_t{0}, 0}), 0x9111000000000077U);
}

TEST(GniAlias, CrossesBetweenNodes) {
  WEFT_REQUIRE_NODES(2);
  Child child("n2", [](Channel& parent) {
    const Endpoint endpoint(old_program());
    WEFT_POST(fi_tinject(endpoint, "word", 4, parent.introduce(endpoint), 1));
  });
  const Endpoint endpoint(old_program());
  const fi_addr_t peer = child.introduce(endpoint);
  EXPECT_EQ(await_arrival(endpoint, 1).source, peer);
}

}  // namespace
}  // namespace weft::test
