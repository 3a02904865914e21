#pragma once

#include "sim/heap.hpp"
#include "sim/ledger.hpp"
#include "sim/process.hpp"

namespace weft::sim {

/// What the applications of one run are like.
struct Habits {
  size_t bytes_max = 0;
  size_t large_odds = 0;
  size_t receive_percent = 0;
  size_t cancel_odds = 0;
};

/// An application that calls its endpoint at random, and tells the ledger.
class Rank {
 public:
  Rank(size_t number, std::unique_ptr<Process> process, Ledger& ledger, const Habits& habits);

  /// Starts, or cancels, one operation.
  void act();
  /// Keeps a receive posted for any message.
  void receive_anything();
  /// These two make a rank want a message from behind all the others. They return null to be called again.
  Record* send_last(size_t peer);
  Record* receive_last(size_t peer);
  /// Whether an operation is fenced, and so may wait for any earlier message to be received.
  bool has_fence() const;
  void cancel_receives();
  /// Both return true if anything happened.
  bool poll();
  bool serve();
  void close(link::Farewell farewell);
  void kill();

  /// Null once the rank has gone.
  Process* process() const { return process_.get(); }
  bool is_open() const { return !ledger_.fates[number_].is_gone(); }
  const Record* oldest_receive() const { return receives_.empty() ? nullptr : receives_.begin()->second; }
  size_t number() const { return number_; }

  Shortage shortage;
  Time stopped_until;    ///< Neither the application nor the service runs.
  Time computing_until;  ///< Only the service runs.

 private:
  /// Runs a call of the provider under the rank's shortage.
  template <typename Call>
  auto enter(Call call);
  size_t draw_size();
  Record& open(Record::Kind kind, size_t size);
  void send();
  void access();
  bool transmit(Record& record, core::Request request);
  void receive();
  bool post(Record& record, void* context);
  void claim(Record& peek);
  void cancel(Record& record);
  void go_on_closing();
  void exit();

  size_t number_;
  std::unique_ptr<Process> process_;
  Ledger& ledger_;
  const Habits& habits_;
  World& world_;
  Random& random_;
  bool sleeps_;  ///< It leaves all progress to the service.
  size_t favourite_peer_ = 0;
  std::map<size_t, Record*> receives_;
  std::map<size_t, Record*> transmissions_;
  std::map<void*, Record*> claims_;  ///< By the context of their peek.
  std::array<Record*, 2> wildcards_{};
};

}  // namespace weft::sim
