// What a worker tells people about itself. No line holds a secret or a key.
#include <map>

#include "core/worker.hpp"
#include "os/process.hpp"

namespace weft::core {
namespace {

using os::Hex;
using os::Text;

constexpr size_t records_max = 16;

/// The first few records of one kind, and how many there were.
struct Records {
  std::string lines;
  size_t count = 0;

  template <typename Make>
  void add(Make make) {
    if (++count <= records_max) {
      lines.append(make().view()).push_back('\n');
    }
  }
};

const char* state_of(const Peer& peer) {
  if (peer.link() == nullptr) {
    return peer.is_dialling() ? "connecting" : peer.has_failed() ? "failed" : "closed";
  }
  return peer.link()->state() == link::Link::State::broken ? "resuming"
         : peer.is_hanging_up()                            ? "closing"
                                                           : "connected";
}

Text label_of(const Peer& peer) {
  return peer.is_named() ? peer.name() : Text("#", link::abbreviate(peer.key().identity));
}

Text describe_peer(const Peer& peer) {
  link::Link* const link = peer.link();
  const Traffic& traffic = peer.traffic();
  Text line("peer name=", label_of(peer), " id=", link::abbreviate(peer.key().identity),
            " context=", peer.key().context, " path=", link != nullptr ? link::name_of(link->path()) : "none");
  if (peer.route()) {
    line << " address=" << peer.route()->text();
  }
  line << " state=" << state_of(peer) << " sent_messages=" << traffic.sent_messages
       << " sent_bytes=" << traffic.sent_bytes << " received_messages=" << traffic.received_messages
       << " received_bytes=" << traffic.received_bytes << " one_sided=" << traffic.one_sided
       << " cross_memory=" << (link != nullptr && link->bulk() != nullptr && link->bulk()->works() ? "yes" : "no");
  return line;
}

Text describe_operation(const Peer& peer, const Operation& operation) {
  constexpr std::array kinds{"message", "tagged", "write", "read", "atomic", "atomic"};
  constexpr std::array stages{"queued", "sending", "awaiting-answer", "awaiting-match", "copying"};
  Text line("operation peer=", label_of(peer), " kind=", kinds[static_cast<size_t>(operation.kind)],
            " state=", stages[static_cast<size_t>(operation.stage)]);
  if (operation.kind == Request::Kind::tagged) {
    line << " tag=0x" << Hex{operation.tag};
  }
  return line << " bytes=" << operation.size;
}

}  // namespace

std::vector<Text> Worker::report() const {
  std::vector<Text> lines;
  const Text self = os::process_name();
  for (const link::Path path : {link::Path::shm, link::Path::tcp, link::Path::self}) {
    const PathTotal& total = totals_[static_cast<size_t>(path)];
    const Traffic& traffic = total.traffic;
    if (traffic.is_empty()) {
      continue;
    }
    Text& line = lines.emplace_back("weft: ", self, " ", link::name_of(path), ": sent ", traffic.sent_messages,
                                    " messages, ", traffic.sent_bytes, " bytes; received ", traffic.received_messages,
                                    " messages, ", traffic.received_bytes, " bytes; one-sided ", traffic.one_sided,
                                    " operations, ", traffic.one_sided_bytes, " bytes; peers");
    size_t named = 0;
    for (; named < total.names.size() && line.view().size() < 400; ++named) {
      line << " " << total.names[named];
    }
    if (total.peer_count > named) {
      line << " and " << total.peer_count - named << " more";
    }
  }
  if (lines.empty()) {
    lines.emplace_back("weft: ", self, " no traffic");
  }
  return lines;
}

void Worker::inspect(std::string& out, const Text& heading) {
  const std::lock_guard lock(mailbox_->lock());
  if (!hub_) {
    return;
  }
  std::string peers;
  std::map<uint64_t, std::pair<const Peer*, const Operation*>> by_age;
  for_each_peer([&](const Peer& peer) {
    peers.append(describe_peer(peer).view()).push_back('\n');
    peer.origin().for_each([&](const Operation& one) { by_age.emplace(one.serial, std::pair(&peer, &one)); });
  });
  Records operations;
  for (const auto& entry : by_age) {
    operations.add([&] { return describe_operation(*entry.second.first, *entry.second.second); });
  }
  Records posted;
  for (const bool tagged : {true, false}) {
    for (const Pattern& pattern : mailbox_->matcher(tagged).posted()) {
      posted.add([&] {
        const auto* source = static_cast<const Peer*>(hub_->find({pattern.source, 0}));
        return Text("posted kind=", tagged ? "tagged" : "message", " source=",
                    pattern.source == any_source ? Text("any")
                    : source != nullptr          ? label_of(*source)
                                                 : Text("#", link::abbreviate(pattern.source)),
                    " tag=0x", Hex{pattern.tag}, " ignore=0x", Hex{pattern.ignore},
                    " bytes=", static_cast<const Receive&>(pattern).buffers.size());
      });
    }
  }
  Records unexpected;
  size_t unexpected_bytes = 0;
  mailbox_->find_envelope([&](const Envelope& envelope) {
    unexpected_bytes += envelope.summary.size;
    unexpected.add([&] {
      return Text("unexpected kind=", envelope.summary.is_tagged() ? "tagged" : "message",
                  " source=", label_of(*envelope.peer), " tag=0x", Hex{envelope.tag}, " bytes=", envelope.summary.size);
    });
    return false;
  });
  out.append(Text(heading, " operations=", operations.count, " posted=", posted.count, " unexpected=", unexpected.count,
                  " unexpected_bytes=", unexpected_bytes)
                 .view())
      .push_back('\n');
  out += peers + operations.lines + posted.lines + unexpected.lines;
}

}  // namespace weft::core
