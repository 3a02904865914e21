#pragma once

#include <rdma/fabric.h>

#include <list>
#include <string>

#include "link/handshake/dial.hpp"
#include "runtime/job_watch.hpp"

namespace weft::runtime {

/// For `weft inspect --job`: asks every peer in this process's address vectors what it is doing. Each question is a
/// handshake with the peer's secret and the keys, and makes no session. It belongs to the service's mutex, and must end
/// before any of the groups does.
class Census final : public link::Task, private link::Dial::Client {
 public:
  /// Each peer has `patience` to answer. `reader` is posted when there are new lines.
  Census(link::Task& reader, const Groups& groups, os::Duration patience);

  /// One "peer" line for each that has answered or been given up since the last call.
  std::string take_lines() { return std::exchange(lines_, {}); }
  bool is_done() const { return waiting_.empty() && asked_.empty(); }

 private:
  struct Question {
    EndpointGroup* group;
    link::Address address;
    fi_addr_t index;
    os::Time deadline{};
    std::unique_ptr<link::Dial> dial;
  };

  void run(os::Time now) override;
  void ask(Question& question, os::Time now);
  void note(const Question& question, std::string_view state, std::string_view answer = {});
  std::list<Question>::iterator find(const link::Dial& dial);

  std::optional<int> identified(link::Dial& dial, link::Handshake& handshake) override;
  void connected(link::Dial& dial, link::Handshake& handshake, const link::Route& route) override;
  void failed(link::Dial& dial, const link::Dial::Verdict& verdict) override;
  void finish(link::Dial& dial) override;

  link::Task& reader_;
  os::Duration patience_;
  std::list<Question> waiting_;
  std::list<Question> asked_;  ///< Oldest first.
  std::string lines_;
};

}  // namespace weft::runtime
