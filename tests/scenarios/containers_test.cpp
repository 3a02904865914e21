// Ranks in containers: apart in their namespaces, short of /dev/shm, or refused system calls.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <fstream>

#include "scenarios/job.hpp"

namespace weft::test {
namespace {

class Containers : public Scenario {
 protected:
  /// Runs a job on this node, and expects each rank's own report to show that path and not the other.
  static void expect_path(Path path, size_t ranks, const std::function<void(const Rank&)>& body) {
    const Setting reporting("FI_WEFT_REPORT", "1");
    const StderrCapture errors;
    run_job(std::vector<std::string>(ranks), body);
    EXPECT_EQ(occurrences(errors.text(), " shm: "), path == Path::shm ? ranks : 0) << errors.text();
    EXPECT_EQ(occurrences(errors.text(), " tcp: "), path == Path::tcp ? ranks : 0) << errors.text();
  }

  /// Moves 16 MiB by send, write and read between two ranks, before and after `midway`.
  static void move_large(
      const Rank& rank, const std::function<void()>& midway = [] {}) {
    constexpr size_t size = sanitized ? 2 * MiB : 16 * MiB;
    const LogCapture log;
    const Endpoint endpoint;
    rank.meet(endpoint);
    const Bytes written = pattern(size);
    Bytes memory(size);
    const auto region = endpoint.domain->expose(memory, served_key);
    for (int round = 0; round < 2; ++round) {
      all_to_all(rank, endpoint, size);
      Bytes read(size);
      const fi_addr_t peer = 1 - rank.index;
      WEFT_POST(fi_write(endpoint, &written[round], size - 1, nullptr, peer, 0, served_key, nullptr));
      WEFT_POST(fi_read(endpoint, &read[round], size - 1, nullptr, peer, 0, served_key, nullptr));
      endpoint.tx.drain(2);
      EXPECT_TRUE(same_bytes(std::span(read).subspan(round, size - 1), std::span(written).subspan(round, size - 1)));
      rank.gather("", true);  // The other rank's accesses may still need this one.
      if (round == 0) {
        midway();
      }
    }
    EXPECT_LE(occurrences(log.text(), "\n"), 1U) << log.text();
  }
};

TEST_F(Containers, SixteenRanksNeedNoDevShm) {
  for (const char* script : {"mount -t tmpfs -o size=64m tmpfs /dev/shm",
                             "mount -t tmpfs -o size=4k tmpfs /dev/shm && fallocate -l 4k /dev/shm/filler",
                             "mount -t tmpfs -o ro tmpfs /dev/shm", "mount -t tmpfs tmpfs /dev"}) {
    SCOPED_TRACE(script);
    const Child container([&](const Channel&) {
      require(unshare(CLONE_NEWNS), "unshare");
      ASSERT_EQ(system(script), 0);
      expect_path(Path::shm, 16, [](const Rank& rank) { all_to_all(rank); });
    });
  }
}

TEST_F(Containers, DevShmMayFillUpInMidRunAndNothingIsPutThere) {
  const Child container([](const Channel&) {
    require(unshare(CLONE_NEWNS), "unshare");
    require(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m"), "mount");
    expect_path(Path::shm, 2, [](const Rank& rank) {
      move_large(rank, [&] {
        if (rank.index == 0) {
          EXPECT_EQ(system("test -z \"$(ls -A /dev/shm)\" && fallocate -l 1m /dev/shm/filler"), 0);
        }
      });
    });
  });
}

TEST_F(Containers, RefusedCrossMemoryCallsAndBarriersCostAtMostOneNotice) {
  for (const int error : {EPERM, ENOSYS}) {
    SCOPED_TRACE(error);
    expect_path(Path::shm, 2, [&](const Rank& rank) {
      refuse_system_calls({SYS_process_vm_readv, SYS_process_vm_writev, SYS_membarrier}, error);
      move_large(rank);
    });
  }
}

TEST_F(Containers, ASleeperIsWokenWhicheverSideIsRefusedMembarrier) {
  const auto refuse = [] { refuse_system_calls({SYS_membarrier}, EPERM); };
  for (const bool sleeper_is_refused : {false, true}) {
    const Server sleeper("", {}, [&] { sleeper_is_refused ? refuse() : void(); });
    const Child waker([&](const Channel&) {
      sleeper_is_refused ? void() : refuse();
      const Endpoint endpoint;
      Conversation conversation(endpoint, sleeper);
      for (int round = 0; round < 20; ++round) {
        conversation.round();
        doze(round * 200us);
      }
    });
  }
}

TEST_F(Containers, WithoutMemfdRanksFallBackToTcp) {
  expect_path(Path::tcp, 2, [](const Rank& rank) {
    if (rank.index == 0) {
      refuse_system_calls({SYS_memfd_create}, ENOSYS);
    }
    all_to_all(rank);
  });
}

/// Leaves this process root in name only, so that the kernel's checks on cross-memory calls apply to it.
void drop_capabilities() {
  std::array<uint32_t, 2> header{0x20080522, 0};  // _LINUX_CAPABILITY_VERSION_3, for this thread.
  std::array<uint32_t, 6> none{};
  require(syscall(SYS_capset, header.data(), none.data()), "capset");
}

TEST_F(Containers, ARankMayBecomeNonDumpableInMidRun) {
  expect_path(Path::shm, 2, [](const Rank& rank) {
    drop_capabilities();
    move_large(rank, [&] { require(prctl(PR_SET_DUMPABLE, rank.index), "prctl"); });
  });
}

TEST_F(Containers, TwoHostNamesOnOneNodeShareMemory) {
  expect_path(Path::shm, 2, [](const Rank& rank) {
    require(unshare(CLONE_NEWUTS), "unshare");
    require(sethostname(rank.index == 0 ? "one" : "two", 3), "sethostname");
    all_to_all(rank);
  });
}

// ThreadSanitizer runs a thread of its own, and a process with threads cannot enter a new user or pid namespace.
#ifndef __SANITIZE_THREAD__

TEST_F(Containers, RanksInUserNamespacesOfTheirOwnShareMemory) {
  expect_path(Path::shm, 4, [](const Rank& rank) {
    require(unshare(CLONE_NEWUSER), "unshare");
    all_to_all(rank);
  });
}

TEST_F(Containers, TwoUsersWhoBothLookLikeNobodyShareNoMemory) {
  uid_t mapped_users = 0;
  std::ifstream("/proc/self/uid_map") >> mapped_users >> mapped_users >> mapped_users;
  if (mapped_users == 1) {
    WEFT_SKIP("this test needs root, to be two users");
  }
  expect_path(Path::tcp, 2, [](const Rank& rank) {
    require(setuid(static_cast<uid_t>(1000 + rank.index)), "setuid");
    require(unshare(CLONE_NEWUSER), "unshare");
    all_to_all(rank);
  });
}

TEST_F(Containers, UnderOneHostNameOnlyAnotherNetworkNamespaceMeansTcp) {
  constexpr std::array kinds{CLONE_NEWPID, CLONE_NEWIPC, CLONE_NEWNS, CLONE_NEWNET};
  std::string other_node;
  std::ifstream("/run/weft/n2") >> other_node;
  for (unsigned combination = 0; combination < 1U << kinds.size(); ++combination) {
    int apart = 0;
    for (size_t i = 0; i < kinds.size(); ++i) {
      apart |= (combination >> i & 1) != 0 ? kinds.at(i) : 0;
    }
    SCOPED_TRACE(::testing::Message() << "namespaces 0x" << std::hex << apart);
    expect_path((apart & CLONE_NEWNET) != 0 ? Path::tcp : Path::shm, 2, [&](const Rank& rank) {
      if (rank.index == 1) {
        if ((apart & CLONE_NEWNET) != 0) {
          require(setns(open(("/proc/" + other_node + "/ns/net").c_str(), O_RDONLY), CLONE_NEWNET), "setns");
        }
        require(unshare(apart & ~CLONE_NEWNET), "unshare");
      }
      // A new pid namespace holds only the children of the process that made it.
      const Child inside([&](const Channel&) { all_to_all(rank); });
    });
  }
}

TEST_F(Containers, RanksThatAreBothPidOneNeverCopyFromThemselves) {
  expect_path(Path::shm, 2, [](const Rank& rank) {
    require(unshare(CLONE_NEWPID), "unshare");
    const Child inside([&](const Channel&) {
      ASSERT_EQ(getpid(), 1);
      all_to_all(rank);
    });
  });
}

#endif

}  // namespace
}  // namespace weft::test
