#include "ofi/waiting.hpp"

#include <algorithm>
#include <functional>

#include "ofi/completion_queue.hpp"
#include "ofi/counter.hpp"

namespace weft::ofi {
namespace {

int wait_for_news(fid_wait* fid, int timeout_ms) {
  WaitSet& set = WaitSet::of(fid);
  return set.wait(timeout_ms, Waitable::OnSignal::go_on, [&] { return set.has_news(); }) ? 0 : -FI_ETIMEDOUT;
}

int poll_members(fid_poll* set, void** contexts, int count) {
  return PollSet::of(set).poll(required(contexts, count, "context"));
}
int add_member(fid_poll* set, fid* object, uint64_t /*flags*/) { return PollSet::of(set).add(object); }
int remove_member(fid_poll* set, fid* object, uint64_t /*flags*/) { return PollSet::of(set).remove(object); }

fi_ops_wait wait_operations{.size = sizeof(fi_ops_wait), .wait = guarded<wait_for_news>};
fi_ops_poll poll_operations{.size = sizeof(fi_ops_poll),
                            .poll = guarded<poll_members>,
                            .poll_add = guarded<add_member>,
                            .poll_del = guarded<remove_member>};

}  // namespace

WaitSet::WaitSet(Fabric& fabric, const fi_wait_attr& attributes)
    : Object(FI_CLASS_WAIT, nullptr), Waitable(attributes.wait_obj, nullptr), fabric_(fabric) {
  ops = &wait_operations;
}

void WaitSet::add(Waitable& member) {
  member.hand_over();  // Somebody may be asleep on the set already.
  const std::lock_guard lock(mutex_);
  members_.push_back(&member);
  ++users;
}

void WaitSet::remove(Waitable& member) {
  const std::lock_guard lock(mutex_);
  users -= static_cast<int>(std::erase(members_, &member));
}

bool WaitSet::any(bool (Waitable::*question)()) {
  const std::lock_guard lock(mutex_);
  return std::count_if(members_.begin(), members_.end(), [&](Waitable* member) { return (member->*question)(); }) != 0;
}

void WaitSet::idle() {
  const std::lock_guard lock(mutex_);
  std::for_each(members_.begin(), members_.end(), std::mem_fn(&Waitable::idle));
}

void WaitSet::hand_over() {
  const std::lock_guard lock(mutex_);
  std::for_each(members_.begin(), members_.end(), std::mem_fn(&Waitable::hand_over));
}

struct PollSet::Member {
  struct fid* object;
  Use<CompletionQueue> queue;
  Use<Counter> counter;
  uint64_t count_seen = 0;
};

PollSet::PollSet(Domain& domain) : Object(FI_CLASS_POLL, nullptr), domain_(domain) { ops = &poll_operations; }

PollSet::~PollSet() = default;

int PollSet::poll(std::span<void*> contexts) {
  const std::lock_guard lock(mutex_);
  // Every member makes progress before any is checked, since one member's progress may bring news for another.
  bool worked = false;
  for (const Member& member : members_) {
    worked |= Waitable::from(member.object)->progress();
  }
  size_t found = 0;
  for (Member& member : members_) {
    if (found == contexts.size()) {
      break;
    }
    Waitable& waitable = *Waitable::from(member.object);
    const uint64_t count = member.counter ? member.counter->total() : 0;
    if (member.queue ? waitable.has_news() : std::exchange(member.count_seen, count) != count) {
      contexts[found++] = member.object->context;
    } else if (!worked) {
      waitable.idle();
    }
  }
  return static_cast<int>(found);
}

int PollSet::add(struct fid* object) {
  Member member{object};
  if (CompletionQueue* const queue = CompletionQueue::from(object)) {
    member.queue = Use(*queue);
  } else {
    member.counter = Use(required(Counter::from(object), "the completion queue or counter"));
    member.count_seen = member.counter->total();
  }
  const std::lock_guard lock(mutex_);
  members_.push_back(std::move(member));
  return 0;
}

int PollSet::remove(struct fid* object) {
  const std::lock_guard lock(mutex_);
  return std::erase_if(members_, [&](const Member& member) { return member.object == object; }) != 0 ? 0 : -FI_ENOENT;
}

int try_wait(std::span<fid*> objects) {
  for (fid* object : objects) {
    Waitable& waitable = required(Waitable::from(object), "the queue, counter or wait set");
    if (waitable.has_news()) {
      return -FI_EAGAIN;
    }
    waitable.hand_over();
    waitable.alarm()->arm_descriptor();
  }
  // Only now, since objects may share an alarm.
  return std::any_of(objects.begin(), objects.end(), [](fid* object) { return Waitable::from(object)->has_news(); })
             ? -FI_EAGAIN
             : 0;
}

}  // namespace weft::ofi
