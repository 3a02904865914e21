#include "ofi/waitable.hpp"

#include <cstdio>

#include "link/failure.hpp"
#include "ofi/completion_queue.hpp"
#include "ofi/counter.hpp"
#include "ofi/event_queue.hpp"
#include "ofi/waiting.hpp"

namespace weft::ofi {

Waitable* Waitable::from(fid* object) {
  for (Waitable* found : std::array<Waitable*, 4>{CompletionQueue::from(object), Counter::from(object),
                                                  EventQueue::from(object), WaitSet::from(object)}) {
    if (found != nullptr) {
      return found;
    }
  }
  return nullptr;
}

Waitable::Waitable(fi_wait_obj kind, fid_wait* set) : kind_(kind) {
  if (kind == FI_WAIT_SET) {
    set_ = &required(WaitSet::from(reinterpret_cast<fid*>(set)), "wait_set");
    alarm_ = set_->alarm();
  } else if (kind == FI_WAIT_MUTEX_COND || kind > FI_WAIT_POLLFD) {
    throw Error(FI_ENOSYS,
                "that wait object is not offered; use FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_POLLFD or a wait set");
  } else {
    alarm_ = std::make_shared<os::Alarm>(kind == FI_WAIT_FD || kind == FI_WAIT_POLLFD);
  }
}

Waitable::~Waitable() = default;

void Waitable::join_set() {
  if (set_ != nullptr) {
    set_->add(*this);
  }
}

void Waitable::leave_set() {
  if (set_ != nullptr) {
    set_->remove(*this);
  }
}

int Waitable::control_wait(int command, void* argument) const {
  if (command == FI_GETWAITOBJ) {
    required(static_cast<fi_wait_obj*>(argument), "arg") = kind_;
    return 0;
  }
  if (command != FI_GETWAIT) {
    return -FI_ENOSYS;
  }
  if (kind_ == FI_WAIT_FD) {
    required(static_cast<int*>(argument), "arg") = alarm_->descriptor();
    return 0;
  }
  if (kind_ != FI_WAIT_POLLFD) {
    throw Error(FI_ENODATA, "only an object opened with FI_WAIT_FD or FI_WAIT_POLLFD has a descriptor");
  }
  fi_wait_pollfd& descriptors = required(static_cast<fi_wait_pollfd*>(argument), "arg");
  descriptors.change_index = 1;
  if (std::exchange(descriptors.nfds, 1) == 0) {
    return -FI_ETOOSMALL;
  }
  required(descriptors.fd, "fd") = {.fd = alarm_->descriptor(), .events = POLLIN};
  return 0;
}

const char* explain_error(int detail, char* buffer, size_t size) {
  thread_local std::array<char, sizeof(os::Text)> own;
  if (buffer == nullptr || size == 0) {
    buffer = own.data();
    size = own.size();
  }
  const os::Text sentence = link::Failure::explain(std::max(detail, 0));
  std::snprintf(buffer, size, "%s",
                sentence.empty() ? fi_strerror(link::Failure::code_of(std::abs(detail))) : sentence.c_str());
  return buffer;
}

}  // namespace weft::ofi
