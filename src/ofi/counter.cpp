#include "ofi/counter.hpp"

#include <cstring>

namespace weft::ofi {
namespace {

template <bool errors>
uint64_t read_count(fid_cntr* counter) {
  return Counter::of(counter).read(errors);
}

template <bool errors, bool relative>
int change_count(fid_cntr* counter, uint64_t amount) {
  Counter::of(counter).change(errors, amount, relative);
  return 0;
}

int wait_for_count(fid_cntr* counter, uint64_t threshold, int timeout_ms) {
  return Counter::of(counter).wait_for(threshold, timeout_ms);
}

bool counts_bytes(const fi_cntr_attr& attributes) {
  int events = 0;
  std::memcpy(&events, &attributes.events, sizeof events);  // It may be out of the enumeration's range.
  if ((events != FI_CNTR_EVENTS_COMP && events != counter_events_bytes) || attributes.flags != 0) {
    throw Error(FI_EINVAL, "a counter counts FI_CNTR_EVENTS_COMP or FI_CNTR_EVENTS_BYTES, and has no flags");
  }
  return events == counter_events_bytes;
}

fi_ops_cntr counter_operations{.size = sizeof(fi_ops_cntr),
                               .read = read_count<false>,
                               .readerr = read_count<true>,
                               .add = guarded<change_count<false, true>>,
                               .set = guarded<change_count<false, false>>,
                               .wait = guarded<wait_for_count>,
                               .adderr = guarded<change_count<true, true>>,
                               .seterr = guarded<change_count<true, false>>};

}  // namespace

Counter::Counter(Domain& domain, const fi_cntr_attr& attributes, void* context)
    : Object(FI_CLASS_CNTR, context),
      Waitable(attributes.wait_obj, attributes.wait_set),
      domain(domain),
      counter(std::make_shared<core::Counter>(alarm(), domain.core.triggers, counts_bytes(attributes))),
      progress_set(domain.core) {
  ops = &counter_operations;
  join_set();
}

int Counter::control(int command, void* argument) {
  if (command == FI_GETOPSFLAG) {
    required(static_cast<uint64_t*>(argument), "arg") = flags_;
  } else if (command == FI_SETOPSFLAG) {
    flags_ = required(static_cast<uint64_t*>(argument), "arg");
  } else {
    return control_wait(command, argument);
  }
  return 0;
}

void Counter::check_unused() {
  domain->core.triggers.review();
  core::Counter* const own = counter.get();
  if (domain->core.triggers.any([&](const core::Counter& watched, const core::Triggers::Trigger& trigger) {
        return &watched == own || trigger.affected == own;
      })) {
    throw Error(FI_EBUSY, "cannot close a counter that triggered work still needs");
  }
}

bool Counter::progress() {
  bool worked = progress_set.progress();
  if (serves_region.load(std::memory_order_relaxed)) {
    worked |= domain->core.targets().progress();
  }
  return worked;
}

void Counter::hand_over() {
  progress_set.hand_over();
  if (serves_region.load(std::memory_order_relaxed)) {
    domain->core.targets().hand_over();
  }
}

bool Counter::has_news() {
  counter->synchronize();
  const bool has_successes = tell(false);
  return tell(true) || has_successes;
}

// Records that the application has seen the current count of errors, or of successes. True if that count has changed
// since it last saw it.
bool Counter::tell(bool errors) {
  const uint64_t count = errors ? counter->errors() : counter->successes();
  std::atomic<uint64_t>& told = told_[errors ? 1 : 0];
  return told.load(std::memory_order_relaxed) != count && told.exchange(count) != count;
}

uint64_t Counter::read(bool errors) {
  const auto current = [&] { return errors ? counter->errors() : counter->successes(); };
  std::atomic<uint64_t>& told = told_[errors ? 1 : 0];
  try {
    if (!progress() && current() == told.load(std::memory_order_relaxed)) {
      idle();
    }
  } catch (const std::exception& error) {
    report(error);  // The call has no way to fail, and the count is right all the same.
  }
  const uint64_t count = current();
  told.store(count, std::memory_order_relaxed);
  if (errors) {
    errors_seen_.store(count, std::memory_order_relaxed);
  }
  return count;
}

void Counter::change(bool errors, uint64_t amount, bool relative) {
  core::Triggers& triggers = domain->core.triggers;
  if (relative) {
    counter->add(amount, errors);
    triggers.run();
    return;
  }
  triggers.review();  // What the old value has made due must not be lost to the new one.
  counter->set(amount, errors);
  if (errors) {
    errors_seen_.store(std::min(errors_seen_.load(std::memory_order_relaxed), amount), std::memory_order_relaxed);
  }
  triggers.review();
}

// An error from before the call counts too, unless the application has seen it: the threshold may never come.
int Counter::wait_for(uint64_t threshold, int timeout_ms) {
  const uint64_t errors_before = counter->errors();
  const bool has_unseen_errors = errors_before > errors_seen_.load(std::memory_order_relaxed);
  int result = -FI_ETIMEDOUT;
  const auto is_done = [&] {
    counter->synchronize();
    const uint64_t errors = counter->errors();
    if (counter->successes() >= threshold) {
      result = 0;
    } else if (has_unseen_errors || errors != errors_before) {
      errors_seen_.store(errors, std::memory_order_relaxed);
      result = -FI_EAVAIL;
    }
    return result != -FI_ETIMEDOUT;
  };
  if (counter->successes() >= threshold) {
    progress();
    return 0;
  }
  wait(timeout_ms, OnSignal::go_on, is_done);
  return result;
}

}  // namespace weft::ofi
