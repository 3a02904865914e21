#include "pmi/pmix_groups.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

namespace weft::pmi {
namespace {

/// What a group's members are told. It lives until libpmix releases it.
class GroupResults {
 public:
  GroupResults(size_t context_id, std::span<const pmix_proc_t> members, const std::string& data)
      : members_(members.begin(), members.end()),
        results_{make_attribute(PMIX_GROUP_CONTEXT_ID, {PMIX_SIZE, {.size = context_id}}),
                 make_attribute(PMIX_GROUP_MEMBERSHIP, {PMIX_DATA_ARRAY, {.darray = &array_}})} {
    if (!data.empty()) {
      auto* const copy = static_cast<char*>(std::malloc(data.size()));
      data.copy(copy, data.size());
      results_.push_back(make_attribute(PMIX_GROUP_ENDPT_DATA, {PMIX_BYTE_OBJECT, {.bo = {copy, data.size()}}}));
    }
  }
  GroupResults(const GroupResults&) = delete;
  // libpmix may have taken the bytes over, and has then left a null.
  ~GroupResults() {
    if (results_.back().value.type == PMIX_BYTE_OBJECT) {
      std::free(results_.back().value.data.bo.bytes);
    }
  }

  void deliver(pmix_info_cbfunc_t done, void* context) {
    const auto release = [](void* self) { delete static_cast<GroupResults*>(self); };
    done(PMIX_SUCCESS, results_.data(), results_.size(), context, release, this);
  }

 private:
  std::vector<pmix_proc_t> members_;
  pmix_data_array_t array_{PMIX_PROC, members_.size(), members_.data()};
  std::vector<pmix_info_t> results_;
};

/// What this node's members bring, packed so that the parts of all nodes can be joined end to end.
std::string members_data(std::span<const pmix_info_t> directives) {
  for (const auto& directive : directives) {
    if (std::string_view(directive.key) == PMIX_GROUP_ENDPT_DATA && directive.value.type == PMIX_BYTE_OBJECT) {
      return {directive.value.data.bo.bytes, directive.value.data.bo.size};
    }
  }
  return {};
}

/// Empty if some node has come with another `heading`, as it may when threads make groups at the same time.
std::optional<std::string> gather_members_data(Session& session, const std::string& heading, const std::string& own) {
  std::string all;
  for (const auto& part : session.gather_nodes(heading + own)) {
    if (!part.starts_with(heading)) {
      session.refuse("making several PMIx groups at once");
      return std::nullopt;
    }
    all += part.substr(heading.size());
  }
  return all;
}

}  // namespace

Reach reach_of(const Session& session, std::span<const pmix_proc_t> members) {
  std::set<pmix_rank_t> ranks;
  for (const auto& member : members) {
    ranks.insert(member.rank);
  }
  if (ranks.contains(PMIX_RANK_WILDCARD) || std::cmp_equal(ranks.size(), session.place().size)) {
    return Reach::whole_job;
  }
  const auto is_local = [&](pmix_rank_t rank) {
    return std::binary_search(session.local_ranks().begin(), session.local_ranks().end(), static_cast<int>(rank));
  };
  return std::all_of(ranks.begin(), ranks.end(), is_local) ? Reach::this_node : Reach::some_ranks;
}

// Every node counts the groups of the whole job alike, and has numbers of its own between theirs.
size_t PmixGroups::next_context_id(Reach reach) {
  const auto stride = static_cast<size_t>(session_.nodes().node_count()) + 1;
  return reach == Reach::whole_job ? ++groups_of_job_ * stride
                                   : ++groups_of_node_ * stride + static_cast<size_t>(session_.node()) + 1;
}

// A failure, too, goes through `done`: libpmix would give the upcall's own status to one member, and forget the rest.
pmix_status_t PmixGroups::change(pmix_group_operation_t operation, std::string_view name,
                                 std::span<const pmix_proc_t> members, std::span<const pmix_info_t> directives,
                                 pmix_info_cbfunc_t done, void* context) {
  const auto reach = reach_of(session_, members);
  if ((reach == Reach::this_node || session_.nodes().node_count() == 1) && operation == PMIX_GROUP_DESTRUCT) {
    // libpmix 5.0 would make this upcall twice if the answer were put off.
    return PMIX_OPERATION_SUCCEEDED;
  }
  session_.start_thread([=, this, context_id = next_context_id(reach), own = members_data(directives),
                         heading = std::to_string(operation).append(name).append(1, '\0'),
                         everyone = std::vector(members.begin(), members.end())] {
    std::optional<std::string> data;
    if (reach == Reach::some_ranks) {
      session_.refuse("a PMIx group of some of the ranks of several nodes (MPI_Comm_create_from_group)");
    } else {
      data = reach == Reach::whole_job ? gather_members_data(session_, heading, own) : own;
    }
    if (data && operation == PMIX_GROUP_CONSTRUCT) {
      (new GroupResults(context_id, everyone, *data))->deliver(done, context);
    } else {
      done(data ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED, nullptr, 0, context, nullptr, nullptr);
    }
  });
  return PMIX_SUCCESS;
}

}  // namespace weft::pmi
