#include "pmi/mixed_job.hpp"

namespace weft::pmi {
namespace {

std::string job_name(Connection& server) { return server.ask({"get_my_kvsname"}).text("kvsname"); }
const char* key_of(RankKind kind) { return kind == RankKind::direct ? "weft-direct" : "weft-bridged"; }

}  // namespace

void leave_mark(Connection& server, RankKind kind) {
  server.ask({"put", {{"kvsname", job_name(server)}, {"key", key_of(kind)}, {"value", "yes"}}});
}

bool finds_mark(Connection& server, RankKind kind) {
  const Message reply = server.ask({"get", {{"kvsname", job_name(server)}, {"key", key_of(kind)}}});
  return reply.find("value").value_or("").starts_with("yes");
}

}  // namespace weft::pmi
