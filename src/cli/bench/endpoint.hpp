#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <sched.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/bench/trial.hpp"

namespace weft::cli::bench {

/// The providers that offer tagged messages on an RDM endpoint here.
std::vector<std::string> installed_providers();

/// How a peer names registered memory.
struct RemoteRegion {
  uint64_t address = 0;
  uint64_t key = 0;
};

/// An RDM endpoint with a fabric, domain, address vector and completion queue of its own. The operations are inline
/// and the same for every provider: each retries until it is accepted, and drain() waits for all that were.
class Endpoint {
 public:
  /// `source` is the IP address to use, or empty to leave that to the provider. At most `depth` operations are
  /// outstanding between two calls of drain().
  Endpoint(const Trial& trial, const std::string& source, size_t depth);

  std::string name() const;
  fi_addr_t insert(const std::string& name);
  bool injects(size_t size) const { return size <= inject_size_; }

  /// The descriptor for local use of the memory, which is registered only if the provider needs that.
  void* describe(std::span<std::byte> memory);
  RemoteRegion expose(std::span<std::byte> memory);

  /// With more busy ranks than cores, an empty poll has to give the core away.
  void set_yielding(bool yielding) { yielding_ = yielding; }

  void inject(fi_addr_t peer, const void* buffer, size_t size, uint64_t tag) {
    retry("fi_tinject", [&] { return fi_tinject(endpoint_.get(), buffer, size, peer, tag); });
  }

  void send(fi_addr_t peer, const void* buffer, size_t size, void* descriptor, uint64_t tag) {
    post("fi_tsend",
         [&](void* context) { return fi_tsend(endpoint_.get(), buffer, size, descriptor, peer, tag, context); });
  }

  void receive(void* buffer, size_t size, void* descriptor, uint64_t tag, uint64_t ignore = 0) {
    size_t refusals = 0;
    post("fi_trecv", [&](void* context) {
      if (++refusals == max_receive_refusals) [[unlikely]] {
        refuse_receives();
      }
      return fi_trecv(endpoint_.get(), buffer, size, descriptor, FI_ADDR_UNSPEC, tag, ignore, context);
    });
  }

  void write(fi_addr_t peer, const void* buffer, size_t size, void* descriptor, RemoteRegion target) {
    post("fi_write", [&](void* context) {
      return fi_write(endpoint_.get(), buffer, size, descriptor, peer, target.address, target.key, context);
    });
  }

  void read(fi_addr_t peer, void* buffer, size_t size, void* descriptor, RemoteRegion target) {
    post("fi_read", [&](void* context) {
      return fi_read(endpoint_.get(), buffer, size, descriptor, peer, target.address, target.key, context);
    });
  }

  void fetch_add(fi_addr_t peer, const void* operand, void* result, void* descriptor, RemoteRegion target) {
    post("fi_fetch_atomic", [&](void* context) {
      return fi_fetch_atomic(endpoint_.get(), operand, 1, descriptor, result, descriptor, peer, target.address,
                             target.key, FI_UINT64, FI_SUM, context);
    });
  }

  void poll() {
    const auto count = fi_cq_read(queue_.get(), completions_.data(), completions_.size());
    if (count > 0) {
      completed_ += static_cast<size_t>(count);
    } else if (count != -FI_EAGAIN && count != 0) [[unlikely]] {
      fail_poll(count);
    } else if (yielding_) {
      ::sched_yield();
    }
  }

  void drain() {
    while (completed_ < posted_) {
      poll();
    }
    completed_ = posted_ = 0;
  }

 private:
  struct Close {
    void operator()(fi_info* info) const;
    template <typename Object>
    void operator()(Object* object) const {
      fi_close(&object->fid);
    }
  };
  template <typename Object>
  using Owned = std::unique_ptr<Object, Close>;

  /// Nothing is sent before the receives are posted, so a full receive queue would stay full.
  static constexpr size_t max_receive_refusals = 1000;

  template <typename Call>
  void retry(const char* name, Call call) {
    for (auto result = call(); result != 0; result = call()) {
      if (result != -FI_EAGAIN) {
        fail(name, result);
      }
      poll();
    }
  }

  template <typename Call>
  void post(const char* name, Call call) {
    retry(name, [&] { return call(&contexts_[posted_]); });
    ++posted_;
  }

  fid_mr* register_memory(std::span<std::byte> memory, uint64_t access);
  [[noreturn]] static void fail(const char* call, ssize_t error);
  [[noreturn]] void fail_poll(ssize_t error);
  [[noreturn]] void refuse_receives() const;

  std::vector<fi_context2> contexts_;
  Owned<fi_info> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> addresses_;
  Owned<fid_cq> queue_;
  std::vector<Owned<fid_mr>> regions_;
  Owned<fid_ep> endpoint_;
  size_t inject_size_ = 0;
  size_t posted_ = 0;
  size_t completed_ = 0;
  bool yielding_ = true;
  std::array<fi_cq_tagged_entry, 64> completions_{};
};

}  // namespace weft::cli::bench
