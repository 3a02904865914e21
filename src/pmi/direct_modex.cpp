#include "pmi/direct_modex.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>

#include "os/parse.hpp"
#include "pmi/job.hpp"
#include "pmi/pmix_library.hpp"

namespace weft::pmi {
namespace {

constexpr size_t secret_bytes = 16;

/// A stranger gets one read and one second, and is dropped at a wrong guess.
std::optional<int> read_request(Connection& asker, const std::string& secret) try {
  pollfd readable{.fd = asker.socket(), .events = POLLIN};
  std::string text;
  const auto request = poll(&readable, 1, 1000) == 1 && asker.read_more() ? asker.take(text) : std::nullopt;
  return request && request->text("secret") == secret ? std::optional(request->number("rank")) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

void answer(pmix_status_t status, char* data, size_t size, void* context) {
  const std::unique_ptr<Connection> asker(static_cast<Connection*>(context));
  if (status == PMIX_SUCCESS) {
    asker->send_text({data, size});
  }
}

}  // namespace

DirectModex::DirectModex() : listener_(os::Socket::listen_tcp({})), secret_(secret_bytes, '\0') {
  if (getentropy(secret_.data(), secret_.size()) != 0) {
    throw Error("the kernel gives no random numbers");
  }
  secret_ = to_hex(secret_);
}

std::string DirectModex::contact() const {
  return fmt::format("{}@{}:{}", secret_, host_name(), listener_.local_address().port);
}

void DirectModex::serve(const std::string& job) const {
  for (pollfd waiting{.fd = listener_.get(), .events = POLLIN};; poll(&waiting, 1, -1)) {
    while (os::Socket accepted = listener_.accept()) {
      auto asker = std::make_unique<Connection>(std::move(accepted).release_blocking(), Wire::pmi1);
      if (const auto rank = read_request(*asker, secret_)) {
        const auto process = make_process(job, static_cast<pmix_rank_t>(*rank));
        const auto& pmix = Pmix::library();
        pmix.check(pmix.dmodex_request(&process, answer, asker.release()), "read a rank's data");
      }
    }
  }
}

std::string DirectModex::fetch(std::string_view contact, int rank) {
  const std::string secret(os::take_until(contact, '@'));
  os::Descriptor socket = dial(contact);
  if (!socket) {
    throw Error(
        fmt::format("cannot reach {} for the data of rank {}; open the firewall, or call PMIx_Fence before "
                    "PMIx_Get",
                    contact, rank));
  }
  Connection node(std::move(socket), Wire::pmi1);
  node.send({"get", {{"secret", secret}, {"rank", std::to_string(rank)}}});
  while (node.read_more()) {
  }
  return node.take_text();
}

}  // namespace weft::pmi
