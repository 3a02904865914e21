#include "runtime/census.hpp"

#include "os/process.hpp"
#include "runtime/endpoint_group.hpp"

namespace weft::runtime {

using link::Dial;

Census::Census(link::Task& reader, const Groups& groups, os::Duration patience)
    : Task(reader.service()), reader_(reader), patience_(patience) {
  for (const auto& group : groups) {
    const auto& table = group->contexts().front()->routes().table();
    for (fi_addr_t index = 0; table && index < table->size(); ++index) {
      if (const auto address = table->at(index); address && address->kind == link::Address::Kind::closed) {
        waiting_.push_back({group.get(), *address, index});
      }
    }
  }
  post();
}

void Census::run(os::Time now) {
  for (; !asked_.empty() && now >= asked_.front().deadline; asked_.pop_front()) {
    // A kernel takes connections for a process that is stopped.
    note(asked_.front(), asked_.front().dial->is_unanswered() ? "stopped" : "unreachable");
  }
  // The job must not run out of descriptors.
  const size_t asked_max = std::clamp<size_t>(os::descriptors_left() / 16, 1, 256);
  while (!waiting_.empty() && asked_.size() < asked_max) {
    ask(waiting_.front(), now);
    asked_.splice(asked_.end(), waiting_, waiting_.begin());
  }
  run_at(asked_.empty() ? os::never : asked_.front().deadline);
  reader_.post();
}

void Census::ask(Question& question, os::Time now) {
  const link::Options& options = question.group->contexts().front()->config().link;
  const link::Identity identity = question.address.identity();
  const Dial::Plan plan{.hello = {.to = identity},
                        .secret = question.address.secret,
                        .local_name = options.shared_memory ? identity : 0,
                        .routes = Dial::routes_to(question.address, service().network()),
                        .last_heard = now,
                        .timeout = 2 * patience_};
  question.deadline = now + patience_;
  question.dial = std::make_unique<Dial>(service(), static_cast<Dial::Client&>(*this),
                                         question.group->port->credentials(), options, plan);
}

// A reader takes the first of two fields with one name, so an answer cannot replace what comes before it.
void Census::note(const Question& question, std::string_view state, std::string_view answer) {
  const std::vector<os::Ip> ips = question.address.candidates();
  os::Text line("peer id=", os::Hex{question.address.identity()}, " index=", question.index, " state=", state,
                " ip=", ips.empty() ? os::Text("?") : ips.front().text(), " ", answer);
  core::Context& context = *question.group->contexts().front();
  const std::lock_guard lock(*context.lock());
  if (const link::Session* const known = context.sessions().find({question.address.identity(), 0});
      answer.empty() && known != nullptr && known->is_named()) {
    line << "rank=" << known->rank() << " name=" << known->name();
  }
  lines_.append(line.view()).push_back('\n');
}

std::list<Census::Question>::iterator Census::find(const Dial& dial) {
  return std::find_if(asked_.begin(), asked_.end(), [&](const Question& one) { return one.dial.get() == &dial; });
}

std::optional<int> Census::identified(Dial& /*dial*/, link::Handshake& handshake) {
  return handshake.state({.status = link::Status::inquiry});
}

void Census::connected(Dial& dial, link::Handshake& /*handshake*/, const link::Route& /*route*/) {
  note(*find(dial), "unreachable");  // No weft takes an inquiry for a session.
}

void Census::failed(Dial& dial, const Dial::Verdict& verdict) {
  const std::string_view answer(reinterpret_cast<const char*>(verdict.data.data()), verdict.data.size());
  const bool has_ended =
      verdict.status ? *verdict.status == link::Status::inquiry || *verdict.status == link::Status::wrong_endpoint
                     : verdict.failure.code == ECONNREFUSED;
  note(*find(dial), !answer.empty() ? "answered" : has_ended ? "ended" : "unreachable", answer);
}

void Census::finish(Dial& dial) {
  asked_.erase(find(dial));
  post();
}

}  // namespace weft::runtime
