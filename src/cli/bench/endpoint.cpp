#include "cli/bench/endpoint.hpp"

#include <fmt/core.h>
#include <rdma/fi_cm.h>

#include <algorithm>
#include <cstring>

#include "cli/libfabric.hpp"

namespace weft::cli::bench {
namespace {

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;

Info hints_for(const Trial& trial) {
  Info hints(libfabric().dupinfo(nullptr), libfabric().freeinfo);
  hints->caps = FI_TAGGED;
  if (trial.workload == Workload::put || trial.workload == Workload::get) {
    hints->caps |= FI_RMA;
  } else if (trial.workload == Workload::fetch_add) {
    hints->caps |= FI_ATOMIC;
  }
  if (trial.workload == Workload::put) {
    // Otherwise a put would be timed until whatever moment each provider calls completion.
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  }
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  auto& domain = *hints->domain_attr;
  domain.threading = trial.conditions.thread_safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
  domain.data_progress = trial.conditions.auto_progress ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  return hints;
}

Info offers_for(const Info& hints, const std::string& source) {
  fi_info* offers = nullptr;
  libfabric().getinfo(Libfabric::api_version, source.empty() ? nullptr : source.c_str(), nullptr,
                      source.empty() ? 0 : FI_SOURCE, hints.get(), &offers);
  return {offers, libfabric().freeinfo};
}

fi_info* choose(const Trial& trial, const std::string& source) {
  const std::string_view provider = trial.provider.data();
  const auto hints = hints_for(trial);
  hints->fabric_attr->prov_name = ::strdup(trial.provider.data());
  const auto offers = offers_for(hints, source);
  // Asking for "tcp" also finds "tcp;ofi_rxm".
  for (const auto* offer = offers.get(); offer != nullptr; offer = offer->next) {
    if (provider == offer->fabric_attr->prov_name) {
      return libfabric().dupinfo(offer);
    }
  }
  throw Failure(Status::refused, "fi_getinfo has no offer for these hints");
}

}  // namespace

std::vector<std::string> installed_providers() {
  std::vector<std::string> names;
  const auto offers = offers_for(hints_for({}), {});
  for (const auto* offer = offers.get(); offer != nullptr; offer = offer->next) {
    if (std::find(names.begin(), names.end(), offer->fabric_attr->prov_name) == names.end()) {
      names.emplace_back(offer->fabric_attr->prov_name);
    }
  }
  return names;
}

Endpoint::Endpoint(const Trial& trial, const std::string& source, size_t depth)
    : contexts_(depth), info_(choose(trial, source)), inject_size_(info_->tx_attr->inject_size) {
  if (trial.size > info_->ep_attr->max_msg_size) {
    throw Failure(Status::refused, fmt::format("its largest message is {} bytes", info_->ep_attr->max_msg_size));
  }
  const auto require = [](const char* call, int result) {
    if (result != 0) {
      fail(call, result);
    }
  };
  const auto open = [&]<typename Object>(const char* call, Owned<Object>& owner, auto function, auto... arguments) {
    Object* object = nullptr;
    require(call, function(arguments..., &object, nullptr));
    owner.reset(object);
  };
  fi_av_attr address_attributes{.type = info_->domain_attr->av_type};
  fi_cq_attr queue_attributes{.format = FI_CQ_FORMAT_TAGGED};
  open("fi_fabric", fabric_, libfabric().fabric, info_->fabric_attr);
  open("fi_domain", domain_, fi_domain, fabric_.get(), info_.get());
  open("fi_av_open", addresses_, fi_av_open, domain_.get(), &address_attributes);
  open("fi_cq_open", queue_, fi_cq_open, domain_.get(), &queue_attributes);
  open("fi_endpoint", endpoint_, fi_endpoint, domain_.get(), info_.get());
  require("fi_ep_bind", fi_ep_bind(endpoint_.get(), &addresses_->fid, 0));
  require("fi_ep_bind", fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV));
  require("fi_enable", fi_enable(endpoint_.get()));
}

void Endpoint::Close::operator()(fi_info* info) const { libfabric().freeinfo(info); }

std::string Endpoint::name() const {
  std::string name(256, '\0');
  size_t length = name.size();
  if (const int error = fi_getname(&endpoint_->fid, name.data(), &length)) {
    fail("fi_getname", error);
  }
  return name.substr(0, length);
}

fi_addr_t Endpoint::insert(const std::string& name) {
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  if (const int inserted = fi_av_insert(addresses_.get(), name.data(), 1, &peer, 0, nullptr); inserted != 1) {
    fail("fi_av_insert", inserted < 0 ? inserted : -FI_EADDRNOTAVAIL);
  }
  return peer;
}

fid_mr* Endpoint::register_memory(std::span<std::byte> memory, uint64_t access) {
  fid_mr* region = nullptr;
  const uint64_t key = regions_.size() + 1;
  int error = fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, 0, &region, nullptr);
  if (error == 0) {
    regions_.emplace_back(region);
    if ((info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
      error = fi_mr_bind(region, &endpoint_->fid, 0);
      error = error != 0 ? error : fi_mr_enable(region);
    }
  }
  if (error != 0) {
    fail("registering memory", error);
  }
  return region;
}

void* Endpoint::describe(std::span<std::byte> memory) {
  if ((info_->domain_attr->mr_mode & FI_MR_LOCAL) == 0) {
    return nullptr;
  }
  return fi_mr_desc(register_memory(memory, FI_SEND | FI_RECV | FI_READ | FI_WRITE));
}

RemoteRegion Endpoint::expose(std::span<std::byte> memory) {
  const bool by_address = (info_->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
  return {by_address ? reinterpret_cast<uintptr_t>(memory.data()) : 0,
          fi_mr_key(register_memory(memory, FI_REMOTE_READ | FI_REMOTE_WRITE))};
}

void Endpoint::fail(const char* call, ssize_t error) {
  const bool unsupported = error == -FI_ENOSYS || error == -FI_EOPNOTSUPP;
  throw Failure(unsupported ? Status::refused : Status::failed,
                fmt::format("{}: {}", call, libfabric().strerror(static_cast<int>(-error))));
}

void Endpoint::fail_poll(ssize_t error) {
  fi_cq_err_entry entry{};
  if (error != -FI_EAVAIL || fi_cq_readerr(queue_.get(), &entry, 0) != 1) {
    fail("fi_cq_read", error);
  }
  std::array<char, 256> buffer{};
  const char* cause = fi_cq_strerror(queue_.get(), entry.prov_errno, entry.err_data, buffer.data(), buffer.size());
  throw Failure(Status::failed, fmt::format("an operation ended in {} ({})", libfabric().strerror(std::abs(entry.err)),
                                            cause != nullptr ? cause : ""));
}

void Endpoint::refuse_receives() const {
  throw Failure(Status::refused, fmt::format("it holds only {} posted receives", posted_));
}

}  // namespace weft::cli::bench
