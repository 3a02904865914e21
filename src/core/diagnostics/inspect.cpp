#include "core/diagnostics/inspect.hpp"

#include <map>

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

Text label_of(const link::Session& peer) {
  return peer.is_named() ? peer.name() : Text("#", link::abbreviate(peer.key().identity));
}

Text describe_peer(const Peer& peer) {
  link::Link* const link = peer.link();
  const Traffic& traffic = peer.traffic;
  Text line("peer name=", label_of(peer), " id=", link::abbreviate(peer.key().identity),
            " context=", peer.key().context, " path=", link != nullptr ? link::name_of(link->path()) : "none");
  if (peer.terms.route) {
    line << " address=" << peer.terms.route->remote.text();
  }
  line << " state=" << link::name_of(peer.state()) << " sent_messages=" << traffic.sent_messages
       << " sent_bytes=" << traffic.sent_bytes << " received_messages=" << traffic.received_messages
       << " received_bytes=" << traffic.received_bytes << " one_sided=" << traffic.one_sided
       << " cross_memory=" << (link != nullptr && link->bulk() != nullptr && link->bulk()->works() ? "yes" : "no")
       << " encrypted=" << (link != nullptr && link->is_encrypted() ? "yes" : "no");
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

void inspect(Context& context, const Text& heading, std::string& out) {
  const std::lock_guard lock(*context.lock());
  if (!context.is_started()) {
    return;
  }
  std::string peers;
  std::map<uint64_t, std::pair<const Peer*, const Operation*>> by_age;
  for_each_peer(context.sessions(), [&](Peer& peer) {
    peers.append(describe_peer(peer).view()).push_back('\n');
    peer.transmit_queue().for_each([&](const Operation& one) { by_age.emplace(one.serial, std::pair(&peer, &one)); });
  });
  for (const link::RailCounts& rail : context.rails().rails()) {
    const Text line("link interface=", rail.interface, " address=", rail.local.text(), " sent_bytes=", rail.sent_bytes,
                    " received_bytes=", rail.received_bytes, " connections=", rail.connections, " breaks=", rail.breaks,
                    " failovers=", rail.failovers, " damaged=", rail.damaged);
    peers.append(line.view()).push_back('\n');
  }
  Records operations;
  for (const auto& entry : by_age) {
    operations.add([&] { return describe_operation(*entry.second.first, *entry.second.second); });
  }
  Records posted;
  for (const bool tagged : {true, false}) {
    for (const Pattern& pattern : context.queues().matcher(tagged).posted()) {
      posted.add([&] {
        const link::Session* const source = context.sessions().find({pattern.source, 0});
        return Text("posted kind=", tagged ? "tagged" : "message", " source=",
                    pattern.source == any_source ? Text("any")
                    : source != nullptr          ? label_of(*source)
                                                 : Text("#", link::abbreviate(pattern.source)),
                    " tag=0x", Hex{pattern.tag}, " ignore=0x", Hex{pattern.ignore},
                    " bytes=", static_cast<const PostedReceive&>(pattern).buffers.size());
      });
    }
  }
  Records unexpected;
  size_t unexpected_bytes = 0;
  context.queues().find_unexpected([&](const UnexpectedMessage& message) {
    unexpected_bytes += message.info.size;
    unexpected.add([&] {
      return Text("unexpected kind=", message.info.is_tagged() ? "tagged" : "message",
                  " source=", label_of(message.from->session()), " tag=0x", Hex{message.tag},
                  " bytes=", message.info.size);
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
