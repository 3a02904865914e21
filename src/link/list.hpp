#pragma once

#include <boost/intrusive/list.hpp>

namespace weft::link {

/// Lets an object be on the list named by `Tag` without an allocation. It leaves the list when it dies.
template <typename Tag>
using Hook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                              boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <typename T, typename Tag>
using List =
    boost::intrusive::list<T, boost::intrusive::base_hook<Hook<Tag>>, boost::intrusive::constant_time_size<false>>;

/// Appends `item` unless it is on the list already.
template <typename Tag, typename T>
void enlist(List<T, Tag>& list, T& item) {
  if (!static_cast<Hook<Tag>&>(item).is_linked()) {
    list.push_back(item);
  }
}

template <typename Tag, typename T>
void delist(T& item) {
  static_cast<Hook<Tag>&>(item).unlink();
}

/// As empty(), which spends two more instructions on a case that a List never has.
template <typename AnyList>
bool is_empty(const AnyList& list) {
  return list.begin() == list.end();
}

/// Takes the first item off a list, or gives null.
template <typename AnyList>
auto* take_first(AnyList& list) {
  typename AnyList::value_type* item = nullptr;
  if (!is_empty(list)) {
    item = &list.front();
    list.pop_front();
  }
  return item;
}

}  // namespace weft::link
