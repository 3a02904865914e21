#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

/// Throws, which fails the test, if a libfabric call returns an error. Otherwise yields the call's result.
#define WEFT_CHECK(call) ::weft::test::check((call), #call)

namespace weft::test {

ssize_t check(ssize_t result, const char* call);

/// Closes a libfabric object, and fails the test if that is refused.
void close_fid(fid* object);

struct Release {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
  template <typename Object>
  void operator()(Object* object) const {
    close_fid(&object->fid);
  }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Release>;
using Info = Owned<fi_info>;

/// Lets a C call fill an owner, like C++23's std::out_ptr: `fi_av_open(domain, &attr, Out(av), nullptr)`.
template <typename Object>
class Out {
 public:
  explicit Out(Owned<Object>& owner) : owner_(owner) {}
  Out(const Out&) = delete;
  ~Out() { owner_.reset(object_); }
  operator Object**() { return &object_; }

 private:
  Owned<Object>& owner_;
  Object* object_ = nullptr;
};

inline constexpr uint32_t api_version = FI_VERSION(1, 17);
inline constexpr uint64_t usual_caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE;
inline constexpr uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;

class Endpoint;

/// What a test asks of fi_getinfo, and how its endpoint is put together.
struct Options {
  uint64_t caps = usual_caps;
  fi_ep_type type = FI_EP_RDM;
  fi_progress progress = FI_PROGRESS_MANUAL;
  fi_threading threading = FI_THREAD_DOMAIN;
  uint32_t version = api_version;
  const char* node = nullptr;
  const char* service = nullptr;
  uint64_t getinfo_flags = 0;
  /// The last word on the hints.
  std::function<void(fi_info&)> adjust;

  fi_cq_format format = FI_CQ_FORMAT_TAGGED;
  fi_wait_obj wait = FI_WAIT_NONE;
  size_t queue_size = 0;
  /// Added when both completion queues are bound, as FI_SELECTIVE_COMPLETION is.
  uint64_t bind_flags = 0;
  std::function<void(Endpoint&)> before_enable;
};

Info make_hints(const Options& options = {});
/// fi_getinfo's result, with its answer in `info`.
int try_get_info(const Options& options, Info& info);
Info get_info(const Options& options = {});

/// A fabric and a domain.
class Domain {
 public:
  explicit Domain(const Options& options = {}) : Domain(get_info(options)) {}
  explicit Domain(Info answer);

  operator fid_domain*() const { return domain.get(); }
  /// Registers memory under the requested `key`.
  Owned<fid_mr> expose(const void* base, size_t size, uint64_t key, uint64_t access = remote_access,
                       uint64_t flags = 0) const;
  Owned<fid_mr> expose(std::span<const uint8_t> memory, uint64_t key, uint64_t access = remote_access) const {
    return expose(memory.data(), memory.size(), key, access);
  }
  Owned<fid_cntr> open_counter(fi_wait_obj wait = FI_WAIT_UNSPEC) const;
  Owned<fid_av> open_av(fi_av_attr attr = {}) const;

  Info info;
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
};

}  // namespace weft::test
