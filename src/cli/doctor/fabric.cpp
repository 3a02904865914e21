#include "cli/doctor/fabric.hpp"

#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "cli/libfabric.hpp"

namespace weft::cli::doctor {
namespace {

constexpr uint64_t region_key = 1;

void require(const char* call, ssize_t result) {
  if (result < 0) {
    throw FabricError(call, libfabric().strerror(static_cast<int>(-result)));
  }
}

Library library_holding(const void* address, uint32_t version) {
  Dl_info found{};
  return {dladdr(address, &found) != 0 ? std::filesystem::path(found.dli_fname).lexically_normal() : "?",
          version_text(version)};
}

}  // namespace

Library load_libfabric(const std::string& name) {
  Libfabric::load(name);
  return library_holding(reinterpret_cast<const void*>(libfabric().version), libfabric().version());
}

std::vector<std::string> known_settings() {
  auto names = libfabric().variables();
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("FI_WEFT_"); });
  return names;
}

Endpoint::Endpoint() {
  fi_info* const hints = libfabric().dupinfo(nullptr);
  hints->caps = FI_MSG | FI_TAGGED | FI_RMA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->fabric_attr->prov_name = strdup("weft");
  const int result = libfabric().getinfo(Libfabric::api_version, nullptr, nullptr, 0, hints, &info_);
  libfabric().freeinfo(hints);
  require("fi_getinfo", result);

  fi_av_attr address_attributes{.type = FI_AV_TABLE};
  fi_cq_attr queue_attributes{.format = FI_CQ_FORMAT_CONTEXT};
  require("fi_fabric", libfabric().fabric(info_->fabric_attr, &fabric_, nullptr));
  require("fi_domain", fi_domain(fabric_, info_, &domain_, nullptr));
  require("fi_av_open", fi_av_open(domain_, &address_attributes, &addresses_, nullptr));
  require("fi_cq_open", fi_cq_open(domain_, &queue_attributes, &queue_, nullptr));
  require("fi_endpoint", fi_endpoint(domain_, info_, &endpoint_, nullptr));
  require("fi_ep_bind", fi_ep_bind(endpoint_, &addresses_->fid, 0));
  require("fi_ep_bind", fi_ep_bind(endpoint_, &queue_->fid, FI_TRANSMIT | FI_RECV));
  require("fi_enable", fi_enable(endpoint_));
}

Library Endpoint::provider() const {
  return library_holding(reinterpret_cast<const void*>(fabric_->fid.ops->close), info_->fabric_attr->prov_version);
}

std::string Endpoint::address() const {
  std::array<char, FI_NAME_MAX> bytes{};
  size_t length = bytes.size();
  require("fi_getname", fi_getname(&endpoint_->fid, bytes.data(), &length));
  return {bytes.data(), length};
}

fi_addr_t Endpoint::insert(const std::string& address) {
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(addresses_, address.data(), 1, &peer, 0, nullptr);
  require("fi_av_insert", inserted == 0 ? -FI_EINVAL : inserted);
  return peer;
}

void Endpoint::offer(std::span<const std::byte> memory) {
  fid_mr* region = nullptr;
  require("fi_mr_reg",
          fi_mr_reg(domain_, memory.data(), memory.size(), FI_REMOTE_READ, 0, region_key, 0, &region, nullptr));
}

bool Endpoint::read(fi_addr_t peer, std::span<std::byte> buffer, void* context) {
  const auto result = fi_read(endpoint_, buffer.data(), buffer.size(), nullptr, peer, 0, region_key, context);
  if (result == -FI_EAGAIN) {
    return false;
  }
  require("fi_read", result);
  return true;
}

bool Endpoint::poll(const Ending& ending) {
  fi_cq_entry success{};
  fi_cq_err_entry failure{};
  const auto result = fi_cq_read(queue_, &success, 1);
  if (result == 1 && ending) {
    ending(success.op_context, 0, {});
  } else if (result == -FI_EAVAIL && fi_cq_readerr(queue_, &failure, 0) == 1 && ending) {
    std::array<char, 512> cause{};
    ending(failure.op_context, failure.err,
           fi_cq_strerror(queue_, failure.prov_errno, failure.err_data, cause.data(), cause.size()));
  }
  return result == 1 || result == -FI_EAVAIL;
}

}  // namespace weft::cli::doctor
