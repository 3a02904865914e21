// Which connected contexts share a worker, and what they must not inherit from each other.
#include "core/domain.hpp"

#include <gtest/gtest.h>

#include <set>
#include <thread>

#include "sim/world.hpp"

namespace weft::core {
namespace {

class SharedWorkers : public testing::Test {
 protected:
  std::shared_ptr<Worker> worker_for(const void* affinity, const Config& config = {}) {
    return domain.connected_worker(service, config, affinity, nullptr);
  }

  sim::World world{1};
  sim::Host host{world, 1};
  std::shared_ptr<link::Service> service = std::make_shared<link::Service>(host, host.make_poller(), [] {});
  Domain domain;
};

TEST_F(SharedWorkers, NeedTheSameQueueKeyAndUseOfCrossMemory) {
  const auto first = worker_for(&world);
  EXPECT_EQ(worker_for(&world), first);
  EXPECT_NE(worker_for(&host), first);
  EXPECT_NE(worker_for(&world, {.auth = {1}}), first);
  EXPECT_NE(worker_for(&world, {.link = {.cross_memory = false}}), first);
}

TEST_F(SharedWorkers, AreFewHoweverManyQueuesThereAreAndEachQueueKeepsToOne) {
  const std::vector<uint64_t> queues(10'000);
  std::set<std::shared_ptr<Worker>> workers;
  for (const uint64_t& queue : queues) {
    ASSERT_EQ(*workers.insert(worker_for(&queue)).first, worker_for(&queue));
  }
  EXPECT_EQ(workers.size(), 4 * std::thread::hardware_concurrency());
}

TEST_F(SharedWorkers, ForgetARegionThatWasClosedWhileNoContextRanOnThem) {
  const auto worker = worker_for(&world);
  const auto region = std::make_shared<Region>();
  region->access = FI_REMOTE_WRITE;
  domain.regions.add(region, false);
  domain.add(*worker, true);
  ASSERT_EQ(worker->regions().find(region->key), region.get());
  domain.remove(*worker, true);
  domain.close_region(*region);
  domain.add(*worker, true);
  EXPECT_EQ(worker->regions().find(region->key), nullptr);
  domain.remove(*worker, true);
}

}  // namespace
}  // namespace weft::core
