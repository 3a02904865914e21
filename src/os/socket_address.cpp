#include "os/socket_address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "os/error.hpp"

namespace weft::os {

std::optional<Ip> Ip::parse(const std::string& text) {
  Ip ip{.v6 = text.find(':') != std::string::npos};
  if (inet_pton(ip.v6 ? AF_INET6 : AF_INET, text.c_str(), ip.bytes.data()) != 1) {
    return std::nullopt;
  }
  return ip;
}

bool Ip::is_loopback() const {
  return v6 ? std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0 : bytes[0] == 127;
}

bool Ip::is_link_local() const { return is_within({true, {0xfe, 0x80}}, 10) || is_within({false, {169, 254}}, 16); }

bool Ip::is_within(const Ip& network, unsigned prefix_bits) const {
  for (unsigned bit = 0; bit < prefix_bits; ++bit) {
    if (((bytes[bit / 8] ^ network.bytes[bit / 8]) & (0x80U >> (bit % 8))) != 0) {
      return false;
    }
  }
  return v6 == network.v6;
}

Text Ip::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return Text(inet_ntop(v6 ? AF_INET6 : AF_INET, bytes.data(), buffer.data(), buffer.size()));
}

std::optional<SocketAddress> SocketAddress::from(const void* address, size_t bytes) {
  sockaddr_in four{};
  if (bytes < sizeof four) {
    return std::nullopt;
  }
  std::memcpy(&four, address, sizeof four);
  SocketAddress result{.port = ntohs(four.sin_port)};
  if (four.sin_family == AF_INET) {
    std::memcpy(result.ip.bytes.data(), &four.sin_addr, sizeof four.sin_addr);
    return result;
  }
  sockaddr_in6 six{};
  if (four.sin_family != AF_INET6 || bytes < sizeof six) {
    return std::nullopt;
  }
  std::memcpy(&six, address, sizeof six);
  result.ip.v6 = !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr);
  const size_t used = result.ip.used().size();
  std::memcpy(result.ip.bytes.data(), six.sin6_addr.s6_addr + sizeof six.sin6_addr - used, used);
  result.scope = six.sin6_scope_id;
  return result;
}

socklen_t SocketAddress::store(sockaddr_storage& storage) const {
  if (ip.v6) {
    sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = scope};
    std::memcpy(&six.sin6_addr, ip.bytes.data(), sizeof six.sin6_addr);
    std::memcpy(&storage, &six, sizeof six);
    return sizeof six;
  }
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
  std::memcpy(&four.sin_addr, ip.bytes.data(), sizeof four.sin_addr);
  std::memcpy(&storage, &four, sizeof four);
  return sizeof four;
}

Text SocketAddress::text() const { return ip.v6 ? Text("[", ip.text(), "]:", port) : Text(ip.text(), ":", port); }

std::vector<SocketAddress> resolve(const char* host, const char* service, bool numeric_only) {
  // getaddrinfo would take a port past the last one modulo 65536.
  if (service != nullptr && std::strtoull(service, nullptr, 10) > UINT16_MAX) {
    throw Error(EINVAL, "\"", service, "\" is not a port from 0 to 65535");
  }
  const addrinfo hints{.ai_flags = AI_PASSIVE | (numeric_only ? AI_NUMERICHOST : 0), .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host, service, &hints, &first); error != 0) {
    throw Error(EADDRNOTAVAIL, "cannot resolve node \"", host != nullptr ? host : "", "\", service \"",
                service != nullptr ? service : "", "\": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<SocketAddress> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = SocketAddress::from(entry->ai_addr, entry->ai_addrlen)) {
      found.push_back(*address);
    }
  }
  // The resolver's order varies with routes and settings; both ends of a pair must pick the same family.
  std::stable_partition(found.begin(), found.end(), [](const SocketAddress& address) { return !address.ip.v6; });
  return found;
}

}  // namespace weft::os
