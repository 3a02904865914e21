// Open MPI's one-sided layer: MPI's windows on the reads, writes and atomics of src/core.
#include "ompi/osc/accumulate.hpp"
#include "ompi/osc/epochs.hpp"

namespace weft::ompi {
namespace {

/// What an MPI_Win points to.
struct Module : ompi_osc_base_module_t {
  Module(const ompi_osc_base_module_t& calls, void*& base, size_t size, int unit, ompi_communicator_t* communicator,
         int flavor)
      : ompi_osc_base_module_t(calls), window(base, size, unit, communicator, flavor) {}

  static Module& of(ompi_win_t* handle) { return *static_cast<Module*>(handle->w_osc_module); }

  Window window;
  Epochs epochs{window};
};

/// The MPI_Request of MPI_Rput and its like.
class RmaRequest final : public ompi_request_t, public Pending {
 public:
  /// Completes once the buffers of the operations on that target so far are free.
  static ompi_request_t* after(ompi_win_t* handle, int rank) {
    Target& target = Module::of(handle).window.target(rank);
    auto request = std::make_unique<RmaRequest>(handle, target);
    if (target.borrows_buffers()) {
      target.notify(*request);
    } else {
      request->references_ = 1;
      request->complete(MPI_SUCCESS);
    }
    return request.release();
  }

  RmaRequest(ompi_win_t* handle, Target& target) : target_(target) {
    OBJ_CONSTRUCT(static_cast<ompi_request_t*>(this), ompi_request_t);
    OMPI_REQUEST_INIT(this, false);
    req_type = OMPI_REQUEST_WIN;
    req_state = OMPI_REQUEST_ACTIVE;
    req_status = ompi_status_empty;
    req_mpi_object.win = handle;
    req_free = [](ompi_request_t** request) -> int {
      static_cast<RmaRequest*>(std::exchange(*request, MPI_REQUEST_NULL))->release();
      return OMPI_SUCCESS;
    };
  }
  RmaRequest(const RmaRequest&) = delete;
  ~RmaRequest() {
    OMPI_REQUEST_FINI(this);
    OBJ_DESTRUCT(static_cast<ompi_request_t*>(this));
  }

 private:
  void on_done(const core::Completion& completion) override {
    complete(error_class(completion.failure));
    target_.on_notified();  // Only now may the window be freed.
    release();
  }
  void complete(int error) {
    req_status.MPI_ERROR = error != MPI_SUCCESS ? error : target_.take_error();
    ompi_request_complete(this, true);
  }
  void release() {
    if (--references_ == 0) {
      delete this;
    }
  }

  Target& target_;
  std::atomic<int> references_ = 2;  ///< The application's, and the operation's.
};

Data data_of(const void* base, int count, ompi_datatype_t* type) { return {base, static_cast<size_t>(count), type}; }

template <core::Request::Kind kind, typename Buffer>
[[gnu::flatten]] void transfer(Buffer* buffer, int count, ompi_datatype_t* type, int rank, ptrdiff_t displacement,
                               int remote_count, ompi_datatype_t* remote_type, ompi_win_t* handle) {
  Target& target = Module::of(handle).epochs.access(rank);
  const Data local = data_of(buffer, count, type);
  target.access({.kind = kind}, target.locate(displacement, remote_count, remote_type), &local, nullptr);
}
constexpr auto put = transfer<core::Request::Kind::write, const void>;
constexpr auto get = transfer<core::Request::Kind::read, void>;

void combine(const void* buffer, int count, ompi_datatype_t* type, int rank, ptrdiff_t displacement, int remote_count,
             ompi_datatype_t* remote_type, ompi_op_t* operation, ompi_win_t* handle) {
  Target& target = Module::of(handle).epochs.access(rank);
  accumulate(target, target.locate(displacement, remote_count, remote_type), data_of(buffer, count, type), nullptr,
             operation);
}

void get_and_combine(const void* buffer, int count, ompi_datatype_t* type, void* result_buffer, int result_count,
                     ompi_datatype_t* result_type, int rank, ptrdiff_t displacement, int remote_count,
                     ompi_datatype_t* remote_type, ompi_op_t* operation, ompi_win_t* handle) {
  Target& target = Module::of(handle).epochs.access(rank);
  const Data result = data_of(result_buffer, result_count, result_type);
  accumulate(target, target.locate(displacement, remote_count, remote_type), data_of(buffer, count, type), &result,
             operation);
}

// On one node Open MPI's own windows have the result of such an atomic on return, and some programs use it unflushed.
void finish_if_on_this_node(Target& target) {
  if (target.is_on_this_node()) {
    target.flush();
  }
}

void fetch_and_combine(const void* operand, void* result, ompi_datatype_t* type, int rank, ptrdiff_t displacement,
                       ompi_op_t* operation, ompi_win_t* handle) {
  get_and_combine(operand, 1, type, result, 1, type, rank, displacement, 1, type, operation, handle);
  finish_if_on_this_node(Module::of(handle).window.target(rank));
}

void swap_if_equal(const void* value, const void* expected, void* result, ompi_datatype_t* type, int rank,
                   ptrdiff_t displacement, ompi_win_t* handle) {
  Target& target = Module::of(handle).epochs.access(rank);
  compare_and_swap(target, target.locate(displacement, 1, type), value, expected, result);
  finish_if_on_this_node(target);
}

/// The form of `call` that returns a request. Its last argument is the window, and the one at `rank_index` the target.
template <auto call, size_t rank_index>
struct WithRequest;
template <typename... Arguments, void (*call)(Arguments...), size_t rank_index>
struct WithRequest<call, rank_index> {
  static void start(Arguments... arguments, ompi_request_t** request) {
    call(arguments...);
    const std::tuple all(arguments...);
    *request = RmaRequest::after(std::get<sizeof...(Arguments) - 1>(all), std::get<rank_index>(all));
  }
};

/// Makes a table's entry of a lambda, which takes the arguments of that entry.
template <auto lambda>
constexpr auto entry = guarded<+lambda>;

Epochs& epochs(ompi_win_t* handle) { return Module::of(handle).epochs; }

void free_window(ompi_win_t* handle) {
  const std::unique_ptr<Module> module(&Module::of(handle));
  module->epochs.close();
}

void synchronize_memory(ompi_win_t* /*handle*/) {
  Transport::current->progress();
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

const ompi_osc_base_module_t window_calls{
    .osc_win_shared_query = nullptr,
    .osc_win_attach =
        entry<[](ompi_win_t* handle, void* base, size_t size) { Module::of(handle).window.attach(base, size); }>,
    .osc_win_detach = entry<[](ompi_win_t* handle, const void* base) { Module::of(handle).window.detach(base); }>,
    .osc_free = guarded<free_window>,
    .osc_put = guarded<put>,
    .osc_get = guarded<get>,
    .osc_accumulate = guarded<combine>,
    .osc_compare_and_swap = guarded<swap_if_equal>,
    .osc_fetch_and_op = guarded<fetch_and_combine>,
    .osc_get_accumulate = guarded<get_and_combine>,
    .osc_rput = guarded<WithRequest<put, 3>::start>,
    .osc_rget = guarded<WithRequest<get, 3>::start>,
    .osc_raccumulate = guarded<WithRequest<combine, 3>::start>,
    .osc_rget_accumulate = guarded<WithRequest<get_and_combine, 6>::start>,
    .osc_fence = entry<[](int assertions, ompi_win_t* handle) { epochs(handle).fence(assertions); }>,
    .osc_start =
        entry<[](ompi_group_t* group, int assertions, ompi_win_t* handle) { epochs(handle).start(group, assertions); }>,
    .osc_complete = entry<[](ompi_win_t* handle) { epochs(handle).complete(); }>,
    .osc_post =
        entry<[](ompi_group_t* group, int assertions, ompi_win_t* handle) { epochs(handle).post(group, assertions); }>,
    .osc_wait = entry<[](ompi_win_t* handle) { epochs(handle).wait(); }>,
    .osc_test = entry<[](ompi_win_t* handle, int* is_over) { *is_over = epochs(handle).test() ? 1 : 0; }>,
    .osc_lock = entry<[](int type, int rank, int assertions, ompi_win_t* handle) {
      epochs(handle).lock(rank, type == MPI_LOCK_EXCLUSIVE, assertions);
    }>,
    .osc_unlock = entry<[](int rank, ompi_win_t* handle) { epochs(handle).unlock(rank); }>,
    .osc_lock_all = entry<[](int assertions, ompi_win_t* handle) { epochs(handle).lock_all(assertions); }>,
    .osc_unlock_all = entry<[](ompi_win_t* handle) { epochs(handle).unlock_all(); }>,
    .osc_sync = guarded<synchronize_memory>,
    .osc_flush = entry<[](int rank, ompi_win_t* handle) { epochs(handle).flush(rank, false); }>,
    .osc_flush_all = entry<[](ompi_win_t* handle) { epochs(handle).flush_all(false); }>,
    .osc_flush_local = entry<[](int rank, ompi_win_t* handle) { epochs(handle).flush(rank, true); }>,
    .osc_flush_local_all = entry<[](ompi_win_t* handle) { epochs(handle).flush_all(true); }>};

// osc sm, at 100, keeps the windows whose memory it can share: those that MPI allocates for the ranks of one node.
int rate_window(ompi_win_t* /*handle*/, void** /*base*/, size_t /*size*/, int /*unit*/,
                ompi_communicator_t* /*communicator*/, opal_info_t* /*info*/, int flavor) {
  return Transport::current != nullptr && flavor != MPI_WIN_FLAVOR_SHARED ? 90 : -1;
}

void open_window(ompi_win_t* handle, void** base, size_t size, int unit, ompi_communicator_t* communicator,
                 opal_info_t* /*info*/, int flavor, int* model) {
  void* none = nullptr;
  handle->w_osc_module = new Module(window_calls, base != nullptr ? *base : none, size, unit, communicator, flavor);
  *model = MPI_WIN_UNIFIED;
}

}  // namespace
}  // namespace weft::ompi

extern "C" [[gnu::visibility("default")]] const ompi_osc_base_component_t mca_osc_weft_component{
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, .mca_component_name = "weft"},
    .osc_init = [](bool /*has_progress_threads*/, bool /*has_threads*/) -> int { return OMPI_SUCCESS; },
    .osc_query = weft::ompi::rate_window,
    .osc_select = weft::ompi::guarded<weft::ompi::open_window>,
    .osc_finalize = []() -> int { return OMPI_SUCCESS; }};
