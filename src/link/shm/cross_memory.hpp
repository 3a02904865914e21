#pragma once

#include <sys/types.h>

#include "link/bulk.hpp"
#include "link/network.hpp"
#include "link/shm/copy_choice.hpp"
#include "link/shm/pair.hpp"

namespace weft::link::shm {

/// Bulk transfers with process_vm_readv and process_vm_writev. Both sides claim chunks in one shared word.
class CrossMemory final : public Bulk {
 public:
  class Notifier {
   public:
    /// Wakes the peer if it dozes.
    virtual void notify() = 0;
    /// Has the peer's service look at the ring if its application does not do so soon.
    virtual void await_reader() = 0;
    /// False once the peer has hung up.
    virtual bool is_connected() = 0;

   protected:
    ~Notifier() = default;
  };

  /// A `pid` of 0 means that the peer's memory is out of reach.
  CrossMemory(PairMemory& pair, size_t side, pid_t pid, const Network& network, const Options& options,
              Notifier& notifier);

  std::optional<Offer> offer(const Buffers& buffers) override;
  bool withdraw(const Offer& offer) override;
  void revoke(const Offer& offer) override;
  void retire(const Offer& offer) override;
  bool push(const Copy& copy) override;
  bool take(const Offer& offer) override;
  bool admit_help(const Copy& copy) override;
  Step pull(const Copy& copy) override;
  void abort(const Copy& copy) override;
  std::optional<Offer> begin_access(const Buffers& buffers, bool is_read, bool is_alone) override;
  void end_access() override;
  bool serve(const Offer& offer, size_t offset, Room run, bool is_read) override;
  void await_helper() override;
  bool is_being_written() const override;
  bool works() const override { return can_pull_; }

  /// Withdraws every offer and bars the peer from this process's buffers, as await_helper() then makes sure.
  void shut();
  /// The peer's process has gone, and its pid may soon be another's.
  void forget_process() { pid_ = 0; }

 private:
  bool is_peer_there();
  bool copy_chunks(const Copy& copy, uint32_t first, uint32_t count, bool pulling);
  bool call_kernel(const Buffers& local, const Buffers& remote, bool pulling);
  void give_up(bool pulling, int error);

  PairMemory& pair_;
  Side& mine_;
  Side& theirs_;
  pid_t pid_;
  const Network& network_;
  const Options& options_;
  Notifier& notifier_;
  uint64_t free_slots_ = UINT64_MAX;
  uint64_t helped_slots_ = 0;  ///< The peer's transfers that it has been asked to push.
  uint64_t read_slots_ = 0;    ///< This side's reads, whose buffers the peer writes.
  uint32_t last_serial_ = 0;
  bool can_pull_;
  bool can_push_;
  Time proved_until_{};

  /// For writes and for reads, by size.
  std::array<std::array<CopyChoice, 5>, 2> choices_;
  struct {
    CopyChoice* choice = nullptr;
    size_t bytes = 0;
    Time start;
  } timed_;
};

}  // namespace weft::link::shm
