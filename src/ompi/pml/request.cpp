#include "ompi/pml/request.hpp"

namespace weft::ompi {
namespace {

// A tag has the communicator in its upper half. MPI_ANY_TAG must not match the negative tags of collectives.
constexpr uint64_t any_user_tag = INT32_MAX;
// The transport queues a request with this flag even if the peer has no room, as a nonblocking send needs.
constexpr uint64_t never_refused = FI_TRIGGER;
// Open MPI's own transports need no attached buffer for a buffered send of up to this size.
constexpr size_t unattached_bytes_max = size_t{64} << 10;

// A synchronous send of up to this size goes eagerly, which saves a round trip. It carries a ticket, and the receiver
// sends an empty message back whose tag has that ticket in place of a communicator's tag.
constexpr size_t ticketed_bytes_max = size_t{64} << 10;
constexpr uint64_t ticket_tag = uint64_t{UINT32_MAX} << 32;

uint32_t draw_ticket() {
  static std::atomic<uint32_t> count = 0;
  return count++ | uint32_t{1} << 31;
}

void return_ticket(ompi_communicator_t* communicator, int sender, uint32_t ticket) {
  Transport::check_accepted(
      Transport::current->context().transmit({.kind = core::Request::Kind::tagged,
                                              .flags = FI_INJECT | never_refused,
                                              .destination = RankAddresses::find(communicator, sender),
                                              .tag = ticket_tag | ticket}));
}

uint64_t tag_of(const Envelope& envelope) {
  const uint32_t tag = envelope.tag == MPI_ANY_TAG ? 0 : static_cast<uint32_t>(envelope.tag);
  return uint64_t{number_of(envelope.communicator)} << 32 | tag;
}

/// The lower half of the CQ data is the sender's rank, for the receiver's status. The upper half is for a ticket.
core::Request message_of(const Envelope& envelope, const iovec& payload, uint64_t flags, Pending* pending) {
  return {.kind = core::Request::Kind::tagged,
          .flags = flags | FI_REMOTE_CQ_DATA,
          .destination = RankAddresses::find(envelope.communicator, envelope.rank),
          .completion = {.context = pending, .entry = pending != nullptr},
          .tag = tag_of(envelope),
          .data = static_cast<uint64_t>(envelope.communicator->c_my_rank),
          .size = payload.iov_len,
          .local = {&payload, 1}};
}

void start_one(Request* request) { request->start(); }
void cancel_receive(Pending* receive) { Transport::current->context().cancel(receive); }

// Never destroyed, since another thread may be in an MPI call while the process exits.
struct Spares {
  os::BiasedLock mutex;
  core::Pool<Request> pool;

  std::unique_lock<os::BiasedLock> lock() {
    return opal_using_threads() ? std::unique_lock(mutex) : std::unique_lock<os::BiasedLock>();
  }
};
Spares& spares = *new Spares;

}  // namespace

Request::Request() {
  OBJ_CONSTRUCT(static_cast<ompi_request_t*>(this), ompi_request_t);
  req_type = OMPI_REQUEST_PML;
  req_start = start_all;
  req_free = free_one;
  req_cancel = cancel_one;
}

Request::~Request() { OBJ_DESTRUCT(static_cast<ompi_request_t*>(this)); }

Request::Owner Request::open(Kind kind, const Data& data, const Envelope& envelope, bool is_persistent) {
  Request& request = [&]() -> Request& {
    const auto lock = spares.lock();
    return spares.pool.take();
  }();
  OMPI_REQUEST_INIT(&request, is_persistent);
  request.req_mpi_object.comm = envelope.communicator;
  request.kind_ = kind;
  request.is_plain_ = false;
  request.references_ = 1;
  request.envelope_ = envelope;
  request.describe(data);
  OBJ_RETAIN(envelope.communicator);
  return Owner(&request);
}

// The application may free a datatype that a request still uses.
void Request::describe(const Data& data) {
  data_ = data;
  holds_type_ = !ompi_datatype_is_predefined(data.type);
  if (holds_type_) {
    OBJ_RETAIN(data.type);
  }
}

// Gives up a reference. For a plain receive that has ended, this is all that release() would do.
void Request::drop() {
  auto& holders = reinterpret_cast<opal_object_t*>(req_mpi_object.comm)->obj_reference_count;
  if (!is_plain_ || references_ != 1 || req_f_to_c_index != MPI_UNDEFINED || opal_using_threads() || holders == 1) {
    release();
    return;
  }
  req_state = OMPI_REQUEST_INVALID;
  holders = holders - 1;
  spares.pool.give(*this);
}

[[gnu::noinline]] void Request::release() {
  if (OPAL_THREAD_ADD_FETCH32(&references_, -1) != 0) {
    return;
  }
  OMPI_REQUEST_FINI(this);
  packer_.reset();
  packed_.reset();
  if (attached_ != nullptr) {
    mca_pml_base_bsend_request_free(std::exchange(attached_, nullptr));
  }
  if (holds_type_) {
    OBJ_RELEASE(data_.type);
  }
  OBJ_RELEASE(req_mpi_object.comm);
  const auto lock = spares.lock();
  spares.pool.give(*this);
}

[[gnu::flatten]] bool Request::try_inject(const Data& data, const Envelope& envelope) {
  return data.is_dense() && Transport::current->context().try_inject(
                                {.destination = RankAddresses::known(envelope.communicator, envelope.rank),
                                 .flags = core::wire::tagged | core::wire::has_data,
                                 .tag = tag_of(envelope),
                                 .data = static_cast<uint64_t>(envelope.communicator->c_my_rank),
                                 .payload = {static_cast<const std::byte*>(data.base), data.size()}});
}

// No other thread can end the request, so it is filled in after it has been posted.
[[gnu::flatten]] Request* Request::try_receive(const Data& data, const Envelope& envelope) {
  const bool is_directed = envelope.rank != MPI_ANY_SOURCE;
  const fi_addr_t source = is_directed ? RankAddresses::known(envelope.communicator, envelope.rank) : FI_ADDR_UNSPEC;
  const iovec room{const_cast<void*>(data.base), data.size()};
  if (opal_using_threads() || !data.is_dense() || (is_directed && source == FI_ADDR_NOTAVAIL) ||
      !spares.pool.has_spare() ||
      !Transport::current->context().try_receive(spares.pool.next_spare().receive_into(room, envelope, source)))
      [[unlikely]] {
    return nullptr;
  }
  Request& request = spares.pool.take_spare();
  OMPI_REQUEST_INIT(&request, false);
  request.req_state = OMPI_REQUEST_ACTIVE;
  request.req_status = {};
  request.req_mpi_object.comm = envelope.communicator;
  request.kind_ = Kind::receive;
  request.holds_type_ = false;
  request.is_plain_ = true;
  request.references_ = 2;
  OBJ_RETAIN(envelope.communicator);
  return &request;
}

bool Request::try_send(const Data& data, const Envelope& envelope, bool may_wait) {
  const bool is_small = data.size() <= core::wire::inject_bytes_max;
  std::array<std::byte, core::wire::inject_bytes_max> packed;
  iovec payload = data.run();
  if (!data.is_contiguous()) [[unlikely]] {
    if (!is_small) {
      return false;
    }
    data.pack(link::Room(packed).first(payload.iov_len));
    payload.iov_base = packed.data();
  }
  const core::Request message = message_of(envelope, payload, is_small ? FI_INJECT : 0, nullptr);
  if (!is_small) {
    return Transport::current->context().try_send(message);
  }
  const ssize_t result = Transport::current->context().transmit(message);
  if (result != 0 && may_wait) [[unlikely]] {
    Transport::current->transmit(message);
  }
  return result == 0 || may_wait;
}

void Request::discard_messages(ompi_communicator_t* communicator) {
  Transport::current->context().discard(tag_of({.communicator = communicator}), UINT32_MAX);
}

void Request::begin() {
  awaited_ = 1;
  req_complete = REQUEST_PENDING;
  req_state = OMPI_REQUEST_ACTIVE;
  req_status = {.MPI_SOURCE = envelope_.rank, .MPI_TAG = envelope_.tag, ._ucount = data_.size()};
}

void Request::start() {
  begin();
  if (kind_ == Kind::receive) {
    receive(0);
    Transport::current->end_done();  // The message may be here already, and its sender waiting for the ticket.
  } else if (kind_ == Kind::buffered_send) {
    send_buffered();
    ompi_request_complete(this, true);
  } else {
    iovec payload = data_.run();
    if (!data_.is_contiguous() && payload.iov_len > core::wire::inject_bytes_max) {
      packer_ = std::make_unique<DataPacker>(data_, true);
    } else if (!data_.is_contiguous()) {
      packed_ = allocate_packed(payload.iov_len);
      data_.pack({packed_.get(), payload.iov_len});
      payload.iov_base = packed_.get();
    }
    if (kind_ != Kind::synchronous_send) {
      send(payload, 0);
    } else if (payload.iov_len <= ticketed_bytes_max) {
      send_with_ticket(payload);
    } else {
      send(payload, FI_MATCH_COMPLETE);
    }
  }
}

// Another thread may end the operation before `post` has returned, so the operation's reference comes first.
template <typename Post>
void Request::submit(Post post) {
  OPAL_THREAD_ADD_FETCH32(&references_, 1);
  Owner reference(this);
  Transport::check_accepted(post(Transport::current->context()));
  (void)reference.release();
}

// A small message is sent as an inject, which needs no credit and so never waits for its receive.
void Request::send(iovec payload, uint64_t flags, uint32_t ticket) {
  flags |= never_refused | (payload.iov_len <= core::wire::inject_bytes_max ? FI_INJECT : 0);
  core::Request message = message_of(envelope_, payload, flags, this);
  message.data |= uint64_t{ticket} << 32;
  message.packer = packer_.get();
  message.local = message.local.first(packer_ ? 0 : 1);
  submit([&](core::Context& context) { return context.transmit(message); });
}

void Request::send_with_ticket(iovec payload) {
  const uint32_t ticket = draw_ticket();
  awaited_ = 2;
  send(payload, 0, ticket);
  const core::ReceiveRequest answer{.tagged = true,
                                    .source = RankAddresses::find(envelope_.communicator, envelope_.rank),
                                    .completion = {.context = static_cast<Pending*>(this), .entry = true},
                                    .tag = ticket_tag | ticket};
  submit([&](core::Context& context) { return context.receive(answer); });
}

// The copy goes out under a request of its own, which nobody waits for.
void Request::send_buffered() {
  if (try_send(data_, envelope_, false)) {
    return;
  }
  const size_t size = data_.size();
  const Owner copy = open(Kind::send, {}, envelope_);
  copy->attached_ = size != 0 ? mca_pml_base_bsend_request_alloc_buf(size) : nullptr;
  if (copy->attached_ == nullptr) {
    check(size <= unattached_bytes_max ? MPI_SUCCESS : MPI_ERR_BUFFER);
    copy->packed_ = allocate_packed(size);
  }
  auto* const bytes = copy->packed_ ? copy->packed_.get() : static_cast<std::byte*>(copy->attached_);
  data_.pack({bytes, size});
  copy->begin();
  copy->send({bytes, size}, 0);
}

core::ReceiveRequest Request::receive_into(const iovec& room, const Envelope& envelope, fi_addr_t source) {
  return {.tagged = true,
          .source = source,
          .completion = {.context = static_cast<Pending*>(this), .entry = true},
          .tag = tag_of(envelope),
          .ignore = envelope.tag == MPI_ANY_TAG ? any_user_tag : 0,
          .buffers = {&room, 1}};
}

void Request::receive(uint64_t flags) {
  const iovec room = data_.run();
  if (!data_.is_contiguous()) {
    packer_ = std::make_unique<DataPacker>(data_, false);
  }
  const bool is_directed = envelope_.rank != MPI_ANY_SOURCE;
  core::ReceiveRequest request = receive_into(
      room, envelope_, is_directed ? RankAddresses::find(envelope_.communicator, envelope_.rank) : FI_ADDR_UNSPEC);
  request.flags = flags;
  request.packer = packer_.get();
  submit([&](core::Context& context) { return context.try_receive(request) ? 0 : context.receive(request); });
}

bool Request::probe(bool claims) {
  begin();
  receive(FI_PEEK | (claims ? FI_CLAIM : 0));
  wait();
  check(req_status.MPI_ERROR);
  return req_status._cancelled == 0;
}

void Request::receive_claimed(const Data& data) {
  kind_ = Kind::receive;
  describe(data);
  begin();
  receive(FI_CLAIM);
  Transport::current->end_done();
}

void Request::on_done(const core::Completion& completion) {
  const Owner reference(this);
  const int code = completion.failure.code;
  // A probe that finds nothing ends as if it had been cancelled.
  if (code == FI_ECANCELED || code == FI_ENOMSG) [[unlikely]] {
    req_status._cancelled = 1;
  } else if (code != 0) [[unlikely]] {
    req_status.MPI_ERROR = error_class(completion.failure);
  }
  if (kind_ >= Kind::receive && (code == 0 || code == FI_ETRUNC)) {
    on_message(completion);
  }
  if (kind_ != Kind::synchronous_send || OPAL_THREAD_ADD_FETCH32(&awaited_, -1) == 0) {
    packer_.reset();
    packed_.reset();
    ompi_request_complete(this, true);
  }
}

// Without threads, the application's reference outlasts this call, so nothing is released.
[[gnu::flatten]] bool Request::try_end(const core::Completion& completion) {
  if (kind_ != Kind::receive || packer_ || completion.data >> 32 != 0 || req_complete_cb != nullptr ||
      opal_using_threads() || references_ != 2) {
    return false;
  }
  references_ = 1;
  take_status(completion);
  ompi_request_complete(this, true);
  return true;
}

void Request::take_status(const core::Completion& completion) {
  req_status.MPI_SOURCE = static_cast<int>(static_cast<uint32_t>(completion.data));
  req_status.MPI_TAG = static_cast<int>(static_cast<uint32_t>(completion.tag));
  req_status._ucount = completion.size + completion.overflow;
}

void Request::on_message(const core::Completion& completion) {
  take_status(completion);
  if (packer_) {
    packer_->finish();
  }
  if (const auto ticket = static_cast<uint32_t>(completion.data >> 32); ticket != 0 && kind_ == Kind::receive)
      [[unlikely]] {
    const int result = guarded<return_ticket>(req_mpi_object.comm, req_status.MPI_SOURCE, ticket);
    req_status.MPI_ERROR = result != OMPI_SUCCESS ? result : req_status.MPI_ERROR;
  }
}

void Request::wait() const {
  Transport::current->wait_until([&] { return REQUEST_COMPLETE(this); });
  std::atomic_thread_fence(std::memory_order_acquire);
}

void Request::finish(ompi_status_public_t* status) {
  wait();
  if (status != MPI_STATUS_IGNORE) {
    OMPI_COPY_STATUS(status, req_status, false);
  }
  check(req_status.MPI_ERROR);
}

// MPI_Startall drops the result, so a request that cannot start completes with the error.
int Request::start_all(size_t count, ompi_request_t** requests) {
  for (ompi_request_t* const request : std::span(requests, count)) {
    if (const int code = guarded<start_one>(static_cast<Request*>(request)); code != OMPI_SUCCESS) {
      request->req_status.MPI_ERROR = code;
      ompi_request_complete(request, true);
    }
  }
  return OMPI_SUCCESS;
}

[[gnu::flatten]] int Request::free_one(ompi_request_t** request) {
  static_cast<Request&>(*std::exchange(*request, MPI_REQUEST_NULL)).drop();
  return OMPI_SUCCESS;
}

// Only receives are cancelled, as with Open MPI's own transports. A receiver may have seen a send with a probe.
int Request::cancel_one(ompi_request_t* request, int /*is_complete*/) {
  auto* const own = static_cast<Request*>(request);
  return own->kind_ == Kind::receive && !REQUEST_COMPLETE(own) ? guarded<cancel_receive>(own) : OMPI_SUCCESS;
}

}  // namespace weft::ompi
