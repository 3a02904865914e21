#include "ompi/transport.hpp"

#include "core/direct_poll.hpp"
#include "link/cipher.hpp"
#include "link/kernel/kernel_network.hpp"
#include "os/error.hpp"
#include "os/log.hpp"
#include "runtime/alerts.hpp"

namespace weft::ompi {
namespace {

// Open MPI's calls take no constant string.
std::array address_key = std::to_array("weft.address");

void write_log(os::Severity severity, const os::Text& text) {
  if (!runtime::print_if_alert(severity, text)) {
    opal_output_verbose(severity == os::Severity::warning ? MCA_BASE_VERBOSE_WARN : MCA_BASE_VERBOSE_INFO,
                        ompi_pml_base_framework.framework_output, "weft: %s", text.c_str());
  }
}

/// Ends the receives whose entries a poll hands over directly.
struct Ender {
  int count = 0;

  // Bounds the time of one poll.
  bool is_full() const { return count == 64; }
  bool take(const core::Completion& entry) {
    const bool has_ended = static_cast<Pending*>(entry.context)->try_end(entry);
    count += has_ended ? 1 : 0;
    return has_ended;
  }
};

// For a program that ends without MPI_Finalize.
[[gnu::destructor]] void close_at_exit() { runtime::close_endpoints_at_exit(); }

}  // namespace

int report(const std::exception& error) {
  const bool is_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  os::alert(is_memory ? "this process has run out of memory (see ulimit -v)" : error.what());
  return is_memory ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
}

int error_class(link::Failure failure) {
  switch (failure.code) {
    case 0:
      return MPI_SUCCESS;
    case FI_ETRUNC:
      return MPI_ERR_TRUNCATE;
    case FI_ENOMEM:
      return MPI_ERR_NO_MEM;
    case FI_EINVAL:
    case FI_EFAULT:
      return MPI_ERR_RMA_RANGE;
    default:
      return MPI_ERR_OTHER;
  }
}

Transport::Transport() : queue_(std::make_shared<core::CompletionQueue>(std::make_shared<os::Alarm>(false))) {
  os::log_sink = write_log;
  runtime::Settings settings;
  runtime::read_settings(settings);
  link::start_cryptography();
  core::Config config = settings.context_config(1, {});
  config.directed_receives = true;
  config.is_only_target = true;
  config.has_pml_tags = true;
  config.keep_sends_behind_reads = false;
  group_ = std::make_shared<runtime::EndpointGroup>(domain_, config, 1, FI_EP_RDM, settings);
  group_->port = link::kernel::open_port(
      {.wish = {.kind = link::Address::Kind::closed}, .interfaces = settings.interfaces, .ports = settings.ports},
      link::Port::Role::connectionless, config.auth, config.link);

  int result = OMPI_SUCCESS;
  OPAL_MODEX_SEND_STRING(result, WEFT_MODEX_GLOBAL, address_key.data(), &group_->port->credentials().address,
                         sizeof(link::Address));
  if (result != OMPI_SUCCESS) {
    throw os::Error(FI_EIO, "the launcher does not take this rank's address");
  }

  context_ = group_->contexts().front().get();
  context_->routes().bind(addresses_);
  context_->completions().bind(true, queue_);
  context_->completions().bind(false, queue_);
  context_->attach(core::Worker::make(link::kernel::service(), config.link, domain_.regions, context_->lock()));
  group_->start();
}

Transport::~Transport() { group_->close(); }

fi_addr_t Transport::address_of(const ompi_proc_t& process) {
  const opal_process_name_t& name = process.super.proc_name;
  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find({name.jobid, name.vpid}); found != known_.end()) {
    return found->second;
  }
  int result = OMPI_SUCCESS;
  uint8_t* bytes = nullptr;
  size_t size = 0;
  OPAL_MODEX_RECV_STRING(result, address_key.data(), &name, &bytes, &size);
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(bytes, std::free);
  if (result != OMPI_SUCCESS) {
    throw os::Error(FI_EHOSTUNREACH, "rank ", name.vpid,
                    name.jobid != OMPI_PROC_MY_NAME->jobid ? " of the other job" : "",
                    " does not use weft's pml; start every rank by `weft exec`, with the same Open MPI and variables");
  }
  return known_[{name.jobid, name.vpid}] =
             addresses_->insert(link::Address::from(std::as_bytes(std::span(bytes, size))));
}

// Its entry in the table stays, since operations that were never waited for may still name it.
void Transport::forget(const ompi_proc_t& process) {
  const std::lock_guard lock(mutex_);
  known_.erase({process.super.proc_name.jobid, process.super.proc_name.vpid});
}

int Transport::progress() {
  Ender ender;
  const bool worked = core::poll_directly(*context_->worker(), *queue_, ender);
  const int count = ender.count + end_done();
  if (worked || count != 0) {
    idler_.on_work();
  } else if (idler_.is_time_to_yield() && !opal_progress_yield_when_idle) [[unlikely]] {
    idler_.yield();
  }
  return count;
}

int Transport::drain() {
  auto count = static_cast<int>(queue_->pop_while([](const core::Completion& entry) {
    return !entry.failure && static_cast<Pending*>(entry.context)->try_end(entry);
  }));
  // The rest go one at a time, and outside the queue's lock, because the end of a request may run code that waits for
  // another.
  for (core::Completion entry; queue_->size() != 0; ++count) {
    if (queue_->pop(1, [&](const core::Completion& front, size_t /*index*/) { entry = front; }) != 1) [[unlikely]] {
      const auto error = queue_->pop_error();
      if (!error) {
        continue;  // Another thread has taken it.
      }
      entry = error->completion;
    }
    if (entry.context != nullptr) [[likely]] {
      static_cast<Pending*>(entry.context)->on_done(entry);
    } else {
      on_loss(entry.failure);
    }
  }
  return count;
}

// A send that MPI has called complete is lost, so no request is left to fail, and no call to return the error.
void Transport::on_loss(link::Failure failure) {
  const os::Text cause("weft: ", link::Failure::explain(failure.detail));
  if (MPI_COMM_WORLD->error_handler == MPI_ERRORS_RETURN) {
    os::log(os::Severity::job_alert,
            "the job ends, because a completed send is lost: ", link::Failure::explain(failure.detail));
    PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_OTHER);
  }
  OMPI_ERRHANDLER_INVOKE(MPI_COMM_WORLD, MPI_ERR_OTHER, cause.c_str());
}

void Transport::begin_serving() {
  const std::lock_guard lock(*context_->lock());
  context_->worker()->async_progress().begin_automatic();
  context_->worker()->async_progress().hand_over();
}

void Transport::end_serving() {
  const std::lock_guard lock(*context_->lock());
  context_->worker()->async_progress().end_automatic();
}

}  // namespace weft::ompi
