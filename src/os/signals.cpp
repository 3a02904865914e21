#include "os/signals.hpp"

#include <poll.h>
#include <pthread.h>

#include <cerrno>
#include <initializer_list>

namespace weft::os {

SignalsHeld::SignalsHeld() {
  sigset_t held;
  sigfillset(&held);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigdelset(&held, fault);
  }
  pthread_sigmask(SIG_BLOCK, &held, &before_);
}

SignalsHeld::~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

bool SignalsHeld::deliver() const {
  const timespec no_time{};
  return ppoll(nullptr, 0, &no_time, &before_) < 0 && errno == EINTR;
}

}  // namespace weft::os
