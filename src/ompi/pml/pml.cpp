// Open MPI's point-to-point layer: each of MPI's sends and receives becomes one tagged operation of src/core.
#include "ompi/pml/request.hpp"
#include "os/log.hpp"
#include "runtime/alerts.hpp"

namespace weft::ompi {
namespace {

using Kind = Request::Kind;

Kind kind_of(mca_pml_base_send_mode_t mode) {
  return mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? Kind::synchronous_send
         : mode == MCA_PML_BASE_SEND_BUFFERED  ? Kind::buffered_send
                                               : Kind::send;
}

Request::Owner started(Kind kind, const Data& data, const Envelope& envelope) {
  Request::Owner request = Request::open(kind, data, envelope);
  request->start();
  return request;
}

[[gnu::flatten]] void send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                           mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator) {
  const Kind kind = kind_of(mode);
  if (kind != Kind::send || !Request::try_send({buffer, count, type}, {rank, tag, communicator}, true)) {
    started(kind, {buffer, count, type}, {rank, tag, communicator})->finish(MPI_STATUS_IGNORE);
  }
}

[[gnu::flatten]] void start_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                                 mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator,
                                 ompi_request_t** request) {
  const Kind kind = kind_of(mode);
  *request = kind == Kind::send && Request::try_send({buffer, count, type}, {rank, tag, communicator}, false)
                 ? &ompi_request_empty
                 : started(kind, {buffer, count, type}, {rank, tag, communicator}).release();
}

/// Tries the fast path before `general`, which is send() or start_send().
template <auto general, typename... Result>
[[gnu::flatten]] int inject_or(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                               mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator, Result... request) {
  if (mode == MCA_PML_BASE_SEND_STANDARD && Request::try_inject({buffer, count, type}, {rank, tag, communicator}))
      [[likely]] {
    ((*request = &ompi_request_empty), ...);
    return OMPI_SUCCESS;
  }
  return guarded<general>(buffer, count, type, rank, tag, mode, communicator, request...);
}

void prepare_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                  mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator, ompi_request_t** request) {
  *request = Request::open(kind_of(mode), {buffer, count, type}, {rank, tag, communicator}, true).release();
}

[[gnu::flatten]] void start_receive(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                                    ompi_communicator_t* communicator, ompi_request_t** request) {
  *request = started(Kind::receive, {buffer, count, type}, {rank, tag, communicator}).release();
}

[[gnu::noinline, gnu::flatten]] int post_receive(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                                                 ompi_communicator_t* communicator, ompi_request_t** request) {
  if (Request* const posted = Request::try_receive({buffer, count, type}, {rank, tag, communicator})) [[likely]] {
    *request = posted;
    return OMPI_SUCCESS;
  }
  return guarded<start_receive>(buffer, count, type, rank, tag, communicator, request);
}

[[gnu::flatten]] void receive(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                              ompi_communicator_t* communicator, ompi_status_public_t* status) {
  ompi_request_t* request = nullptr;
  check(post_receive(buffer, count, type, rank, tag, communicator, &request));
  Request::Owner(static_cast<Request*>(request))->finish(status);
}

void prepare_receive(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                     ompi_communicator_t* communicator, ompi_request_t** request) {
  *request = Request::open(Kind::receive, {buffer, count, type}, {rank, tag, communicator}, true).release();
}

/// With a `message` to fill, the probe claims what it finds.
void try_claim(int rank, int tag, ompi_communicator_t* communicator, int* found, ompi_message_t** message,
               ompi_status_public_t* status) {
  Request::Owner request = Request::open(Kind::probe, {}, {rank, tag, communicator});
  *found = request->probe(message != nullptr) ? 1 : 0;
  if (*found == 0) {
    opal_progress();
    if (message != nullptr) {
      *message = MPI_MESSAGE_NULL;
    }
    return;
  }
  request->finish(status);
  if (message != nullptr) {
    *message = ompi_message_alloc();
    check(*message != nullptr ? MPI_SUCCESS : MPI_ERR_NO_MEM);
    (*message)->comm = communicator;
    (*message)->peer = request->req_status.MPI_SOURCE;
    (*message)->count = request->req_status._ucount;
    (*message)->req_ptr = request.release();
  }
}

void claim(int rank, int tag, ompi_communicator_t* communicator, ompi_message_t** message,
           ompi_status_public_t* status) {
  for (int found = 0; found == 0;) {
    try_claim(rank, tag, communicator, &found, message, status);
  }
}

void try_probe(int rank, int tag, ompi_communicator_t* communicator, int* found, ompi_status_public_t* status) {
  try_claim(rank, tag, communicator, found, nullptr, status);
}

void probe(int rank, int tag, ompi_communicator_t* communicator, ompi_status_public_t* status) {
  claim(rank, tag, communicator, nullptr, status);
}

Request::Owner started_claimed(const Data& data, ompi_message_t** message) {
  Request::Owner request(static_cast<Request*>((*message)->req_ptr));
  ompi_message_return(std::exchange(*message, MPI_MESSAGE_NULL));
  request->receive_claimed(data);
  return request;
}

void start_claimed(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** message,
                   ompi_request_t** request) {
  *request = started_claimed({buffer, count, type}, message).release();
}

void receive_claimed(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** message,
                     ompi_status_public_t* status) {
  started_claimed({buffer, count, type}, message)->finish(status);
}

// Open MPI gives every rank of a job up to mpi_add_procs_cutoff, so that `weft inspect --job` can reach them all, and
// of a larger one those on this node. The others are looked up at their first use.
void add_processes(ompi_proc_t** processes, size_t count) {
  check(mca_pml_base_pml_check_selected("weft", processes, count));
  for (const ompi_proc_t* const process : std::span(processes, count)) {
    Transport::current->address_of(*process);
  }
}

void remove_processes(ompi_proc_t** processes, size_t count) {
  for (const ompi_proc_t* const process : std::span(processes, count)) {
    Transport::current->forget(*process);
  }
}

void add_communicator(ompi_communicator_t* communicator) {
  const auto count = static_cast<size_t>(ompi_group_size(communicator->c_remote_group));
  communicator->c_pml_comm = reinterpret_cast<mca_pml_comm_t*>(new RankAddresses(count));
}

// The next communicator may get the same number, and must not find messages that nobody received.
void remove_communicator(ompi_communicator_t* communicator) {
  if (Transport::current != nullptr) {
    Request::discard_messages(communicator);
  }
  delete reinterpret_cast<RankAddresses*>(std::exchange(communicator->c_pml_comm, nullptr));
}

#if OPAL_ENABLE_FT_MPI
// A job that tolerates faults runs on ob1. In any other, Open MPI tells no other rank of this.
int mark_revoked(ompi_communicator_t* communicator, bool only_collectives) {
  communicator->coll_revoked = true;
  communicator->comm_revoked |= !only_collectives;
  return OMPI_SUCCESS;
}
#endif

mca_pml_base_module_t pml_module{
    .pml_add_procs = guarded<add_processes>,
    .pml_del_procs = guarded<remove_processes>,
    .pml_enable = [](bool /*enable*/) -> int { return OMPI_SUCCESS; },
    .pml_progress = [] { return Transport::current != nullptr ? Transport::current->progress() : 0; },
    .pml_add_comm = guarded<add_communicator>,
    .pml_del_comm = guarded<remove_communicator>,
    .pml_irecv_init = guarded<prepare_receive>,
    .pml_irecv = post_receive,
    .pml_recv = guarded<receive>,
    .pml_isend_init = guarded<prepare_send>,
    .pml_isend = inject_or<start_send>,
    .pml_send = inject_or<send>,
    .pml_iprobe = guarded<try_probe>,
    .pml_probe = guarded<probe>,
    .pml_start = Request::start_all,
    .pml_improbe = guarded<try_claim>,
    .pml_mprobe = guarded<claim>,
    .pml_imrecv = guarded<start_claimed>,
    .pml_mrecv = guarded<receive_claimed>,
    .pml_dump = [](ompi_communicator_t* /*communicator*/, int /*verbose*/) -> int { return OMPI_ERR_NOT_SUPPORTED; },
    .pml_max_contextid = UINT16_MAX,  // As pml ob1 has, so a program that runs out of communicators does so as soon.
    .pml_max_tag = INT32_MAX,
    .pml_flags = pml_flags,
};

mca_pml_base_module_t* select_pml(int* priority, bool /*has_progress_threads*/, bool /*has_threads*/) try {
  *priority = 100;
#if OPAL_ENABLE_FT_MPI
  pml_module.pml_revoke_comm = mark_revoked;
#endif
  Transport::current = new Transport;
  return &pml_module;
} catch (const std::exception& error) {
  os::warn(error.what());
  runtime::tell_first_cause(error);
  return nullptr;
}

void close_transport() { delete std::exchange(Transport::current, nullptr); }

}  // namespace
}  // namespace weft::ompi

extern "C" [[gnu::visibility("default")]] const mca_pml_base_component_t mca_pml_weft_component{
    .pmlm_version = {WEFT_PML_VERSION, .mca_component_name = "weft"},
    .pmlm_init = weft::ompi::select_pml,
    .pmlm_finalize = weft::ompi::guarded<weft::ompi::close_transport>};
