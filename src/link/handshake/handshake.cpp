#include "link/handshake/handshake.hpp"

#include <sodium.h>

#include <cerrno>
#include <initializer_list>

namespace weft::link {
namespace {

// Each use of the hash starts with its own domain, so that no proof can stand in for another.
enum class HashDomain : uint8_t { keys, transcript, dialler, acceptor, dialler_statement, acceptor_statement, lanes };

Digest hash(Bytes key, HashDomain domain, std::initializer_list<Bytes> parts) {
  const auto raw = [](Bytes bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); };
  Digest digest{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, raw(key), key.size(), digest.size());
  crypto_generichash_update(&state, raw(bytes_of(domain)), sizeof domain);
  for (const Bytes part : parts) {
    const uint64_t size = part.size();
    crypto_generichash_update(&state, raw(bytes_of(size)), sizeof size);
    crypto_generichash_update(&state, raw(part), part.size());
  }
  crypto_generichash_final(&state, digest.data(), digest.size());
  return digest;
}

Digest prove(const Secret& secret, const Digest& transcript, bool of_dialler) {
  return hash(bytes_of(secret), of_dialler ? HashDomain::dialler : HashDomain::acceptor, {bytes_of(transcript)});
}

bool are_equal(const Digest& one, const Digest& other) { return crypto_verify_32(one.data(), other.data()) == 0; }

}  // namespace

Digest digest_of_keys(Bytes auth_key, std::string_view site_key) {
  return auth_key.empty() && site_key.empty()
             ? Digest{}
             : hash({}, HashDomain::keys, {auth_key, std::as_bytes(std::span(site_key))});
}

void Statement::set_application_data(Bytes bytes) {
  data_bytes = static_cast<uint16_t>(std::min(bytes.size(), data.size()));
  copy_bytes(data.data(), bytes.data(), data_bytes);
}

Credentials Credentials::draw(const Address& address, const Digest& auth, std::string process) {
  Credentials credentials{.address = address, .auth = auth, .process = std::move(process)};
  randombytes_buf(credentials.secret.data(), credentials.secret.size());
  credentials.identity = identity_of(credentials.secret);
  credentials.address.secret = address.kind == Address::Kind::closed ? credentials.secret : Secret{};
  return credentials;
}

bool IdentityProof::is_from(const Secret& secret) const {
  return are_equal(proof, prove(secret, transcript, of_dialler));
}

template <typename Message>
int Handshake::read(Message& message) {
  const Room all = std::as_writable_bytes(std::span(&message, 1));
  while (bytes_read_ < all.size()) {
    const os::Io io = stream_->read(all.subspan(bytes_read_), passed_);
    bytes_read_ += io.bytes;
    if constexpr (requires { message.preamble; }) {
      if (bytes_read_ >= sizeof(Preamble) && message.preamble.magic != Preamble().magic) {
        return EPROTO;
      }
      if (bytes_read_ >= sizeof(Preamble) && message.preamble.version != wire_version) {
        return EPROTONOSUPPORT;
      }
    }
    if (io.error != 0 || passed_.size() > 2) {
      return io.error != 0 ? io.error : EPROTO;
    }
  }
  bytes_read_ = 0;
  return 0;
}

// A fresh socket always has room for a whole message; anything else counts as a broken connection.
int Handshake::write(Bytes bytes, std::span<const int> descriptors) {
  const os::Io io = stream_->write(bytes, descriptors);
  return io.error != 0 || io.bytes == bytes.size() ? io.error : ECONNRESET;
}

void Handshake::fix_transcript() {
  transcript_ =
      hash({}, HashDomain::transcript, {bytes_of(hello_), bytes_of(challenge_.identity), bytes_of(challenge_.nonce)});
}

void Handshake::prepare(const Hello& hello, const std::optional<Secret>& secret) {
  dialling_ = true;
  secret_ = secret;
  hello_ = hello;
  hello_.from = own_.identity;
  hello_.by_place = secret ? 0 : 1;
  randombytes_buf(hello_.nonce.data(), hello_.nonce.size());
}

int Handshake::await_challenge() {
  const int write_error = hello_sent_ ? 0 : write(bytes_of(hello_));
  if (write_error == EAGAIN) {
    return EAGAIN;
  }
  hello_sent_ = true;
  // An acceptor that is out of descriptors says so and closes, perhaps before the hello could be written.
  if (const int error = read(challenge_); error != 0) {
    return write_error != 0 ? write_error : error;
  }
  fix_transcript();
  const bool is_offer = challenge_.preamble.status == Status::accepted;
  if (is_offer && (challenge_.identity == 0 || (hello_.to != 0 && challenge_.identity != hello_.to))) {
    return EPROTO;
  }
  return is_offer && secret_ && !identity_proof().is_from(*secret_) ? EACCES : 0;
}

int Handshake::await_hello() {
  const int error = read(hello_);
  return error == 0 && (hello_.purpose > Purpose::lane || hello_.from == 0) ? EPROTO : error;
}

int Handshake::challenge(Status status, const std::optional<Secret>& lane_key) {
  challenge_.preamble.status = status;
  if (status == Status::accepted) {
    secret_ = lane_key || hello_.by_place != 0 ? lane_key : std::optional(own_.secret);
    challenge_.identity = own_.identity;
    randombytes_buf(challenge_.nonce.data(), challenge_.nonce.size());
    fix_transcript();
    challenge_.identity_proof = prove(lane_key.value_or(own_.secret), transcript_, false);
  }
  return write(bytes_of(challenge_));
}

Digest Handshake::signature_of(Statement statement, bool of_dialler) const {
  statement.signature = {};
  const Secret secret = secret_.value_or(Secret{});
  return hash(bytes_of(secret), of_dialler ? HashDomain::dialler_statement : HashDomain::acceptor_statement,
              {bytes_of(own_.auth), bytes_of(transcript_), bytes_of(statement)});
}

int Handshake::state(Statement statement, std::span<const int> descriptors) {
  // Nothing derived from the key, and nothing about this process, goes to a dialler that has not proved it.
  if (statement.status != Status::wrong_key) {
    statement.serial = ++own_.last_serial;
    statement.name = own_.address.without_secret();
    own_.process.copy(statement.process.data(), statement.process.size() - 1);
    statement.identity_proof = prove(own_.secret, transcript_, dialling_);
    statement.signature = signature_of(statement, dialling_);
  }
  const int error = write(bytes_of(statement), descriptors);
  return error == EAGAIN ? ECONNRESET : error;
}

int Handshake::await_statement() {
  if (const int error = read(theirs_); error != 0) {
    return error;
  }
  if (dialling_ && theirs_.status == Status::wrong_key) {
    return 0;
  }
  if (!are_equal(theirs_.signature, signature_of(theirs_, !dialling_))) {
    return EACCES;
  }
  theirs_.process.back() = '\0';
  return theirs_.name.is_well_formed() ? 0 : EPROTO;
}

Secret Handshake::lane_key() const {
  Secret key = secret_.value_or(Secret{});
  const Digest digest = hash(bytes_of(key), HashDomain::lanes, {bytes_of(own_.auth), bytes_of(transcript_)});
  std::copy_n(digest.begin(), key.size(), key.begin());
  return key;
}

IdentityProof Handshake::identity_proof() const {
  return {transcript_, dialling_ ? challenge_.identity_proof : theirs_.identity_proof, !dialling_};
}

}  // namespace weft::link
