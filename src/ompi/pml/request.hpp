#pragma once

#include <atomic>
#include <vector>

#include "core/protocol/pool.hpp"
#include "ompi/datatype.hpp"
#include "ompi/transport.hpp"

namespace weft::ompi {

/// The addresses of a communicator's ranks, each looked up at its first use.
class RankAddresses {
 public:
  explicit RankAddresses(size_t count) : entries_(count) {}

  /// FI_ADDR_NOTAVAIL until find() has been asked.
  static fi_addr_t known(ompi_communicator_t* communicator, int rank) {
    return entry(communicator, rank).load(std::memory_order_relaxed) - 1;
  }
  static fi_addr_t find(ompi_communicator_t* communicator, int rank) {
    if (known(communicator, rank) == FI_ADDR_NOTAVAIL) [[unlikely]] {
      entry(communicator, rank) = Transport::current->address_of(*ompi_comm_peer_lookup(communicator, rank)) + 1;
    }
    return known(communicator, rank);
  }

 private:
  static std::atomic<fi_addr_t>& entry(ompi_communicator_t* communicator, int rank) {
    return reinterpret_cast<RankAddresses*>(communicator->c_pml_comm)->entries_[static_cast<size_t>(rank)];
  }

  std::vector<std::atomic<fi_addr_t>> entries_;  ///< One more than the address, or 0.
};

/// Where a message goes, or where it may come from.
struct Envelope {
  int rank = MPI_ANY_SOURCE;
  int tag = MPI_ANY_TAG;
  ompi_communicator_t* communicator = nullptr;
};

/// An MPI_Request for a send, a receive or a probe. It goes back to its pool once the application has freed it and
/// the transport is done with it.
class Request final : public ompi_request_t, public Pending, public core::Pooled {
 public:
  enum class Kind : uint8_t { send, synchronous_send, buffered_send, receive, probe };

  Request();
  Request(const Request&) = delete;
  ~Request();

  struct Release {
    void operator()(Request* request) const { request->drop(); }
  };
  /// The application's reference.
  using Owner = std::unique_ptr<Request, Release>;

  static Owner open(Kind kind, const Data& data, const Envelope& envelope, bool is_persistent = false);

  /// The fast paths of core::Context, for predefined types. That of a receive is for a process with one MPI thread.
  static bool try_inject(const Data& data, const Envelope& envelope);
  static Request* try_receive(const Data& data, const Envelope& envelope);
  /// Sends a message that needs no request, because it can be copied now. If the caller `may_wait`, a small one always
  /// can.
  static bool try_send(const Data& data, const Envelope& envelope, bool may_wait);

  static void discard_messages(ompi_communicator_t* communicator);

  void start();
  /// For persistent requests.
  static int start_all(size_t count, ompi_request_t** requests);
  /// Completes at once, and returns whether there is such a message. With `claims`, only receive_claimed() gets it.
  bool probe(bool claims);
  void receive_claimed(const Data& data);
  /// Waits for the request, and throws if it has failed.
  void finish(ompi_status_public_t* status);

 private:
  void on_done(const core::Completion& completion) override;
  bool try_end(const core::Completion& completion) override;
  void take_status(const core::Completion& completion);
  void on_message(const core::Completion& completion);
  void drop();
  void release();
  void describe(const Data& data);
  void begin();
  template <typename Post>
  void submit(Post post);
  void send(iovec payload, uint64_t flags, uint32_t ticket = 0);
  void send_with_ticket(iovec payload);
  void send_buffered();
  core::ReceiveRequest receive_into(const iovec& room, const Envelope& envelope, fi_addr_t source);
  void receive(uint64_t flags);
  void wait() const;

  static int free_one(ompi_request_t** request);
  static int cancel_one(ompi_request_t* request, int is_complete);

  Kind kind_ = Kind::send;
  bool holds_type_ = false;
  bool is_plain_ = false;            ///< It comes from try_receive(), and holds nothing but its communicator.
  volatile int32_t references_ = 0;  ///< The application's, and one for each operation that is under way.
  volatile int32_t awaited_ = 0;     ///< Of a synchronous send: how many operations must end before it is complete.
  Data data_;
  Envelope envelope_;
  std::unique_ptr<DataPacker> packer_;  ///< While data that is not contiguous is under way.
  Packed packed_;  ///< A copy of the message: one that is small and not contiguous, or that of a buffered send.
  void* attached_ = nullptr;  ///< The message of a buffered send, in the application's attached buffer.
};

}  // namespace weft::ompi
