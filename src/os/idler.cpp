#include "os/idler.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <thread>

namespace weft::os {
namespace {

using namespace std::chrono_literals;

constexpr int interval_max = 1024;
// Short enough that pollers which all wait this long do not take each other for computing.
constexpr int interval_beside_computing = 256;

// Polls that are further apart have work between them, or the time slices of many other processes.
constexpr Duration waiting_gap_max = 10ms;

std::atomic<Duration::rep> waited = 0;

}  // namespace

Duration Idler::waiting_time() { return Duration(waited.load(std::memory_order_relaxed)); }

[[gnu::noinline]] void Idler::count_waiting(bool was_uninterrupted) {
  const Time now = Clock::now();
  const Duration gap = now - last_time_.load(std::memory_order_relaxed);
  last_time_.store(now, std::memory_order_relaxed);
  if (was_uninterrupted && gap < waiting_gap_max) {
    waited.fetch_add(gap.count(), std::memory_order_relaxed);
  }
}

// A yield pays when the core goes to others that poll and yield too. One that returns at once found nobody, and one
// that lasts a time slice found somebody computing; after either, the next can be further off.
void Idler::yield() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  // An MPI library may yield between polls itself, and a second yield would only make it miss its turn.
  if (switches_.exchange(usage.ru_nivcsw, std::memory_order_relaxed) < usage.ru_nivcsw) {
    return;
  }
  const Time before = Clock::now();
  std::this_thread::yield();
  const Duration away = Clock::now() - before;
  const int interval = interval_.load(std::memory_order_relaxed);
  const int next = away > 2ms ? interval_beside_computing : away > 2us ? interval / 32 : 2 * interval;
  interval_.store(std::clamp(next, 1, interval_max), std::memory_order_relaxed);
  switches_.store(usage.ru_nivcsw + 1, std::memory_order_relaxed);
}

}  // namespace weft::os
