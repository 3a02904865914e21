// A job joined through libpmix.

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "pmi/job.hpp"
#include "pmi/pmix_library.hpp"

namespace weft::pmi {
namespace {

constexpr int fetch_limit_seconds = 20;

struct ReleaseValue {
  void operator()(pmix_value_t* value) const {
    if (value->type == PMIX_BYTE_OBJECT) {
      std::free(value->data.bo.bytes);
    }
    std::free(value);
  }
};

class PmixJob final : public Job {
 public:
  PmixJob() {
    pmix_proc_t self{};
    pmix_.check(pmix_.init(&self, nullptr, 0), "reach the launcher's PMIx server from this process's namespaces");
    place_.id = self.nspace;
    place_.rank = static_cast<int>(self.rank);
    place_.size = number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE).value_or(0);
    place_.universe_size = std::max(number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE).value_or(0), size());
    place_.application = number(self.rank, PMIX_APPNUM).value_or(0);
    if (rank() < 0 || rank() >= size()) {
      throw Error("the launcher's PMIx server gave no valid rank and size");
    }
  }

  // Servers differ on a get that names no owner and on a key that is put twice, so this does neither.
  std::vector<std::string> allgather(std::string_view bytes) override {
    const auto key = "weft." + std::to_string(++round_);
    // The first byte is there because an empty value does not survive every server.
    auto padded = std::string("x").append(bytes);
    pmix_value_t value{PMIX_BYTE_OBJECT, {.bo = {padded.data(), padded.size()}}};
    pmix_.check(pmix_.put(PMIX_GLOBAL, key.c_str(), &value), "give data to the launcher");
    pmix_.check(pmix_.commit(), "give data to the launcher");
    const auto everyone = make_process(place_.id, PMIX_RANK_WILDCARD);
    const auto collect = make_flag(PMIX_COLLECT_DATA);
    pmix_.check(pmix_.fence(&everyone, 1, &collect, 1), "meet the other ranks");

    // PRRTE 3 may collect nothing and fetch each value from its owner's node, so the get must be allowed to wait.
    // It would wait for ever for a rank that put nothing.
    const auto patience = make_attribute(PMIX_TIMEOUT, {PMIX_INT, {.integer = fetch_limit_seconds}});
    std::vector<std::string> all;
    for (int owner = 0; owner < size(); ++owner) {
      const auto found = get(static_cast<pmix_rank_t>(owner), key.c_str(), patience);
      if (!found || found->type != PMIX_BYTE_OBJECT || found->data.bo.size == 0) {
        missing_contribution(owner);
      }
      all.emplace_back(found->data.bo.bytes + 1, found->data.bo.size - 1);
    }
    return all;
  }

  void send_abort(int status, const std::string& reason) override { pmix_.abort(status, reason.c_str(), nullptr, 0); }

  // A node forgets its ranks' data when they have gone, and others may still be fetching it.
  void finalize() override {
    const auto everyone = make_process(place_.id, PMIX_RANK_WILDCARD);
    pmix_.fence(&everyone, 1, nullptr, 0);
    pmix_.finalize(nullptr, 0);
  }

 private:
  std::unique_ptr<pmix_value_t, ReleaseValue> get(pmix_rank_t owner, const char* key,
                                                  const pmix_info_t& directive) const {
    const auto process = make_process(place_.id, owner);
    pmix_value_t* value = nullptr;
    const auto status = pmix_.get(&process, key, &directive, 1, &value);
    return std::unique_ptr<pmix_value_t, ReleaseValue>(status == PMIX_SUCCESS ? value : nullptr);
  }

  // Slurm gives as an int some of what the standard says is unsigned.
  std::optional<int> number(pmix_rank_t owner, const char* key) const {
    const auto value = get(owner, key, make_flag(PMIX_IMMEDIATE));
    if (value && value->type == PMIX_UINT32) {
      return static_cast<int>(value->data.uint32);
    }
    return value && value->type == PMIX_INT ? std::optional(value->data.integer) : std::nullopt;
  }

  const Pmix& pmix_ = Pmix::library();
  unsigned round_ = 0;
};

}  // namespace

std::unique_ptr<Job> join_by_pmix() { return std::make_unique<PmixJob>(); }

}  // namespace weft::pmi
