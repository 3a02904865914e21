#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/address.hpp"
#include "link/cipher.hpp"
#include "link/handshake/noise.hpp"
#include "link/link.hpp"
#include "link/network.hpp"
#include "os/job.hpp"

/// How two contexts prove who they are and agree on a session and its keys. The last three messages are those of
/// noise.hpp, with the acceptor as the initiator and the Hello in the prologue:
///
///     dialler   Hello      ->
///                          <-   Challenge   psk, e       proves the acceptor's secret
///               Statement  ->               e, ee, psk   proves the acceptor's secret, the keys and its own secret
///                          <-   Statement   transport    the verdict; proves the keys
///
/// The first psk comes from the acceptor's secret, and is zero for a dialler that has none. The second is the digest of
/// the keys. So nothing that depends on the keys goes to a dialler that has not proved them.
namespace weft::link {

using Digest = std::array<uint8_t, 32>;
using SessionId = std::array<uint8_t, 16>;

/// What an auth key and FI_WEFT_KEY come to. All zeros means that there is neither.
Digest digest_of_keys(Bytes auth_key, std::string_view site_key);

enum class Purpose : uint8_t {
  session,     ///< A new session between connectionless endpoints.
  connection,  ///< A new session that the acceptor's application has to accept.
  resume,      ///< A new socket for a session.
  probe,  ///< Says that the session's socket is lost, and asks whether it is still known. It ends with the Challenge.
  lane,   ///< An extra connection for a session. The session's lane key stands in for the acceptor's secret.
};

enum class Status : uint8_t {
  accepted,
  crossed,  ///< The acceptor is dialling too, and its connection is the one to keep.
  wrong_version,
  wrong_endpoint,
  closed_to_strangers,
  not_listening,
  no_descriptors,
  no_resources,
  wrong_key,
  no_context,
  no_session,
  rejected,
  closing,  ///< The endpoint is closing in good order.
  severed,  ///< Completed sends between the two endpoints were lost. A dialler says this too, in a notice of loss.
  damaged,  ///< The dialler's message did not arrive as it was sent.
  inquiry,  ///< The dialler wants no session: only the identity confirmed, and with the secret what the process does.
};

inline constexpr const char* severed_reason =
    "completed sends between the two endpoints were lost, so nothing more may pass between them";

/// The first eight bytes each way. They keep this form in every wire version.
struct Preamble {
  std::array<char, 6> magic{'w', 'e', 'f', 't', '\r', '\n'};
  uint8_t version = wire_version;
  Status status = Status::accepted;
};

/// Ends each message, so that damage by the network is not taken for a refusal or a wrong key. Anyone can make one.
using Checksum = std::array<uint8_t, 8>;

struct Hello {
  Preamble preamble;
  Identity from = 0;
  Identity to = 0;  ///< 0 for whoever listens here.
  uint8_t from_context = 0;
  uint8_t to_context = 0;
  Purpose purpose = Purpose::session;
  Path path = Path::tcp;
  uint16_t by_place = 0;  ///< Not 0 if the dialler knows only a host and port, and no secret.
  /// This many zeros follow, and follow a Challenge too if the handshake goes on. So a session moves no traffic to a
  /// network that drops full-sized packets, as one with a wrong MTU does.
  uint16_t padding_bytes = 0;
  SessionId session{};
  uint64_t epoch = 0;  ///< For a probe or a lane: which of the session's sockets it is about.
  std::array<uint8_t, 16> nonce{};
  Checksum checksum{};
};

struct Challenge {
  Preamble preamble;
  Identity identity = 0;
  noise::Key ephemeral{};
  Digest identity_proof{};  ///< Encrypted.
  noise::Tag tag{};
  Checksum checksum{};
};

struct Statement {
  static constexpr size_t data_bytes_max = 256;

  Status status = Status::accepted;
  uint8_t allows_plaintext = 0;
  uint16_t data_bytes = 0;
  uint32_t reserved = 0;
  uint64_t serial = 0;  ///< Rises with each statement of an endpoint, so that a late one is known for stale.
  Resumption resumption;
  os::JobPlace place;
  Address name;  ///< Where the endpoint listens, without its secret.
  std::array<char, 64> process{};
  std::array<std::byte, data_bytes_max> data{};  ///< The application's, for fi_connect, fi_accept and fi_reject.
  Digest identity_proof{};
  Digest session_proof{};  ///< In a resume: that this side was in the session's first handshake.

  Bytes application_data() const { return Bytes(data).first(std::min<size_t>(data_bytes, data.size())); }
  void set_application_data(Bytes bytes);
};

struct SealedStatement {
  Preamble
      preamble;  ///< Its status is a refusal by an acceptor that could not open the dialler's. The rest is then zero.
  noise::Key ephemeral{};  ///< Only the dialler's has one.
  Statement statement;     ///< Encrypted.
  noise::Tag tag{};
  Checksum checksum{};
};
static_assert(sizeof(Hello) == 80 && sizeof(Challenge) == 104 && sizeof(SealedStatement) == 552);

/// Of a message's bytes, apart from the magic, the version and the checksum itself.
Checksum checksum_of(Bytes message);

template <typename Message>
Message with_checksum(Message message) {
  static_assert(std::has_unique_object_representations_v<Message>);
  message.checksum = checksum_of(bytes_of(message));
  return message;
}

/// What an endpoint shows in a handshake.
struct Credentials {
  Address address;  ///< As fi_getname gives it.
  Secret secret{};
  Identity identity = 0;
  Digest auth{};
  std::string process;
  os::JobPlace place;
  uint64_t last_serial = 0;

  /// Draws a secret for an endpoint that is to have this address.
  static Credentials draw(const Address& address, const Digest& auth, std::string process);
};

/// A peer's proof of its own secret. It is kept, because that secret may become known only later.
struct IdentityProof {
  Digest transcript{};
  Digest proof{};
  bool of_dialler = false;

  bool is_from(const Secret& secret) const;
};

/// One handshake, from either side, with the stream that it runs over.
class Handshake {
 public:
  Handshake(std::unique_ptr<Stream> stream, Credentials& own) : stream_(std::move(stream)), own_(own) {}

  // Each step returns 0, EAGAIN to be called again, or why the handshake is over: EPROTO for bytes that are not weft's,
  // EPROTONOSUPPORT for another wire version, EBADMSG for damage, EACCES for a false proof, or the stream's error.

  /// Dialler. Without a secret the peer has to be open.
  void prepare(const Hello& hello, const std::optional<Secret>& secret);
  int await_challenge();

  /// Acceptor.
  int await_hello();
  int challenge(Status status, const std::optional<Secret>& lane_key = std::nullopt);
  /// After await_statement() has failed, so that there is no key to seal a statement with.
  void refuse(Status status);

  /// Either side.
  int state(Statement statement, std::span<const int> descriptors = {});
  int await_statement();

  const Hello& hello() const { return hello_; }
  const Challenge& challenge() const { return challenge_; }
  const Statement& statement() const { return theirs_.statement; }
  /// Whether statements follow the Challenge.
  bool goes_on() const { return challenge_.preamble.status == Status::accepted && hello_.purpose != Purpose::probe; }
  bool has_spoken() const { return !dialling_ || hello_sent_; }
  const IdentityProof& identity_proof() const { return identity_proof_; }
  /// Both sides have these after a handshake, and no other handshake gives the same. There are no secrets if both
  /// allow plaintext.
  Secret lane_key() const;
  std::optional<TrafficSecrets> traffic_secrets() const;
  /// For a resume. `session_key` is the lane key of the session's first handshake.
  Digest session_proof(const Secret& session_key) const { return prove_session(session_key, dialling_); }
  bool has_proved_session(const Secret& session_key) const;
  std::unique_ptr<Stream>& stream() { return stream_; }
  const std::unique_ptr<Stream>& stream() const { return stream_; }
  const std::vector<os::Descriptor>& descriptors() const { return passed_; }

 private:
  template <typename Message>
  int read(Message& message);
  int write(Bytes bytes, std::span<const int> descriptors = {});
  int write_padding();
  int skip_padding();
  noise::HandshakeState& start_noise();
  /// Ends the Noise handshake, after its last message.
  void split();
  int open_dialler_statement();
  int open_verdict();
  Digest prove_session(const Secret& session_key, bool of_dialler) const;

  std::unique_ptr<Stream> stream_;
  Credentials& own_;
  bool dialling_ = false;
  bool hello_sent_ = false;
  bool has_greeting_ = false;  ///< The peer's Hello or Challenge has been read.
  bool allows_plaintext_ = false;
  std::optional<Secret> secret_;  ///< The acceptor's, if the dialler is to know it.
  Hello hello_;
  Challenge challenge_;
  SealedStatement theirs_;
  std::optional<noise::HandshakeState> noise_;
  std::optional<noise::HandshakeState::Transport> transport_;
  IdentityProof identity_proof_;
  size_t bytes_read_ = 0;
  size_t padding_to_write_ = 0;
  size_t padding_to_skip_ = 0;
  std::vector<os::Descriptor> passed_;
};

}  // namespace weft::link
