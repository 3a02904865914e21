#include "ompi/osc/target.hpp"

#include <bit>

#include "os/log.hpp"

namespace weft::ompi {

using Access = core::Request::Kind;

namespace {

/// Whether it has so many small runs that packing them costs less than an operation for every four.
bool is_scattered(const Data* data) {
  if (data == nullptr || data->is_contiguous()) [[likely]] {
    return false;
  }
  const size_t run_bytes = Runs(*data).front_size();
  return run_bytes < 4096 && data->size() / run_bytes > 32;
}

// A locked instruction would wait for the frame that has just been written.
void count_up(std::atomic<uint64_t>& count) {
  if (opal_using_threads()) {
    ++count;
  } else {
    count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
}

}  // namespace

Data Target::locate(ptrdiff_t displacement, int count, ompi_datatype_t* type) const {
  const opal_datatype_t& layout = type->super;
  // Wide enough for any product of the application's numbers.
  __extension__ using Wide = __int128;
  const Wide offset = Wide{displacement} * exposure_.displacement_unit;
  const Wide stride = Wide{layout.ub - layout.lb} * (count - 1);
  const Wide first = offset + layout.true_lb + std::min<Wide>(stride, 0);
  const Wide end = offset + layout.true_ub + std::max<Wide>(stride, 0);
  const Data data{reinterpret_cast<void*>(static_cast<intptr_t>(offset)), static_cast<size_t>(count), type};
  check(data.size() == 0 || (first >= 0 && end <= exposure_.size) ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
  return data;
}

void Target::access(const core::Request& form, const Data& remote, const Data* local, const Data* result) {
  const size_t size = remote.size();
  const auto is_one_run = [&](const Data* data) {
    return data == nullptr || (data->is_dense() && data->size() == size);
  };
  if (remote.is_dense() && is_one_run(local) && is_one_run(result) && size != 0 && size <= core::wire::atomic_bytes_max)
      [[likely]] {
    const core::wire::Segment segment{reinterpret_cast<uintptr_t>(remote.base), size, exposure_.memory_key};
    const iovec local_run = local != nullptr ? local->run() : iovec();
    const iovec result_run = result != nullptr ? result->run() : iovec();
    core::Request request{.kind = form.kind,
                          .datatype = form.datatype,
                          .operation = form.operation,
                          .size = size,
                          .local = {&local_run, local != nullptr ? 1U : 0U},
                          .remote = {&segment, 1},
                          .compare = form.compare,
                          .result = {&result_run, result != nullptr ? 1U : 0U}};
    issue(request, *this);
  } else if (is_scattered(local) || is_scattered(result)) {
    access_packed(form, remote, local, result);
  } else {
    access_runs(form, remote, local, result);
  }
}

// It waits until the packed copies are no longer needed.
[[gnu::noinline]] void Target::access_packed(const core::Request& form, const Data& remote, const Data* local,
                                             const Data* result) {
  const bool is_read = form.kind == Access::read;
  const Data* const sent = is_read ? nullptr : local;
  const Data* const received = is_read ? local : result;
  const size_t sent_bytes = sent != nullptr ? sent->size() : 0;
  const size_t received_bytes = received != nullptr ? received->size() : 0;
  const Packed bytes = allocate_packed(sent_bytes + received_bytes);
  const Data out{bytes.get(), sent_bytes};
  const Data in{bytes.get() + sent_bytes, received_bytes};
  if (sent != nullptr) {
    sent->pack({bytes.get(), sent_bytes});
  }
  try {
    access_runs(form, remote, is_read ? &in : sent != nullptr ? &out : nullptr, result != nullptr ? &in : nullptr);
  } catch (...) {
    flush_local();
    throw;
  }
  flush_local();
  if (received != nullptr) {
    received->unpack({bytes.get() + sent_bytes, sent != nullptr ? sent_bytes : remote.size()});
  }
}

[[gnu::noinline, gnu::flatten]] void Target::access_runs(core::Request form, const Data& remote, const Data* local,
                                                         const Data* result) {
  // MPI lets the side that receives have room to spare.
  const bool is_read = form.kind == Access::read;
  size_t left = local == nullptr || is_read ? remote.size() : local->size();
  const Data* const receiver = is_read ? local : result;
  check(left <= remote.size() && (receiver == nullptr || left <= receiver->size()) ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
  // A dynamic window's gaps may be unmapped, and the target checks the whole range.
  const size_t step_bytes_max = exposure_.size == SIZE_MAX ? 4096 : UINT32_MAX;

  Runs remote_runs(remote);
  Runs local_runs(local != nullptr ? *local : Data());
  Runs result_runs(result != nullptr ? *result : Data());
  const size_t bytes_max = form.kind >= Access::atomic ? core::wire::atomic_bytes_max : SIZE_MAX;
  std::array<core::wire::Segment, core::wire::segments_max> segments;
  std::array<iovec, core::wire::segments_max> local_parts;
  std::array<iovec, core::wire::segments_max> result_parts;
  while (left != 0) {
    size_t count = 0;
    form.is_strided = false;
    for (form.size = 0; count < segments.size() && left != 0 && form.size < bytes_max && !form.is_strided; ++count) {
      const size_t room = std::min({left, bytes_max - form.size, local != nullptr ? local_runs.front_size() : left,
                                    result != nullptr ? result_runs.front_size() : left});
      const size_t run_bytes = std::min(room, remote_runs.front_size());
      const size_t strided_room = std::min(room, core::wire::strided_bytes_max);
      const size_t step = count == 0 && run_bytes < room ? remote_runs.step(segments.size() + 1, strided_room) : 0;
      form.is_strided = step != 0 && step <= step_bytes_max;
      const iovec taken = form.is_strided ? remote_runs.take_at_steps(step, strided_room) : remote_runs.take(run_bytes);
      const size_t size = taken.iov_len;
      form.data =
          std::bit_cast<uint64_t>(core::wire::Stride{static_cast<uint32_t>(run_bytes), static_cast<uint32_t>(step)});
      segments[count] = {reinterpret_cast<uintptr_t>(taken.iov_base), size, exposure_.memory_key};
      local_parts[count] = local != nullptr ? local_runs.take(size) : iovec();
      result_parts[count] = result != nullptr ? result_runs.take(size) : iovec();
      form.size += size;
      left -= size;
    }
    form.flags = left != 0 ? FI_MORE : 0;
    form.remote = std::span(segments).first(count);
    form.local = std::span(local_parts).first(local != nullptr ? count : 0);
    form.result = std::span(result_parts).first(result != nullptr ? count : 0);
    issue(form, *this);
  }
}

fi_addr_t Target::address() {
  if (address_.load(std::memory_order_relaxed) == FI_ADDR_NOTAVAIL) [[unlikely]] {
    address_ = Transport::current->address_of(process_);
  }
  return address_.load(std::memory_order_relaxed);
}

// The count comes first, so that it includes this operation whenever another thread counts a later one.
void Target::issue(core::Request& request, Pending& pending) {
  request.destination = address();
  request.completion = {.context = &pending, .entry = true};
  count_up(issued_);
  try {
    Transport::current->transmit(request);
  } catch (...) {
    ++done_;
    throw;
  }
  // The transport has copied anything else.
  if (request.kind == Access::read || request.kind == Access::fetching_atomic ||
      request.size > core::wire::inject_bytes_max) {
    const uint64_t count = issued_.load();
    if (!opal_using_threads()) {
      borrowed_until_.store(count, std::memory_order_relaxed);
    }
    for (uint64_t known = borrowed_until_.load();
         known < count && !borrowed_until_.compare_exchange_weak(known, count);) {
    }
  }
}

void Target::on_done(const core::Completion& completion) {
  if (completion.failure) [[unlikely]] {
    const int error = error_class(completion.failure);
    if (error_.exchange(error) == MPI_SUCCESS && error == MPI_ERR_RMA_RANGE) {
      os::alert(link::Failure::explain(completion.failure.detail));
    }
  }
  count_up(done_);
}

bool Target::try_end(const core::Completion& /*completion*/) {
  count_up(done_);
  return true;
}

void Target::notify(Pending& pending) {
  const core::wire::Segment nothing{.key = exposure_.words_key};
  core::Request request{.kind = Access::read, .remote = {&nothing, 1}};
  issue(request, pending);
}

void Target::apply(Word word, fi_op operation, uint64_t operand, const uint64_t* expected, uint64_t* result) {
  const core::wire::Segment segment{static_cast<size_t>(word) * sizeof operand, sizeof operand, exposure_.words_key};
  const std::array<iovec, 3> parts{
      {{&operand, sizeof operand}, {const_cast<uint64_t*>(expected), sizeof operand}, {result, sizeof operand}}};
  core::Request request{.kind = result != nullptr ? Access::fetching_atomic : Access::atomic,
                        .datatype = FI_UINT64,
                        .operation = static_cast<uint8_t>(operation),
                        .size = sizeof operand,
                        .local = {parts.data(), 1},
                        .remote = {&segment, 1},
                        .compare = {&parts[1], expected != nullptr ? 1U : 0U},
                        .result = {&parts[2], result != nullptr ? 1U : 0U}};
  issue(request, *this);
}

uint64_t Target::fetch(Word word, fi_op operation, uint64_t operand, const uint64_t* expected) {
  uint64_t before = 0;
  apply(word, operation, operand, expected, &before);
  flush();
  return before;
}

void Target::wait_for(uint64_t count) {
  Transport::current->wait_until([&] { return done_.load() >= count; });
  check(take_error());
}

}  // namespace weft::ompi
