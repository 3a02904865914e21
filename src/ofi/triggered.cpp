// fi_trigger(3): operations that wait for a counter, and the deferred work queue.
#include <vector>

#include "link/kernel/kernel_network.hpp"
#include "ofi/transfers.hpp"

namespace weft::ofi {
namespace {

using core::Triggers;
using link::Failure;

/// Keeps a list beyond the call that gave it.
template <typename T>
void keep(std::span<const T>& list, std::vector<T>& storage) {
  storage.assign(list.begin(), list.end());
  list = storage;
}

struct HeldRequest {
  core::Request work;
  std::array<std::vector<iovec>, 3> lists;
  std::vector<core::wire::Segment> remote;
  std::vector<std::byte> injected;

  explicit HeldRequest(const core::Request& request) : work(request) {
    keep(work.local, lists[0]);
    keep(work.compare, lists[1]);
    keep(work.result, lists[2]);
    keep(work.remote, remote);
    if ((work.flags & FI_INJECT) == 0 || work.kind == core::Request::Kind::read) {
      return;
    }
    injected.resize(2 * work.size);
    std::byte* next = injected.data();
    for (auto* list : {&lists[0], &lists[1]}) {
      for (iovec& part : *list) {
        link::copy_bytes(next, static_cast<const std::byte*>(part.iov_base), part.iov_len);
        part.iov_base = std::exchange(next, next + part.iov_len);
      }
    }
  }
  ssize_t start(core::Context& owner) const { return owner.transmit(work); }
};

struct HeldReceive {
  core::ReceiveRequest work;
  std::vector<iovec> buffers;

  explicit HeldReceive(const core::ReceiveRequest& request) : work(request) { keep(work.buffers, buffers); }
  ssize_t start(core::Context& owner) const { return owner.receive(work); }
};

Counter& counter_of(fid_cntr* fid, const Domain& domain) {
  Counter* const counter = Counter::from(reinterpret_cast<struct fid*>(fid));
  if (counter == nullptr || &*counter->domain != &domain) {
    throw Error(FI_EINVAL, "triggered work needs counters of its own domain");
  }
  return *counter;
}

template <typename Held>
ssize_t hold(Endpoint& endpoint, const std::shared_ptr<Held>& held) {
  Domain& domain = *Endpoint::live(&endpoint.fid).domain;
  core::CompletionRequest& completion = held->work.completion;
  fi_trigger_threshold condition{};
  std::shared_ptr<core::Counter> completion_counter;
  if ((held->work.flags & deferred) != 0) {
    const auto& work = *static_cast<fi_deferred_work*>(completion.context);
    condition = {work.triggering_cntr, work.threshold};
    completion_counter = work.completion_cntr != nullptr ? counter_of(work.completion_cntr, domain).counter : nullptr;
    completion.counter = completion_counter.get();
    completion.entry = completion.counted = (held->work.flags & FI_COMPLETION) != 0;
  } else {
    const auto& context = required(static_cast<fi_triggered_context*>(completion.context), "the triggered context");
    if (context.event_type != FI_TRIGGER_THRESHOLD) {
      throw Error(FI_ENOSYS, "the only trigger is FI_TRIGGER_THRESHOLD");
    }
    condition = context.trigger.threshold;
  }
  core::Context& owner = *endpoint.core;
  if (completion_counter) {
    owner.retain(completion_counter);
  }
  const auto act = [&owner, held](bool cancelled) {
    int code = FI_ECANCELED;
    try {
      code = cancelled ? code : static_cast<int>(-held->start(owner));
    } catch (const std::exception& error) {
      code = -report(error);
    }
    if (code != 0) {
      owner.fail(held->work, Failure::plain(code));
    }
  };
  domain.core.triggers.add(
      link::kernel::service(), *counter_of(condition.cntr, domain).counter, condition.threshold,
      {&endpoint.base(), completion.context, completion.counter, act, (held->work.flags & deferred) != 0});
  return 0;
}

ssize_t queue_counter_work(Domain& domain, fi_deferred_work& work) {
  const fi_op_cntr& change = required(work.op.cntr, "op");
  if (work.completion_cntr != nullptr) {
    throw Error(FI_EINVAL, "an operation on a counter has no completion counter");
  }
  core::Counter* const counter = counter_of(change.cntr, domain).counter.get();
  const auto act = [counter, value = change.value, adds = work.op_type == FI_OP_CNTR_ADD](bool /*cancelled*/) {
    adds ? counter->add(value, false) : counter->set(value, false);
  };
  domain.core.triggers.add(link::kernel::service(), *counter_of(work.triggering_cntr, domain).counter, work.threshold,
                           {nullptr, &work, counter, act});
  return 0;
}

/// Makes the call that `given` describes, with the work as its context.
template <typename Operation, typename Call>
ssize_t queue_transfer(fi_deferred_work& work, Operation* given, Call call) {
  Operation operation = required(given, "op");
  required(Endpoint::from(reinterpret_cast<fid*>(operation.ep)), "ep");
  operation.msg.context = &work;
  return call(operation, operation.flags | FI_TRIGGER | deferred);
}

ssize_t queue_work(Domain& domain, fi_deferred_work& work) {
  const auto with = [&](auto* operation, auto call) {
    return queue_transfer(work, operation, [&](auto& op, uint64_t flags) { return call(op.ep, &op.msg, flags); });
  };
  switch (work.op_type) {
    case FI_OP_RECV:
      return with(work.op.msg, fi_recvmsg);
    case FI_OP_SEND:
      return with(work.op.msg, fi_sendmsg);
    case FI_OP_TRECV:
      return with(work.op.tagged, fi_trecvmsg);
    case FI_OP_TSEND:
      return with(work.op.tagged, fi_tsendmsg);
    case FI_OP_READ:
      return with(work.op.rma, fi_readmsg);
    case FI_OP_WRITE:
      return with(work.op.rma, fi_writemsg);
    case FI_OP_ATOMIC:
      return with(work.op.atomic, fi_atomicmsg);
    case FI_OP_FETCH_ATOMIC:
      return queue_transfer(work, work.op.fetch_atomic, [](auto& op, uint64_t flags) {
        return fi_fetch_atomicmsg(op.ep, &op.msg, op.fetch.msg_iov, nullptr, op.fetch.iov_count, flags);
      });
    case FI_OP_COMPARE_ATOMIC:
      return queue_transfer(work, work.op.compare_atomic, [](auto& op, uint64_t flags) {
        return fi_compare_atomicmsg(op.ep, &op.msg, op.compare.msg_iov, nullptr, op.compare.iov_count, op.fetch.msg_iov,
                                    nullptr, op.fetch.iov_count, flags);
      });
    case FI_OP_CNTR_SET:
    case FI_OP_CNTR_ADD:
      return queue_counter_work(domain, work);
    default:
      return -FI_ENOSYS;
  }
}

}  // namespace

ssize_t trigger(Endpoint& endpoint, const core::Request& request) {
  return hold(endpoint, std::make_shared<HeldRequest>(request));
}

ssize_t trigger(Endpoint& endpoint, const core::ReceiveRequest& request) {
  return hold(endpoint, std::make_shared<HeldReceive>(request));
}

int control_deferred_work(Domain& domain, int command, void* argument) {
  Triggers& triggers = domain.core.triggers;
  switch (command) {
    case FI_QUEUE_WORK:
      return static_cast<int>(queue_work(domain, required(static_cast<fi_deferred_work*>(argument), "arg")));
    case FI_CANCEL_WORK: {
      const auto is_it = [&](const core::Counter& /*any*/, const Triggers::Trigger& trigger) {
        return trigger.context == argument;
      };
      return triggers.cancel(is_it, false, 1) != 0 ? 0 : -FI_ENOENT;
    }
    case FI_FLUSH_WORK: {
      // The manual does not say how the one counter is named: as itself, or as that of some work.
      Counter* only = Counter::from(static_cast<fid*>(argument));
      if (argument != nullptr && only == nullptr) {
        only = &counter_of(static_cast<fi_deferred_work*>(argument)->triggering_cntr, domain);
      }
      triggers.cancel(
          [&](const core::Counter& watched, const Triggers::Trigger& trigger) {
            return trigger.is_deferred && (only == nullptr || &watched == only->counter.get());
          },
          false);
      return 0;
    }
    default:
      return -FI_ENOSYS;
  }
}

}  // namespace weft::ofi
