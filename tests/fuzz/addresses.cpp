// Feeds arbitrary bytes and strings to the address parsers. They may refuse them, but only with os::Error, and whatever
// they accept must be usable and survive being written out.

#include "fuzz/target.hpp"
#include "link/address.hpp"
#include "os/error.hpp"

namespace weft::fuzz {
namespace {

using link::Address;

Address parse(FuzzedDataProvider& input) {
  if (input.ConsumeBool()) {
    const char* const scheme =
        input.PickValueInArray({"", "fi_addr_weft://", "fi_sockaddr_in://", "fi_sockaddr_in6://["});
    const std::string rest = input.ConsumeRemainingBytesAsString();
    return Address::from_uri(scheme + rest);
  }
  const bool is_sockaddr = input.ConsumeBool();
  const auto bytes = input.ConsumeRemainingBytes<std::byte>();
  const auto place = is_sockaddr && !bytes.empty() ? os::SocketAddress::from(bytes.data(), bytes.size()) : std::nullopt;
  return place ? Address::open_at(*place) : Address::from(bytes);
}

void check(const Address& address) {
  require(address.is_well_formed());
  require(Address::from_uri(address.uri().view()) == address);
  require(address.text().view().starts_with("weft://"));
  require(address.kind == Address::Kind::identity_only || address.identity() != 0);
  Address copy{.kind = address.kind};
  for (const os::Ip& ip : address.candidates()) {
    copy.add_candidate(ip);
  }
  require(copy.candidates() == address.candidates());
}

}  // namespace
}  // namespace weft::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  weft::link::Address address;
  try {
    address = weft::fuzz::parse(input);
  } catch (const weft::os::Error& error) {
    weft::fuzz::require(error.code() > 0 && *error.what() != '\0');
    return 0;
  }
  weft::fuzz::check(address);
  return 0;
}
