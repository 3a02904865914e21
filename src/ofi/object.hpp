#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <span>
#include <utility>

#include "ofi/api.hpp"
#include "os/descriptor.hpp"
#include "os/error.hpp"

namespace weft::ofi {

using os::Error;

/// Logs why a call failed, and returns its negative code.
int report(const std::exception& error);

/// `guarded<function>` is `function` for libfabric's tables: an exception becomes an error code and a line in the log.
template <auto function>
struct Guard;
template <typename Result, typename... Arguments, Result (*function)(Arguments...)>
struct Guard<function> {
  static Result call(Arguments... arguments) {
    try {
      return function(arguments...);
    } catch (const std::exception& error) {
      return static_cast<Result>(report(error));
    }
  }
  [[gnu::flatten]] static Result flat_call(Arguments... arguments) { return call(arguments...); }
};
template <auto function>
inline constexpr auto guarded = &Guard<function>::call;
/// The same as one piece of code, with every call inlined that is not marked `noinline`.
template <auto function>
inline constexpr auto flat_guarded = &Guard<function>::flat_call;

/// Converts to any entry of a table, as a call that weft does not offer.
inline constexpr struct {
  template <typename Result, typename... Arguments>
  using Entry = Result (*)(Arguments...);

  template <typename Result, typename... Arguments>
  constexpr operator Entry<Result, Arguments...>() const {
    return [](Arguments...) { return static_cast<Result>(-FI_ENOSYS); };
  }
} not_offered;

/// What every object that the application opens has. `Self` may hide any of the calls here.
template <typename Self, typename Fid>
class Object : public Fid {
 public:
  Object(size_t fclass, void* context) : Fid{} { this->fid = {fclass, context, &operations}; }
  Object(const Object&) = delete;

  static Self& of(Fid* fid) { return static_cast<Self&>(*fid); }
  static Self& of(struct fid* fid) { return of(reinterpret_cast<Fid*>(fid)); }
  /// As of(), but throws after a fork: the object's locks may be held by threads that this process does not have.
  template <typename AnyFid>
  static Self& live(AnyFid* fid) {
    if (of(fid).is_inherited()) {
      throw Error(FI_EOPBADSTATE, "the object belongs to the process that this one was forked from");
    }
    return of(fid);
  }
  /// Null unless `fid` is one of these.
  static Self* from(struct fid* fid) { return fid != nullptr && fid->ops == &operations ? &of(fid) : nullptr; }

  int bind(struct fid* /*other*/, uint64_t /*flags*/) { return -FI_ENOSYS; }
  int control(int /*command*/, void* /*argument*/) { return -FI_ENOSYS; }
  int open_operations(const char* /*name*/, void** /*table*/) { return -FI_ENOSYS; }
  /// Throws if something that is not counted in `users` still needs the object.
  void check_unused() {}
  /// Comes just before the object is freed, and gives the result of fi_close.
  int close() { return 0; }

  /// Whether the object was opened before a fork, by another process.
  bool is_inherited() const { return generation_ != os::Descriptor::generation(); }

  std::atomic<int> users = 0;

 private:
  static int close_entry(struct fid* fid) {
    Self& self = of(fid);
    if (self.is_inherited()) {
      return 0;  // Its descriptors and mappings are gone, and the rest is the parent's business.
    }
    if (self.users != 0) {
      throw Error(FI_EBUSY, "cannot close an object that ", self.users.load(),
                  " others are bound to or were opened from");
    }
    self.check_unused();
    const std::unique_ptr<Self> doomed(&self);
    return self.close();
  }
  static int bind_entry(struct fid* fid, struct fid* other, uint64_t flags) { return live(fid).bind(other, flags); }
  static int control_entry(struct fid* fid, int command, void* argument) {
    return live(fid).control(command, argument);
  }
  static int open_entry(struct fid* fid, const char* name, uint64_t /*flags*/, void** table, void* /*context*/) {
    return name != nullptr && table != nullptr ? of(fid).open_operations(name, table) : -FI_EINVAL;
  }

  static inline fi_ops operations{.size = sizeof(fi_ops),
                                  .close = guarded<close_entry>,
                                  .bind = guarded<bind_entry>,
                                  .control = guarded<control_entry>,
                                  .ops_open = guarded<open_entry>};
  uint32_t generation_ = os::Descriptor::generation();
};

/// Keeps an object from being closed.
template <typename T>
class Use {
 public:
  Use() = default;
  explicit Use(T& object) : object_(&object) { ++object.users; }
  Use(Use&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Use& operator=(Use&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Use() {
    if (object_ != nullptr) {
      --object_->users;
    }
  }

  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

/// What a pointer from the application points to; it must not be null.
template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]] {
    throw Error(FI_EINVAL, name, " is null");
  }
  return *pointer;
}

/// An array from the application; only an empty one may be null.
template <typename T, typename Count>
std::span<T> required(T* first, Count count, const char* name) {
  return count > 0 ? std::span(&required(first, name), static_cast<size_t>(count)) : std::span<T>();
}

/// For the calls whose flags are all reserved, or stand for what weft does not offer.
inline void require_no_flags(uint64_t flags, const char* call) {
  if (flags != 0) {
    throw Error(FI_EBADFLAGS, call, " takes no flags, and got 0x", os::Hex{flags});
  }
}

/// Opens an object, and hands it to the application.
template <typename T, typename Fid, typename... Arguments>
int open(Fid** result, Arguments&&... arguments) {
  Fid*& slot = required(result, "the place for the new object");
  slot = new T(std::forward<Arguments>(arguments)...);
  return 0;
}

struct InfoDeleter {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, InfoDeleter>;

/// A copy with every attribute structure present. Null gives an empty one. It is large enough for any libfabric.
Info copy_of(const fi_info* info);
/// A copy that fi_freeinfo can free.
void* duplicate(const void* bytes, size_t size);

}  // namespace weft::ofi
