#pragma once

#include <boost/intrusive/set.hpp>
#include <cstdint>

namespace weft::core {

using ById = boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <typename T>
struct IdOf {
  using type = uint64_t;
  uint64_t operator()(const T& object) const { return object.id; }
};

/// A set of objects by their `id` member, without allocation.
template <typename T>
using IdSet =
    boost::intrusive::set<T, boost::intrusive::key_of_value<IdOf<T>>, boost::intrusive::constant_time_size<false>>;

}  // namespace weft::core
