#include "link/handshake/handshake.hpp"

#include <sodium.h>

#include <cerrno>
#include <functional>
#include <initializer_list>
#include <numeric>

namespace weft::link {
namespace {

// Each use of the hash starts with its own domain, so that no proof can stand in for another.
enum class HashDomain : uint8_t { keys, psk, transcript, dialler, acceptor, lanes, traffic, session };

Digest hash(Bytes key, HashDomain domain, std::initializer_list<Bytes> parts) {
  Digest digest{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, octets(key), key.size(), digest.size());
  crypto_generichash_update(&state, octets(bytes_of(domain)), sizeof domain);
  for (const Bytes part : parts) {
    const uint64_t size = part.size();
    crypto_generichash_update(&state, octets(bytes_of(size)), sizeof size);
    crypto_generichash_update(&state, octets(part), part.size());
  }
  crypto_generichash_final(&state, digest.data(), digest.size());
  return digest;
}

Digest prove(const Secret& secret, const Digest& transcript, bool of_dialler) {
  return hash(bytes_of(secret), of_dialler ? HashDomain::dialler : HashDomain::acceptor, {bytes_of(transcript)});
}

Digest transcript_of(const noise::HandshakeState& noise) {
  return hash({}, HashDomain::transcript, {bytes_of(noise.hash())});
}

noise::Key write_ephemeral(noise::HandshakeState& noise) {
  noise::Key secret{};
  randombytes_buf(secret.data(), secret.size());
  const noise::Key public_key = noise.write_e(secret);
  sodium_memzero(secret.data(), secret.size());
  return public_key;
}

/// 0 for this version's. No other program's first bytes come close to the magic, so a near miss is damage.
int error_of(const Preamble& preamble) {
  const auto magic = Preamble().magic;
  const size_t same =
      std::inner_product(magic.begin(), magic.end(), preamble.magic.begin(), size_t{0}, std::plus(), std::equal_to());
  if (same != magic.size()) {
    return same >= magic.size() - 2 ? EBADMSG : EPROTO;
  }
  return preamble.version != wire_version ? EPROTONOSUPPORT : 0;
}

// Anyone on the path can send these, so none may say that a peer has closed, or has lost or rejected anything.
bool may_be_unsealed(Status status) {
  return status == Status::damaged || (status >= Status::wrong_endpoint && status <= Status::no_descriptors);
}

}  // namespace

Digest digest_of_keys(Bytes auth_key, std::string_view site_key) {
  return auth_key.empty() && site_key.empty()
             ? Digest{}
             : hash({}, HashDomain::keys, {auth_key, std::as_bytes(std::span(site_key))});
}

Checksum checksum_of(Bytes message) {
  const std::array<uint8_t, crypto_shorthash_KEYBYTES> key{wire_version};
  const Bytes covered = message.first(message.size() - sizeof(Checksum)).subspan(offsetof(Preamble, status));
  Checksum checksum{};
  crypto_shorthash(checksum.data(), octets(covered), covered.size(), key.data());
  return checksum;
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
  return crypto_verify_32(proof.data(), prove(secret, transcript, of_dialler).data()) == 0;
}

template <typename Message>
int Handshake::read(Message& message) {
  const Room all = room_of(message);
  int error = 0;
  while (bytes_read_ < all.size() && error == 0) {
    const os::Io io = stream_->read(all.subspan(bytes_read_), passed_);
    bytes_read_ += io.bytes;
    error = passed_.size() > 2 ? EPROTO : io.error;
  }
  const int foreign = bytes_read_ >= sizeof(Preamble) ? error_of(message.preamble) : 0;
  if (error != 0) {
    return foreign != 0 ? foreign : error;
  }
  bytes_read_ = 0;
  // A strange preamble before a checksum that fits was this version's when it left.
  if (message.checksum == checksum_of(all)) {
    return foreign != 0 ? EBADMSG : 0;
  }
  return foreign != 0 ? foreign : EBADMSG;
}

// A fresh socket always has room for a whole message; anything else counts as a broken connection.
int Handshake::write(Bytes bytes, std::span<const int> descriptors) {
  const os::Io io = stream_->write(bytes, descriptors);
  return io.error != 0 || io.bytes == bytes.size() ? io.error : ECONNRESET;
}

int Handshake::write_padding() {
  static std::array<std::byte, UINT16_MAX> zeros;
  os::Io io;
  while (padding_to_write_ != 0 && io.error == 0) {
    io = stream_->write(Bytes(zeros).first(padding_to_write_), {});
    padding_to_write_ -= io.bytes;
  }
  return io.error;
}

int Handshake::skip_padding() {
  std::array<std::byte, 4096> ignored;
  os::Io io;
  while (padding_to_skip_ != 0 && io.error == 0) {
    io = stream_->read(Room(ignored).first(std::min(padding_to_skip_, ignored.size())), passed_);
    padding_to_skip_ -= io.bytes;
  }
  return io.error;
}

noise::HandshakeState& Handshake::start_noise() {
  const struct {
    Hello hello;
    Identity acceptor;
  } prologue{hello_, challenge_.identity};
  return noise_.emplace(bytes_of(prologue), secret_ ? hash(bytes_of(*secret_), HashDomain::psk, {}) : Digest{});
}

void Handshake::split() {
  transport_ = noise_->split();
  noise_.reset();
}

void Handshake::prepare(const Hello& hello, const std::optional<Secret>& secret) {
  dialling_ = true;
  secret_ = secret;
  hello_ = hello;
  hello_.from = own_.identity;
  hello_.by_place = secret ? 0 : 1;
  randombytes_buf(hello_.nonce.data(), hello_.nonce.size());
  hello_ = with_checksum(hello_);
  padding_to_write_ = hello_.padding_bytes;
}

int Handshake::await_challenge() {
  int write_error = hello_sent_ ? 0 : write(bytes_of(hello_));
  if (write_error == EAGAIN) {
    return EAGAIN;
  }
  hello_sent_ = true;
  write_error = write_error != 0 ? write_error : write_padding();
  if (!has_greeting_) {
    // An acceptor that is out of descriptors says so and closes, perhaps before the hello could be written.
    if (const int error = read(challenge_); error != 0) {
      return write_error != 0 && write_error != EAGAIN ? write_error : error;
    }
    has_greeting_ = true;
    padding_to_skip_ = goes_on() ? hello_.padding_bytes : 0;
  }
  if (const int error = skip_padding(); error != 0) {
    return error;
  }
  if (const Status status = challenge_.preamble.status; status != Status::accepted) {
    return may_be_unsealed(status) || (status == Status::no_session && hello_.purpose >= Purpose::probe) ? 0 : EPROTO;
  }
  if (challenge_.identity == 0 || (hello_.to != 0 && challenge_.identity != hello_.to)) {
    return EPROTO;
  }
  noise::HandshakeState& noise = start_noise();
  noise.read_e(challenge_.ephemeral);
  identity_proof_ = {transcript_of(noise), challenge_.identity_proof, false};
  return noise.decrypt_and_hash(room_of(identity_proof_.proof), challenge_.tag) ? 0 : EACCES;
}

int Handshake::await_hello() {
  if (!has_greeting_) {
    if (const int error = read(hello_); error != 0) {
      return error;
    }
    has_greeting_ = true;
    padding_to_skip_ = hello_.padding_bytes;
  }
  return hello_.purpose > Purpose::lane || hello_.from == 0 ? EPROTO : skip_padding();
}

int Handshake::challenge(Status status, const std::optional<Secret>& lane_key) {
  challenge_.preamble.status = status;
  if (status == Status::accepted) {
    secret_ = lane_key || hello_.by_place != 0 ? lane_key : std::optional(own_.secret);
    challenge_.identity = own_.identity;
    noise::HandshakeState& noise = start_noise();
    challenge_.ephemeral = write_ephemeral(noise);
    challenge_.identity_proof = prove(own_.secret, transcript_of(noise), false);
    challenge_.tag = noise.encrypt_and_hash(room_of(challenge_.identity_proof));
  }
  padding_to_write_ = goes_on() ? hello_.padding_bytes : 0;
  return write(bytes_of(with_checksum(challenge_)));
}

void Handshake::refuse(Status status) { write(bytes_of(with_checksum(SealedStatement{{.status = status}}))); }

int Handshake::state(Statement statement, std::span<const int> descriptors) {
  allows_plaintext_ = statement.allows_plaintext != 0;
  statement.serial = ++own_.last_serial;
  statement.place = own_.place;
  statement.name = own_.address.without_secret();
  own_.process.copy(statement.process.data(), statement.process.size() - 1);
  SealedStatement sealed{.statement = statement};
  if (dialling_) {
    sealed.ephemeral = write_ephemeral(*noise_);
    if (!noise_->mix_ee()) {
      return EPROTO;
    }
    noise_->mix_psk(own_.auth);
    sealed.statement.identity_proof = prove(own_.secret, transcript_of(*noise_), true);
    sealed.tag = noise_->encrypt_and_hash(room_of(sealed.statement));
    split();
  } else {
    sealed.tag = transport_->from_initiator.encrypt({}, room_of(sealed.statement));
  }
  const int error = write(bytes_of(with_checksum(sealed)), descriptors);
  return error == EAGAIN ? ECONNRESET : error;
}

int Handshake::open_dialler_statement() {
  noise_->read_e(theirs_.ephemeral);
  if (!noise_->mix_ee()) {
    return EPROTO;
  }
  noise_->mix_psk(own_.auth);
  const Digest transcript = transcript_of(*noise_);
  if (!noise_->decrypt_and_hash(room_of(theirs_.statement), theirs_.tag)) {
    return EACCES;
  }
  identity_proof_ = {transcript, theirs_.statement.identity_proof, true};
  split();
  return 0;
}

int Handshake::open_verdict() {
  return transport_->from_initiator.decrypt({}, room_of(theirs_.statement), theirs_.tag) ? 0 : EACCES;
}

int Handshake::await_statement() {
  if (const int error = write_padding(); error != 0) {
    return error;
  }
  if (const int error = read(theirs_); error != 0) {
    return error == EPROTONOSUPPORT ? EBADMSG : error;
  }
  if (const Status status = theirs_.preamble.status; status != Status::accepted) {
    theirs_.statement = {.status = status};
    return dialling_ && (may_be_unsealed(status) || status == Status::wrong_key) ? 0 : EPROTO;
  }
  if (const int error = dialling_ ? open_verdict() : open_dialler_statement(); error != 0) {
    return error;
  }
  theirs_.statement.process.back() = '\0';
  return theirs_.statement.name.is_well_formed() ? 0 : EPROTO;
}

Digest Handshake::prove_session(const Secret& session_key, bool of_dialler) const {
  return hash(bytes_of(session_key), HashDomain::session,
              {bytes_of(hello_), bytes_of(challenge_.ephemeral), bytes_of(of_dialler)});
}

bool Handshake::has_proved_session(const Secret& session_key) const {
  return crypto_verify_32(statement().session_proof.data(), prove_session(session_key, !dialling_).data()) == 0;
}

Secret Handshake::lane_key() const {
  const Digest digest = hash(bytes_of(transport_->from_initiator.next_key()), HashDomain::lanes, {});
  Secret key{};
  std::copy_n(digest.begin(), key.size(), key.begin());
  return key;
}

std::optional<TrafficSecrets> Handshake::traffic_secrets() const {
  if (allows_plaintext_ && theirs_.statement.allows_plaintext != 0) {
    return std::nullopt;
  }
  const auto secret_of = [](const noise::CipherState& direction) {
    return hash(bytes_of(direction.next_key()), HashDomain::traffic, {});
  };
  const Digest of_acceptor = secret_of(transport_->from_initiator);
  const Digest of_dialler = secret_of(transport_->from_responder);
  return dialling_ ? TrafficSecrets{of_dialler, of_acceptor} : TrafficSecrets{of_acceptor, of_dialler};
}

}  // namespace weft::link
