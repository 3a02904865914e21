// fi_getinfo(3): what weft offers, how it matches hints, and how it explains a refusal.
#include <dlfcn.h>

#include <cstring>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

Options adjusted(std::function<void(fi_info&)> adjust) { return {.adjust = std::move(adjust)}; }

TEST(Getinfo, WithoutHintsListsEachEndpointTypeOnceAndNothingLayered) {
  for (const uint32_t version : {FI_VERSION(0, 0), FI_VERSION(1, 4), FI_VERSION(1, 5), FI_VERSION(1, 17)}) {
    Info list;
    WEFT_CHECK(fi_getinfo(version, nullptr, nullptr, 0, nullptr, Out(list)));
    std::vector<fi_ep_type> types;
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
      types.push_back(info->ep_attr->type);
      EXPECT_STREQ(info->fabric_attr->prov_name, "weft");
      EXPECT_STREQ(info->fabric_attr->name, "weft");
      EXPECT_STREQ(info->domain_attr->name, "weft");
      EXPECT_EQ(info->mode, 0U);
      EXPECT_EQ(info->nic, nullptr);
    }
    EXPECT_EQ(types.front(), FI_EP_RDM) << "MPICH takes the first of equals";
    std::sort(types.begin(), types.end());
    EXPECT_EQ(types, (std::vector{FI_EP_MSG, FI_EP_DGRAM, FI_EP_RDM}));
  }
}

TEST(Getinfo, TheDefaultAnswerHasTheDocumentedLimits) {
  Info info;
  WEFT_CHECK(fi_getinfo(api_version, nullptr, nullptr, 0, nullptr, Out(info)));
  constexpr uint64_t caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SEND |
                            FI_RECV | FI_READ | FI_WRITE | remote_access | FI_LOCAL_COMM | FI_REMOTE_COMM;
  EXPECT_EQ(info->caps & caps, caps);
  EXPECT_EQ(info->caps & (FI_SOURCE_ERR | FI_HMEM), 0U) << "MPICH turns on whatever is listed";
  EXPECT_EQ(info->tx_attr->inject_size, 1024U);
  EXPECT_EQ(info->tx_attr->iov_limit, 4U);
  EXPECT_EQ(info->tx_attr->rma_iov_limit, 4U);
  EXPECT_EQ(info->rx_attr->iov_limit, 4U);
  EXPECT_EQ(info->tx_attr->size, 1024U);
  EXPECT_EQ(info->rx_attr->size, 1024U);
  EXPECT_NE(info->tx_attr->msg_order & FI_ORDER_SAS, 0U);
  EXPECT_GT(info->ep_attr->max_msg_size, size_t{4} << 30);
  EXPECT_NE(info->ep_attr->mem_tag_format >> 63, 0U) << "Open MPI loses a communicator bit for each leading zero";
  EXPECT_EQ(info->domain_attr->cq_data_size, 8U);
  EXPECT_EQ(info->domain_attr->mr_key_size, 8U);
  EXPECT_EQ(info->domain_attr->tx_ctx_cnt, 64U) << "Sandia OpenSHMEM overruns a buffer past 85";
  EXPECT_EQ(info->domain_attr->mr_mode, 0);
  EXPECT_EQ(info->domain_attr->resource_mgmt, FI_RM_ENABLED);
}

TEST(Getinfo, MeetsOrRefusesTheHintsOfLaterReleases) {
  Info info;
  // The fi_getinfo that this program is linked to would drop the later fields of the hints.
  auto* const newest_getinfo = reinterpret_cast<decltype(&fi_getinfo)>(dlsym(RTLD_DEFAULT, "fi_getinfo"));
  const auto ask = [&](uint64_t caps, std::function<void(fi_info&)> adjust) {
    const Info hints = make_hints({.caps = caps, .adjust = std::move(adjust)});
    return newest_getinfo(fi_version(), nullptr, nullptr, 0, hints.get(), Out(info));
  };
  const auto set = [](fi_info& hints, size_t offset, uint32_t value) {
    std::memcpy(reinterpret_cast<std::byte*>(hints.domain_attr) + offset, &value, sizeof value);
  };
  constexpr uint32_t control_unified = 3;
  EXPECT_EQ(ask(FI_MSG, [&](fi_info& hints) { set(hints, offsetof(fi_domain_attr, data_progress), control_unified); }),
            0);

  const bool is_2 = fi_version() >= FI_VERSION(2, 0);
  constexpr uint64_t tagged_directed_and_multi_receive = uint64_t{3} << 45;
  EXPECT_EQ(ask(FI_TAGGED | tagged_directed_and_multi_receive, {}), is_2 ? 0 : -FI_ENODATA);
  if (is_2) {
    EXPECT_EQ(info->rx_attr->caps & tagged_directed_and_multi_receive, tagged_directed_and_multi_receive);
    constexpr size_t max_ep_auth_key = offsetof(fi_domain_attr, tclass) + 8;
    constexpr size_t max_group_id = max_ep_auth_key + 8;
    EXPECT_EQ(ask(FI_MSG, [&](fi_info& hints) { set(hints, max_ep_auth_key, 1); }), 0);
    EXPECT_EQ(ask(FI_MSG, [&](fi_info& hints) { set(hints, max_ep_auth_key, 2); }), -FI_ENODATA);
    EXPECT_EQ(ask(FI_MSG, [&](fi_info& hints) { set(hints, max_group_id, 1); }), -FI_ENODATA);
  }
}

TEST(Getinfo, EveryAnswerIsAcceptedBackAsHints) {
  Info list;
  WEFT_CHECK(fi_getinfo(api_version, nullptr, nullptr, 0, nullptr, Out(list)));
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    Info again;
    ASSERT_EQ(fi_getinfo(api_version, nullptr, nullptr, 0, Info(fi_dupinfo(info)).get(), Out(again)), 0);
    EXPECT_EQ(again->caps, info->caps);
    EXPECT_EQ(again->ep_attr->type, info->ep_attr->type);
    EXPECT_EQ(again->next, nullptr);
  }
}

TEST(Getinfo, HintsMayLackEveryAttributeStructure) {
  const fi_info hints{.caps = FI_TAGGED};
  Info info;
  ASSERT_EQ(fi_getinfo(api_version, nullptr, nullptr, 0, &hints, Out(info)), 0);
  EXPECT_NE(info->caps & FI_TAGGED, 0U);
}

TEST(Getinfo, PrimaryCapabilitiesAreOnlyThoseAskedFor) {
  constexpr uint64_t primary = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_NAMED_RX_CTX | FI_SEND |
                               FI_RECV | FI_READ | FI_WRITE | remote_access;
  const std::array<std::pair<uint64_t, uint64_t>, 5> cases{{
      {FI_MSG, FI_SEND | FI_RECV},
      {FI_TAGGED | FI_SEND, 0},
      {FI_RMA, FI_READ | FI_WRITE | remote_access},
      {FI_ATOMIC | FI_REMOTE_WRITE, 0},
      {FI_TAGGED | FI_DIRECTED_RECV, FI_SEND | FI_RECV},
  }};
  for (const auto& [asked, implied] : cases) {
    const Info info = get_info({.caps = asked});
    EXPECT_EQ(info->caps & primary, asked | implied) << fi_tostr(&asked, FI_TYPE_CAPS);
    EXPECT_EQ((info->tx_attr->caps | info->rx_attr->caps) & ~info->caps, 0U);
  }
}

TEST(Getinfo, SecondaryCapabilitiesComeOnRequest) {
  for (const uint64_t asked : std::initializer_list<uint64_t>{FI_MULTI_RECV, FI_SOURCE | FI_SOURCE_ERR, FI_RMA_EVENT,
                                                              FI_SHARED_AV, FI_TRIGGER, FI_FENCE, FI_NAMED_RX_CTX}) {
    EXPECT_EQ(get_info({.caps = usual_caps | asked})->caps & asked, asked) << fi_tostr(&asked, FI_TYPE_CAPS);
  }
}

TEST(Getinfo, ChoicesAreEchoedExactly) {
  for (const auto threading :
       {FI_THREAD_SAFE, FI_THREAD_FID, FI_THREAD_DOMAIN, FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT}) {
    EXPECT_EQ(get_info({.threading = threading})->domain_attr->threading, threading);
  }
  for (const auto mode : {FI_PROGRESS_AUTO, FI_PROGRESS_MANUAL}) {
    EXPECT_EQ(get_info({.progress = mode})->domain_attr->data_progress, mode);
  }
  for (const auto type : {FI_AV_UNSPEC, FI_AV_MAP, FI_AV_TABLE}) {
    EXPECT_EQ(get_info(adjusted([&](fi_info& hints) { hints.domain_attr->av_type = type; }))->domain_attr->av_type,
              type);
  }
}

TEST(Getinfo, TheHintsOfAnMpiLibraryAreMetWithNoModeBits) {
  constexpr uint64_t order =
      FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
  const Info info = get_info(adjusted([](fi_info& hints) {
    hints.mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
    hints.domain_attr->mode = uint64_t{1} << 53;
    hints.domain_attr->mr_mode = FI_MR_ENDPOINT | FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_RMA_EVENT;
    hints.domain_attr->cq_data_size = 4;
    hints.tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    hints.rx_attr->op_flags = FI_COMPLETION;
    hints.tx_attr->msg_order = order;
    hints.tx_attr->size = hints.rx_attr->size = 65536;
    hints.ep_attr->mem_tag_format = 0x00c000007fffffff;
    hints.ep_attr->max_order_raw_size = hints.ep_attr->max_order_war_size = hints.ep_attr->max_order_waw_size = MiB;
  }));
  EXPECT_EQ(info->mode | info->tx_attr->mode | info->rx_attr->mode | info->domain_attr->mode, 0U);
  EXPECT_EQ(info->domain_attr->mr_mode, 0);
  EXPECT_EQ(info->tx_attr->op_flags, FI_COMPLETION | FI_DELIVERY_COMPLETE);
  EXPECT_EQ(info->rx_attr->op_flags, FI_COMPLETION);
  EXPECT_EQ(info->tx_attr->msg_order & order, order);
  EXPECT_GE(info->tx_attr->size, 65536U);
  EXPECT_GE(info->rx_attr->size, 65536U);
  EXPECT_GE(info->ep_attr->max_order_war_size, MiB);
}

TEST(Getinfo, AnOpenFabricAndDomainInTheHintsAreReturned) {
  const Domain domain;
  const Info info = get_info(adjusted([&](fi_info& hints) {
    hints.fabric_attr->fabric = domain.fabric.get();
    hints.domain_attr->domain = domain;
  }));
  EXPECT_EQ(info->fabric_attr->fabric, domain.fabric.get());
  EXPECT_EQ(info->domain_attr->domain, domain.domain.get());
}

TEST(Getinfo, NodeAndServiceBecomeTheSourceOrTheDestination) {
  for (const auto type : {FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM}) {
    for (const char* node : {static_cast<const char*>(nullptr), "127.0.0.1", "localhost"}) {
      const Info server =
          get_info({.caps = FI_MSG, .type = type, .node = node, .service = "27100", .getinfo_flags = FI_SOURCE});
      EXPECT_NE(server->src_addr, nullptr);
      EXPECT_GT(server->src_addrlen, 0U);
      EXPECT_EQ(server->dest_addr, nullptr);
      const Info client = get_info({.caps = FI_MSG, .type = type, .node = node, .service = "27100"});
      EXPECT_NE(client->dest_addr, nullptr);
      EXPECT_EQ(client->dest_addrlen, server->src_addrlen);
    }
  }
}

struct UnmetHint {
  const char* field;
  void (*adjust)(fi_info&);
};

/// A number that no attribute can meet.
constexpr size_t too_many = SIZE_MAX - 1;
#define WEFT_REFUSAL(field, value)                       \
  UnmetHint {                                            \
#field, [](fi_info & hints) { hints.field = value; } \
  }

const std::array refusals{
    WEFT_REFUSAL(caps, FI_MSG | FI_HMEM),
    WEFT_REFUSAL(caps, FI_MSG | FI_MULTICAST),
    WEFT_REFUSAL(caps, FI_MSG | FI_COLLECTIVE),
    WEFT_REFUSAL(addr_format, FI_ADDR_PSMX2),
    WEFT_REFUSAL(ep_attr->type, FI_EP_SOCK_STREAM),
    WEFT_REFUSAL(ep_attr->protocol, FI_PROTO_IWARP),
    WEFT_REFUSAL(ep_attr->tx_ctx_cnt, too_many),
    WEFT_REFUSAL(ep_attr->rx_ctx_cnt, too_many),
    WEFT_REFUSAL(tx_attr->caps, FI_HMEM),
    WEFT_REFUSAL(tx_attr->inject_size, 1025),
    WEFT_REFUSAL(tx_attr->size, 65537),
    WEFT_REFUSAL(tx_attr->iov_limit, 5),
    WEFT_REFUSAL(tx_attr->rma_iov_limit, 5),
    WEFT_REFUSAL(rx_attr->caps, FI_HMEM),
    WEFT_REFUSAL(rx_attr->size, 65537),
    WEFT_REFUSAL(rx_attr->iov_limit, 5),
    WEFT_REFUSAL(domain_attr->cq_data_size, 9),
    WEFT_REFUSAL(domain_attr->mr_key_size, 9),
    WEFT_REFUSAL(domain_attr->mr_iov_limit, too_many),
    WEFT_REFUSAL(domain_attr->mr_mode, FI_MR_BASIC | FI_MR_SCALABLE),
    WEFT_REFUSAL(domain_attr->ep_cnt, too_many),
    WEFT_REFUSAL(domain_attr->cq_cnt, too_many),
    WEFT_REFUSAL(domain_attr->max_ep_tx_ctx, too_many),
    WEFT_REFUSAL(domain_attr->threading, static_cast<fi_threading>(7)),
    WEFT_REFUSAL(domain_attr->name, strdup("mlx5_0")),
    WEFT_REFUSAL(fabric_attr->name, strdup("IB-0xfe80")),
};

TEST(Explanations, NameTheFieldThatCannotBeMetOnStderrAndInTheLog) {
  const Setting explain("FI_WEFT_EXPLAIN", "1");
  for (const UnmetHint& refusal : refusals) {
    const LogCapture log;
    const StderrCapture printed;
    Info info;
    EXPECT_EQ(try_get_info(adjusted(refusal.adjust), info), -FI_ENODATA) << refusal.field;
    const std::string line = std::string("cannot offer ") + refusal.field + ": asked ";
    EXPECT_TRUE(mentions(printed.text(), "weft: " + line));
    EXPECT_TRUE(mentions(log.text(), line));
  }
}

TEST(Explanations, GiveBothValuesOnce) {
  const Setting explain("FI_WEFT_EXPLAIN", "yes");
  const StderrCapture printed;
  Info info;
  try_get_info(adjusted([](fi_info& hints) { hints.tx_attr->inject_size = 4096; }), info);
  EXPECT_EQ(printed.text(), "weft: cannot offer tx_attr->inject_size: asked 4096, weft offers at most 1024\n");
}

TEST(Explanations, NameABadNodeOrService) {
  const Setting explain("FI_WEFT_EXPLAIN", "1");
  const StderrCapture printed;
  Info info;
  EXPECT_EQ(try_get_info({.node = "localhost", .service = "27100", .getinfo_flags = FI_NUMERICHOST}, info),
            -FI_ENODATA);
  EXPECT_TRUE(mentions(printed.text(), "localhost"));
  EXPECT_EQ(try_get_info({.node = "127.0.0.1", .service = "70000"}, info), -FI_ENODATA);
  EXPECT_TRUE(mentions(printed.text(), "70000"));
}

TEST(Explanations, AreNotPrintedUnaskedOrForASuccess) {
  const StderrCapture printed;
  Info info;
  EXPECT_EQ(try_get_info({.caps = FI_HMEM}, info), -FI_ENODATA);
  const Setting explain("FI_WEFT_EXPLAIN", "1");
  EXPECT_EQ(try_get_info({.type = FI_EP_DGRAM}, info), 0);
  EXPECT_EQ(printed.text(), "");
}

}  // namespace
}  // namespace weft::test
