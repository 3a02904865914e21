#include "cli/bench/access.hpp"

#include <fmt/core.h>
#include <sodium.h>

#include <array>

#include "os/environment.hpp"
#include "os/error.hpp"
#include "runtime/setting_values.hpp"
#include "runtime/site_file.hpp"

namespace weft::cli::bench {
namespace {

using Digest = std::array<uint8_t, crypto_auth_hmacsha256_BYTES>;

std::string random_text() {
  if (sodium_init() < 0) {
    throw std::runtime_error("libsodium cannot start, so there are no random numbers");
  }
  std::array<uint8_t, 16> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  std::array<char, 2 * bytes.size() + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), bytes.data(), bytes.size());
}

std::string response_to(const std::string& challenge, const std::string& key) {
  const std::string message = "weft bench " + challenge;
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, reinterpret_cast<const uint8_t*>(key.data()), key.size());
  crypto_auth_hmacsha256_update(&state, reinterpret_cast<const uint8_t*>(message.data()), message.size());
  Digest digest{};
  crypto_auth_hmacsha256_final(&state, digest.data());
  return pack(digest);
}

}  // namespace

std::string key_from_environment() {
  const char* name = "FI_WEFT_KEY";
  try {
    const std::string text = runtime::setting_value(name);
    const std::string key = text.empty() ? text : runtime::parse_key(text);
    const std::string path = runtime::setting_value(name = "FI_WEFT_KEY_FILE");
    return path.empty() ? key : runtime::read_key_file(path, key);
  } catch (const os::Error& error) {
    throw std::runtime_error(fmt::format("{} {}", name, error.what()));
  }
}

std::string adopt_token() {
  std::string token = random_text();
  setenv("FI_WEFT_KEY", token.c_str(), 1);
  return token;
}

bool demand_proof(Channel& dialler, const std::string& key) {
  const std::string challenge = random_text();
  dialler.send(Channel::Kind::proof, challenge);
  const std::string expected = response_to(challenge, key);
  const auto response = dialler.receive();
  const bool is_right = response && response->body.size() == expected.size() &&
                        sodium_memcmp(response->body.data(), expected.data(), expected.size()) == 0;
  dialler.send(is_right ? Channel::Kind::proof : Channel::Kind::failure, {});
  return is_right;
}

bool give_proof(Channel& listener, const std::string& key) {
  const auto challenge = listener.receive();
  if (!challenge || challenge->kind != Channel::Kind::proof) {
    return false;
  }
  listener.send(Channel::Kind::proof, response_to(challenge->body, key));
  const auto verdict = listener.receive();
  return verdict && verdict->kind == Channel::Kind::proof;
}

}  // namespace weft::cli::bench
