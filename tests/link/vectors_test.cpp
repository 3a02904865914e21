// The constructions against their published vectors.
#include <gtest/gtest.h>
#include <sodium.h>

#include "link/cipher.hpp"
#include "link/handshake/noise.hpp"

namespace weft::link {
namespace {

std::vector<std::byte> from_hex(std::string_view hex) {
  std::vector<std::byte> bytes(hex.size() / 2);
  EXPECT_EQ(sodium_hex2bin(octets(Room(bytes)), bytes.size(), hex.data(), hex.size(), nullptr, nullptr, nullptr), 0);
  return bytes;
}

template <typename Array>
Array array_from(std::string_view hex) {
  Array array{};
  std::memcpy(array.data(), from_hex(hex).data(), array.size());
  return array;
}

std::string to_hex(Bytes bytes) {
  std::vector<char> hex(2 * bytes.size() + 1);
  return sodium_bin2hex(hex.data(), hex.size(), octets(bytes), bytes.size());
}

// From tests/vectors/snow.txt of snow (github.com/mcginty/snow, MIT or Apache 2.0), in the format of the Noise wiki.
TEST(Vectors, NoiseNNpsk0Psk2) {
  using noise::Key;
  start_cryptography();
  const Bytes prologue =
      std::as_bytes(std::span(std::string_view("There is no right and wrong. There's only fun and boring.")));
  const auto first_psk = array_from<Key>("703883d888e2f9f940316cea656041875b6c9d7be518af442eb7244f1aa6b543");
  const auto second_psk = array_from<Key>("12abc0c131437322feb4c456776e23cc98d9c5186856fd14c3a5374334cb00d3");
  noise::HandshakeState initiator(prologue, first_psk);
  noise::HandshakeState responder(prologue, first_psk);

  Key ephemeral =
      initiator.write_e(array_from<Key>("276704422affea9979c3d5766e2db4788274daf9e1a6d8f39a356da507c44b7d"));
  auto text = from_hex("3306693ed668dbdd187eebb8cd545a3222d2171cf30fc776ea3609e4bb8a0dea");
  noise::Tag tag = initiator.encrypt_and_hash(text);
  EXPECT_EQ(to_hex(bytes_of(ephemeral)), "0095701c21b3f16eb4a9c7c609271feef0325ee8d6a4b6d46ddb46ad94bd9659");
  EXPECT_EQ(to_hex(text), "cba5eb3540d7fa62a1eaac7f93492503d7e7c7e3834439c576275d9a3dde5c13");
  EXPECT_EQ(to_hex(bytes_of(tag)), "55a26c80c522d42e0fef321e64f23a15");
  responder.read_e(ephemeral);
  ASSERT_TRUE(responder.decrypt_and_hash(text, tag));

  ephemeral = responder.write_e(array_from<Key>("59d5d6948278c3f56054e6647be86e02baa513dd27a82c75c360ed8beb0c4ba2"));
  ASSERT_TRUE(responder.mix_ee());
  responder.mix_psk(second_psk);
  text = from_hex("a11c10276304c5512048e546497aa4a852c1d518969776d40b60eca58f296aba");
  tag = responder.encrypt_and_hash(text);
  EXPECT_EQ(to_hex(bytes_of(ephemeral)), "f3619bbc115843033a9de66d569b928abe441bea1d95698f5495069c27cbe551");
  EXPECT_EQ(to_hex(text), "578177bd5217763b8e020f90ed29e0cdce7f3a5c62bf131e6ab42a1e3f54adb5");
  EXPECT_EQ(to_hex(bytes_of(tag)), "79004a035b91d7b1883acd34775de2de");
  initiator.read_e(ephemeral);
  ASSERT_TRUE(initiator.mix_ee());
  initiator.mix_psk(second_psk);
  ASSERT_TRUE(initiator.decrypt_and_hash(text, tag));

  text = from_hex("851ae7342226b66220d77527f5ba04f8af90238f245b29693c1b5a72fa5b66ce");
  tag = initiator.split().from_initiator.encrypt({}, text);
  EXPECT_EQ(to_hex(text), "e79fa99e20df2d345f66290835a1ab52e25d3c2dc0c52bb1edf0682aa0a23c83");
  EXPECT_EQ(to_hex(bytes_of(tag)), "279a454e3c577c587f283c0e2ab49142");
  text = from_hex("bc3626895a8af8c2940e97b9c0c9faea6b6c1f30e1306a38f966cff8fdbe6f1b");
  ASSERT_TRUE(
      initiator.split().from_responder.decrypt({}, text, array_from<noise::Tag>("6aee7f0c5da7f5124d3547ef352b744f")));
  EXPECT_EQ(to_hex(text), "d8bc45bd64e4ad21168cb3702923c64226a232b636887d39aa86ac94424d25e0");
}

TEST(Vectors, NoiseRefusesAKeyOfLowOrder) {
  noise::HandshakeState state({}, {});
  state.write_e({1});
  state.read_e({});
  EXPECT_FALSE(state.mix_ee());
}

// Those of RFC 7253, appendix A, that have no associated data.
TEST(Vectors, AesOcb) {
  start_cryptography();
  Cipher cipher;
  const auto key = array_from<Cipher::Key>("000102030405060708090a0b0c0d0e0f");
  for (const auto& [number, expected] : std::initializer_list<std::pair<std::string, std::string_view>>{
           {"03", "45dd69f8f5aae72414054cd1f35d82760b2cd00d2f99bfa9"},
           {"06", "5ce88ec2e0692706a915c00aeb8b2396f40e1c743f52436bdf06d8fa1eca343d"},
           {"09", "221bd0de7fa6fe993eccd769460a0af2d6cded0c395b1c3ce725f32494b9f914d85c0b1eb38357ff"}}) {
    const auto nonce = array_from<Cipher::Nonce>("bbaa998877665544332211" + number);
    std::vector<std::byte> sealed(expected.size() / 2);
    auto text = from_hex("000102030405060708090a0b0c0d0e0f1011121314151617");
    text.resize(sealed.size() - Cipher::tag_bytes);
    ASSERT_TRUE(cipher.encrypt(key, nonce, text, sealed));
    EXPECT_EQ(to_hex(sealed), expected);
    std::vector<std::byte> opened(text.size());
    EXPECT_TRUE(cipher.decrypt(key, nonce, sealed, opened) && opened == text);
    EXPECT_FALSE(cipher.decrypt({}, nonce, sealed, opened));
  }
}

}  // namespace
}  // namespace weft::link
