#pragma once

#include <array>
#include <boost/intrusive/slist.hpp>
#include <cassert>
#include <cstdint>
#include <memory>

#include "link/buffers.hpp"
#include "link/list.hpp"

namespace weft::core {

using link::Bytes;
using link::Hook;
using link::List;
using link::Room;

/// The list on which an object waits its turn.
struct Queued;
/// Lets an object lie in a Pool.
using Pooled = boost::intrusive::slist_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

/// Keeps spent objects for the next use, so that the steady state allocates nothing. They come back as they were left.
template <typename T>
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  ~Pool() { spare_.clear_and_dispose(std::default_delete<T>()); }

  T& take() {
    if (!has_spare()) [[unlikely]] {
      grow();
    }
    return take_spare();
  }
  bool has_spare() const { return in_use_ != count_; }
  T& next_spare() { return spare_.front(); }
  T& take_spare() {
    ++in_use_;
    T& object = spare_.front();
    spare_.pop_front();
    return object;
  }

  /// The object must be on no list.
  void give(T& object) {
    assert(in_use_ != 0);
    spare_.push_front(object);
    --in_use_;
    if (count_ > spare_max) [[unlikely]] {
      shrink();
    }
  }

  /// An object that goes back to the pool unless it is released.
  auto lease(T& taken) {
    const auto give_back = [this](T* object) { give(*object); };
    return std::unique_ptr<T, decltype(give_back)>(&taken, give_back);
  }
  auto lease() { return lease(take()); }

  const size_t& in_use() const { return in_use_; }

 private:
  static constexpr size_t spare_max = 16384;

  [[gnu::noinline]] void grow() {
    spare_.push_front(*new T);
    ++count_;
  }
  [[gnu::noinline]] void shrink() {
    if (count_ - in_use_ > spare_max) {
      spare_.pop_front_and_dispose(std::default_delete<T>());
      --count_;
    }
  }

  boost::intrusive::slist<T, boost::intrusive::constant_time_size<false>, boost::intrusive::linear<true>> spare_;
  size_t count_ = 0;  ///< In use or spare.
  size_t in_use_ = 0;
};

/// A copy of some bytes, for a pooled object. It keeps a small allocation from one use to the next.
class Storage {
 public:
  /// Makes room for `size` bytes, whose values are not kept.
  Room prepare(size_t size) {
    if (size > inline_.size() && size > capacity_) {
      heap_ = std::make_unique_for_overwrite<std::byte[]>(size);
      capacity_ = static_cast<uint32_t>(size);
    }
    return view(size);
  }
  Room view(size_t size) { return {size <= inline_.size() ? inline_.data() : heap_.get(), size}; }

  void trim() {
    if (capacity_ > kept_bytes_max) {
      heap_.reset();
      capacity_ = 0;
    }
  }

 private:
  static constexpr size_t kept_bytes_max = 4096;

  std::unique_ptr<std::byte[]> heap_;
  uint32_t capacity_ = 0;
  std::array<std::byte, 20> inline_;
};

}  // namespace weft::core
