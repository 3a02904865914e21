// fi_mr(3): registering memory, and who may touch it.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

Options with_mr_mode(int mode, uint32_t version = api_version) {
  return {.version = version, .adjust = [mode](fi_info& hints) { hints.domain_attr->mr_mode = mode; }};
}

uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// Writes a word through the fabric, and gives the error that came of it, or 0.
int write_word(const Endpoint& origin, fi_addr_t peer, uint64_t address, uint64_t remote_key, uint64_t word = 42) {
  post_write(origin, {.buffer = bytes_of(word), .peer = peer, .address = address, .key = remote_key});
  return origin.tx.any().error;
}

TEST(Registration, ARequestedKeyIsKeptAndIsFreeAgainAfterClose) {
  const Domain domain;
  const Bytes memory(64);
  for (const uint64_t wanted : {uint64_t{0}, uint64_t{1} << 63, address_of(&domain)}) {
    auto region = domain.expose(memory, wanted);
    EXPECT_EQ(fi_mr_key(region.get()), wanted);
    Owned<fid_mr> twin;
    EXPECT_EQ(fi_mr_reg(domain, memory.data(), 8, remote_access, 0, wanted, 0, Out(twin), nullptr), -FI_ENOKEY);
    region.reset();
    EXPECT_EQ(fi_mr_key(domain.expose(memory, wanted).get()), wanted);
  }
}

TEST(Registration, BadArgumentsAreRefused) {
  const Domain domain;
  Bytes memory(64);
  Owned<fid_mr> region;
  const std::vector<iovec> pieces(domain.info->domain_attr->mr_iov_limit + 1, {memory.data(), 1});
  EXPECT_EQ(fi_mr_regv(domain, pieces.data(), pieces.size(), remote_access, 0, 1, 0, Out(region), nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_mr_regattr(domain, nullptr, 0, Out(region)), -FI_EINVAL);
}

TEST(Registration, PinsNothing) {
  const Child child([](Channel&) {
    const rlimit limit{64 * KiB, 64 * KiB};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    // The limit does not bind root.
    refuse_system_calls({SYS_mlock, SYS_mlock2, SYS_mlockall}, ENOMEM);
    const Pair pair(Path::shm);
    const Pages memory(256 * MiB);
    const size_t before = resident_bytes();
    const auto region = pair.b.domain->expose(memory, key);
    EXPECT_LT(resident_bytes(), before + 16 * MiB);
    EXPECT_EQ(write_word(pair.a, pair.to_b, memory.size() - 8, key), 0);
    EXPECT_EQ(memory[memory.size() - 8], 42);
  });
}

using Regions = OnPath;
WEFT_ON_PATHS(Regions, all_paths);

TEST_P(Regions, BasicModeUsesVirtualAddressesAndTheProvidersKeys) {
  for (const uint32_t version : {FI_VERSION(1, 4), FI_VERSION(1, 17)}) {
    const Pair pair(GetParam(), with_mr_mode(FI_MR_BASIC, version));
    EXPECT_EQ(pair.b.domain->info->domain_attr->mr_mode, FI_MR_BASIC);
    std::array<uint64_t, 2> words{};
    const auto first = pair.b.domain->expose(bytes_of(words[0]), 0);
    const auto second = pair.b.domain->expose(bytes_of(words[1]), 0);
    EXPECT_EQ(write_word(pair.a, pair.to_b, address_of(&words[1]), fi_mr_key(second.get())), 0);
    EXPECT_EQ(write_word(pair.a, pair.to_b, address_of(&words[0]), fi_mr_key(second.get())), FI_EINVAL);
    EXPECT_EQ(write_word(pair.a, pair.to_b, 0, fi_mr_key(first.get())), FI_EINVAL);
    EXPECT_EQ(words, (std::array<uint64_t, 2>{0, 42}));
  }
}

TEST_P(Regions, ScalableModeUsesOffsetsAndTheApplicationsKeys) {
  const Pair pair(GetParam(), with_mr_mode(FI_MR_SCALABLE, FI_VERSION(1, 4)));
  EXPECT_EQ(pair.b.domain->info->domain_attr->mr_mode, FI_MR_SCALABLE);
  std::array<uint64_t, 2> words{};
  const auto region = pair.b.domain->expose(bytes_of(words), key);
  EXPECT_EQ(write_word(pair.a, pair.to_b, 8, key), 0);
  EXPECT_EQ(words[1], 42U);
}

TEST_P(Regions, ARegionOfSeveralPiecesIsAddressedAsOne) {
  const Pair pair(GetParam());
  ASSERT_GE(pair.b.domain->info->domain_attr->mr_iov_limit, 2U);
  for (const size_t size : {size_t{16}, MiB}) {
    Bytes memory(2 * size);
    const std::array<iovec, 2> pieces{{{&memory[size], size}, {memory.data(), size}}};
    Owned<fid_mr> region;
    WEFT_CHECK(fi_mr_regv(*pair.b.domain, pieces.data(), 2, remote_access, 0, key, 0, Out(region), nullptr));
    Bytes sent = pattern(2 * size);
    Bytes fetched(sent.size());
    post_write(pair.a, {.buffer = sent, .peer = pair.to_b, .key = key});
    post_read(pair.a, {.buffer = fetched, .peer = pair.to_b, .key = key});
    pair.a.tx.drain(2);
    EXPECT_TRUE(same_bytes(fetched, sent));
    std::rotate(sent.begin(), sent.begin() + static_cast<ptrdiff_t>(size), sent.end());
    EXPECT_TRUE(same_bytes(memory, sent));
  }
}

TEST_P(Regions, RawKeysRefreshEnableAndBindingAllWork) {
  const Pair pair(GetParam());
  uint64_t word = 0;
  const iovec piece{&word, sizeof word};
  const fi_mr_attr attr{&piece, 1, remote_access, 0, key, context(1)};
  Owned<fid_mr> region;
  WEFT_CHECK(fi_mr_regattr(*pair.b.domain, &attr, 0, Out(region)));
  EXPECT_EQ(region->fid.context, context(1));
  EXPECT_EQ(fi_mr_bind(region.get(), pair.b.id(), 0), 0);
  EXPECT_EQ(fi_mr_enable(region.get()), 0);
  EXPECT_EQ(fi_mr_refresh(region.get(), &piece, 1, 0), 0);

  uint64_t base = 1;
  size_t size = 0;
  ASSERT_EQ(fi_mr_raw_attr(region.get(), &base, nullptr, &size, 0), -FI_ETOOSMALL);
  Bytes raw(size);
  WEFT_CHECK(fi_mr_raw_attr(region.get(), &base, raw.data(), &size, 0));
  uint64_t mapped = 0;
  WEFT_CHECK(fi_mr_map_raw(*pair.a.domain, base, raw.data(), size, &mapped, 0));
  EXPECT_EQ(write_word(pair.a, pair.to_b, base, mapped), 0);
  EXPECT_EQ(word, 42U);
  EXPECT_EQ(fi_mr_unmap_key(*pair.a.domain, mapped), 0);
}

TEST_P(Regions, TheWholeAddressSpaceIsOneRegionWhoseHolesAreErrors) {
  const Pair pair(GetParam());
  const auto region = pair.b.domain->expose(nullptr, UINTPTR_MAX, key);
  uint64_t word = 0;
  EXPECT_EQ(write_word(pair.a, pair.to_b, address_of(&word), key), 0);
  EXPECT_EQ(word, 42U);
  // No process may map the first page.
  constexpr uint64_t unmapped = 64;
  for (const auto post : {post_write, post_read, post_sum}) {
    for (const size_t size : {size_t{8}, post == post_sum ? 64 : MiB}) {
      Bytes buffer(size);
      post(pair.a, {.buffer = buffer, .peer = pair.to_b, .address = unmapped, .key = key});
      EXPECT_EQ(pair.a.tx.next_error().error, FI_EFAULT) << size << " bytes";
    }
  }
  const Pages constant(4 * KiB);
  ASSERT_EQ(mprotect(constant.data(), constant.size(), PROT_READ), 0);
  EXPECT_EQ(write_word(pair.a, pair.to_b, address_of(constant.data()), key), FI_EFAULT);
  uint64_t addend = 8;
  post_sum(pair.a, {.buffer = bytes_of(addend), .peer = pair.to_b, .address = address_of(&word), .key = key});
  pair.a.tx.next();
  EXPECT_EQ(word, 50U);
}

TEST_P(Regions, NoPeerTouchesARegionOnceItIsClosed) {
  const Pair pair(GetParam());
  deliver(pair.a, pair.to_b, pair.b);
  Bytes local(8 * MiB, 1);
  for (const auto post : {post_write, post_read}) {
    for (const int turns : {0, 1, 3}) {
      const Pages memory(local.size());
      auto region = pair.b.domain->expose(memory, key);
      post(pair.a, {.buffer = local, .peer = pair.to_b, .key = key});
      for (int turn = 0; turn < turns; ++turn) {
        progress();
      }
      region.reset();
      ASSERT_EQ(mprotect(memory.data(), memory.size(), PROT_NONE), 0);
      const Completion ending = pair.a.tx.any();
      EXPECT_TRUE(ending.error == 0 || ending.error == FI_EKEYREJECTED) << ending;
      deliver(pair.a, pair.to_b, pair.b);
    }
  }
}

TEST_P(Regions, AWriteUnderWayDoesNotSpillIntoANewRegionWithTheSameKey) {
  const Pair pair(GetParam());
  deliver(pair.a, pair.to_b, pair.b);
  Bytes sent(32 * MiB, 1);
  const Pages first(sent.size());
  Bytes second(KiB);
  auto region = pair.b.domain->expose(first, key);
  post_write(pair.a, {.buffer = sent, .peer = pair.to_b, .key = key});
  WEFT_AWAIT(peek(first[0]) == 1);
  region.reset();
  region = pair.b.domain->expose(second, key);
  EXPECT_EQ(pair.a.tx.any().error, first.back() == 1 ? 0 : FI_EKEYREJECTED);
  EXPECT_TRUE(same_bytes(second, Bytes(KiB)));
}

TEST_P(Regions, AnAtomicOperandMayNotStraddleTwoPieces) {
  const Pair pair(GetParam());
  std::array<uint64_t, 3> words{};
  const std::array<iovec, 2> pieces{{{&words[2], 8}, {&words[0], 16}}};
  Owned<fid_mr> region;
  WEFT_CHECK(fi_mr_regv(*pair.b.domain, pieces.data(), 2, remote_access, 0, key, 0, Out(region), nullptr));
  std::array<uint64_t, 2> operands{1, 2};
  post_sum(pair.a, {.buffer = bytes_of(operands), .peer = pair.to_b, .address = 4, .key = key});
  EXPECT_EQ(pair.a.tx.next_error().error, FI_EINVAL);
  post_sum(pair.a, {.buffer = bytes_of(operands), .peer = pair.to_b, .key = key});
  pair.a.tx.next();
  EXPECT_EQ(words, (std::array<uint64_t, 3>{2, 0, 1}));
}

struct Offence {
  const char* name;
  uint64_t key;
  uint64_t address;
  int error;
  const char* cause;
};

constexpr uint64_t forbidden_key = 8;
constexpr uint64_t closed_key = 9;
constexpr size_t region_size = MiB;
constexpr std::array offences{
    Offence{"wrong key", 404, 0, FI_EKEYREJECTED, "key"},
    Offence{"closed region", closed_key, 0, FI_EKEYREJECTED, "key"},
    Offence{"over the end", key, region_size - 8, FI_EINVAL, "bounds"},
    Offence{"wrapping address", key, UINT64_MAX - 7, FI_EINVAL, "bounds"},
    Offence{"no access right", forbidden_key, 0, FI_EACCES, "access"},
};

TEST_P(Regions, ABadAccessFailsWithItsCauseAndChangesNothing) {
  const Bytes original = pattern(region_size);
  Bytes memory = original;
  for (const Offence& offence : offences) {
    for (const auto post : {post_write, post_read, post_sum}) {
      // A new pair each time, so that the bad access is also the first operation to the peer.
      const Pair pair(GetParam(), {.before_enable = counting(FI_READ | FI_WRITE)});
      fid_cntr* counter = pair.a.counters[0].get();
      const auto good = pair.b.domain->expose(memory, key);
      const auto forbidden =
          pair.b.domain->expose(memory, forbidden_key, post == post_read ? FI_REMOTE_WRITE : FI_REMOTE_READ);
      pair.b.domain->expose(memory, closed_key).reset();
      for (uint64_t round = 1; const size_t size : {size_t{16}, post == post_sum ? 64 : region_size}) {
        SCOPED_TRACE(testing::Message() << offence.name << ", " << size << " bytes, read " << (post == post_read)
                                        << ", atomic " << (post == post_sum));
        Bytes local(size, 1);
        post(pair.a, {local, pair.to_b, offence.address, offence.key, 0, context(1), 0});
        const Completion failure = pair.a.tx.next_error();
        EXPECT_EQ(failure.error, offence.error);
        EXPECT_EQ(failure.op_context, context(1));
        EXPECT_TRUE(mentions(failure.cause, offence.cause));
        EXPECT_TRUE(same_bytes(local, Bytes(size, 1)));

        post_read(pair.a, {.buffer = local, .peer = pair.to_b, .key = key});
        pair.a.tx.next();
        EXPECT_TRUE(same_bytes(local, std::span(original).first(size)));
        WEFT_AWAIT(fi_cntr_read(counter) == round);
        EXPECT_EQ(fi_cntr_readerr(counter), round++);
        ASSERT_TRUE(same_bytes(memory, original));
      }
    }
  }
}

TEST_P(Regions, OneBadPieceStopsTheWholeWrite) {
  const Pair pair(GetParam());
  Bytes memory(16);
  const auto region = pair.b.domain->expose(memory, key);
  Bytes sent = pattern(16);
  const iovec local{sent.data(), sent.size()};
  const std::array<fi_rma_iov, 2> targets{{{0, 8, key}, {8, 8, 404}}};
  const fi_msg_rma write{&local, nullptr, 1, pair.to_b, targets.data(), targets.size()};
  WEFT_POST(fi_writemsg(pair.a, &write, FI_REMOTE_CQ_DATA));
  EXPECT_EQ(pair.a.tx.next_error().error, FI_EKEYREJECTED);
  EXPECT_TRUE(pair.b.rx.stays_empty());
  EXPECT_TRUE(same_bytes(memory, Bytes(16)));
}

TEST_P(Regions, ARefusedInjectIsReportedWithoutAContext) {
  const Pair pair(GetParam(), {.before_enable = counting(FI_WRITE)});
  WEFT_POST(fi_inject_write(pair.a, "word", 4, pair.to_b, 0, 404));
  const Completion failure = pair.a.tx.next_error();
  EXPECT_EQ(failure.error, FI_EKEYREJECTED);
  EXPECT_EQ(failure.op_context, nullptr);
  WEFT_AWAIT(fi_cntr_readerr(pair.a.counters[0].get()) == 1);
  EXPECT_EQ(fi_cntr_read(pair.a.counters[0].get()), 0U);
}

class AuthorizationKeys : public OnPath {
 protected:
  static Endpoint open(const std::string& domain_key, const std::string& endpoint_key = "") {
    Info info = get_info();
    if (!domain_key.empty()) {
      set_auth_key(*info->domain_attr, domain_key);
    }
    if (!endpoint_key.empty()) {
      set_auth_key(*info->ep_attr, endpoint_key);
    }
    return Endpoint(std::make_shared<Domain>(std::move(info)));
  }

  static void expect_refusal(const Endpoint& from, const Endpoint& to) {
    post_receive(to, {});
    post_send(from, {.peer = from.insert(to.name()), .flags = FI_DELIVERY_COMPLETE});
    const Completion failure = from.tx.next_error();
    EXPECT_EQ(failure.error, FI_EACCES);
    EXPECT_TRUE(mentions(failure.cause, "key"));
    EXPECT_TRUE(to.rx.stays_empty());
  }

  PathSettings settings{GetParam()};
};
WEFT_ON_PATHS(AuthorizationKeys, shm_and_tcp);

TEST_P(AuthorizationKeys, OfDomainsMustBeEqual) {
  const Endpoint target = open("red job");
  expect_refusal(open("red jog"), target);
  expect_refusal(open(""), target);
  expect_refusal(target, open(""));
  const Endpoint origin = open("red job");
  deliver(origin, origin.insert(target.name()), target);
}

TEST_P(AuthorizationKeys, OfAnEndpointOverrideItsDomains) {
  const Endpoint target = open("red", "blue");
  expect_refusal(open("red"), target);
  const Endpoint origin = open("blue");
  deliver(origin, origin.insert(target.name()), target);
}

TEST_P(AuthorizationKeys, OfARegionAdmitOnlyEndpointsThatHoldThem) {
  const Endpoint target = open("red");
  const Endpoint origin = open("red");
  const fi_addr_t peer = origin.insert(target.name());
  for (std::string region_key : {"blue", "red"}) {
    uint64_t word = 0;
    const iovec piece{&word, sizeof word};
    const fi_mr_attr attr{&piece, 1,       remote_access,     0,
                          key,    nullptr, region_key.size(), reinterpret_cast<uint8_t*>(region_key.data())};
    Owned<fid_mr> region;
    WEFT_CHECK(fi_mr_regattr(*target.domain, &attr, 0, Out(region)));
    EXPECT_EQ(write_word(origin, peer, 0, key), region_key == "red" ? 0 : FI_EACCES);
    EXPECT_EQ(word, region_key == "red" ? 42U : 0U);
  }
}

}  // namespace
}  // namespace weft::test
