#include "support/fabric.hpp"

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

namespace weft::test {

ssize_t check(ssize_t result, const char* call) {
  if (result < 0) {
    throw std::runtime_error(std::string(call) + " returned " + std::to_string(result) + ": " +
                             fi_strerror(static_cast<int>(-result)));
  }
  return result;
}

void close_fid(fid* object) {
  const size_t kind = object->fclass;
  EXPECT_EQ(fi_close(object), 0) << "closing an object of class " << kind;
}

Info make_hints(const Options& options) {
  Info hints(fi_allocinfo());
  hints->caps = options.caps;
  hints->ep_attr->type = options.type;
  hints->domain_attr->data_progress = options.progress;
  hints->domain_attr->threading = options.threading;
  if (options.adjust) {
    options.adjust(*hints);
  }
  return hints;
}

int try_get_info(const Options& options, Info& info) {
  return fi_getinfo(options.version, options.node, options.service, options.getinfo_flags, make_hints(options).get(),
                    Out(info));
}

Info get_info(const Options& options) {
  Info info;
  check(try_get_info(options, info), "fi_getinfo");
  return info;
}

Domain::Domain(Info answer) : info(std::move(answer)) {
  WEFT_CHECK(fi_fabric(info->fabric_attr, Out(fabric), nullptr));
  WEFT_CHECK(fi_domain(fabric.get(), info.get(), Out(domain), nullptr));
}

Owned<fid_mr> Domain::expose(const void* base, size_t size, uint64_t key, uint64_t access, uint64_t flags) const {
  Owned<fid_mr> region;
  WEFT_CHECK(fi_mr_reg(*this, base, size, access, 0, key, flags, Out(region), nullptr));
  return region;
}

Owned<fid_cntr> Domain::open_counter(fi_wait_obj wait) const {
  fi_cntr_attr attr{.events = FI_CNTR_EVENTS_COMP, .wait_obj = wait};
  Owned<fid_cntr> counter;
  WEFT_CHECK(fi_cntr_open(*this, &attr, Out(counter), nullptr));
  return counter;
}

Owned<fid_av> Domain::open_av(fi_av_attr attr) const {
  Owned<fid_av> av;
  WEFT_CHECK(fi_av_open(*this, &attr, Out(av), nullptr));
  return av;
}

}  // namespace weft::test
