#include "pmi/wire.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <functional>

#include "pmi/error.hpp"
#include "pmi/node_map.hpp"

namespace weft::pmi {
namespace {

Message parse(Wire wire, std::string text) {
  auto message = take_message(wire, text);
  EXPECT_EQ(text, "");
  return message.value_or(Message{"incomplete"});
}

/// Text that is mostly the characters which mean something to a parser or a shell.
std::string awkward_text(const std::string& more = "") {
  return *rc::gen::container<std::string>(rc::gen::elementOf("ab;;==  $`\\'\"[]/\t\x1b\xff" + more));
}

TEST(Wire, ReadsWhatLaunchersAndClientsSend) {
  EXPECT_EQ(parse(Wire::pmi1, "cmd=put kvsname=j key=-bcast/0 value=a=[1] b\n"),
            (Message{"put", {{"kvsname", "j"}, {"key", "-bcast/0"}, {"value", "a=[1] b"}}}));
  EXPECT_EQ(parse(Wire::pmi1, "cmd=get_result  rc=1 msg=no such key \n"),
            (Message{"get_result", {{"rc", "1"}, {"msg", "no such key"}}}));
  EXPECT_EQ(parse(Wire::pmi1, "mcmd=spawn\nexecname=my app\ntotspawns=1\nendcmd\n"),
            (Message{"spawn", {{"execname", "my app"}, {"totspawns", "1"}}}));
  for (const std::string length : {"25    ", "    25"}) {
    EXPECT_EQ(parse(Wire::pmi2, length + "cmd=kvs-put;value=a;;b;;;"), (Message{"kvs-put", {{"value", "a;b;"}}}));
  }
}

TEST(Wire, RefusesWhatIsNoMessage) {
  for (const char* text : {"\n", "hello\n", "key=value\n"}) {
    EXPECT_THROW(parse(Wire::pmi1, text), Error) << text;
  }
  for (const char* text : {"cmd=init", "-1    ", "0     ", "5     cmd=a", "8     cmd=a;;b", "10    cmd=a;b;c;"}) {
    EXPECT_THROW(parse(Wire::pmi2, text), Error) << text;
  }
  EXPECT_THROW(parse(Wire::pmi1, std::string(max_message_bytes + 1, 'a')), Error);
  for (const char* text : {"a", "0g", "-1"}) {
    EXPECT_THROW(from_hex(text), Error) << text;
  }
}

TEST(Wire, AValueCannotPassForAnotherFieldOrMessage) {
  EXPECT_THROW(format_message(Wire::pmi1, {"get_result", {{"value", "a\ncmd=abort"}}}), Error);
  EXPECT_THROW(format_message(Wire::pmi1, {"put", {{"key", "a rc=1"}}}), Error);
  EXPECT_THROW(format_message(Wire::pmi2, {"kvs-put", {{"value", std::string(max_message_bytes, 'a')}}}), Error);
}

TEST(Wire, TextSurvivesHoweverItIsCutIntoReads) {
  EXPECT_TRUE(rc::check([] {
    const auto wire = *rc::gen::element(Wire::pmi1, Wire::pmi2);
    std::vector<Message> sent(*rc::gen::inRange<size_t>(1, 5));
    std::string stream;
    for (auto& message : sent) {
      message = wire == Wire::pmi1 ? Message{"put", {{"key", "k;=/"}, {"value", awkward_text()}}}
                                   : Message{"kvs-put", {{"key", awkward_text("\n")}, {"value", awkward_text("\n")}}};
      stream += format_message(wire, message);
    }
    const auto read_size = *rc::gen::inRange<size_t>(1, 40);
    std::vector<Message> received;
    std::string input;
    for (size_t at = 0; at < stream.size(); at += read_size) {
      input += stream.substr(at, read_size);
      while (auto message = take_message(wire, input)) {
        received.push_back(*message);
      }
    }
    RC_ASSERT(received == sent && input.empty());
  }));
}

TEST(Wire, HexCarriesAnyBytes) {
  EXPECT_TRUE(rc::check([] {
    const auto bytes = awkward_text(std::string(1, '\0'));
    RC_ASSERT(from_hex(to_hex(bytes)) == bytes);
    RC_ASSERT(to_hex(bytes).find_first_not_of("0123456789abcdef") == std::string::npos);
  }));
}

NodeMap place(int ranks, const std::function<int(int)>& host_of_rank) {
  std::vector<std::string> hosts(static_cast<size_t>(ranks));
  for (int rank = 0; rank < ranks; ++rank) {
    hosts[static_cast<size_t>(rank)] = std::to_string(host_of_rank(rank));
  }
  return NodeMap(hosts);
}

/// Reads a mapping as MPICH does.
std::vector<int> expand(const std::string& mapping, size_t ranks) {
  std::vector<int> nodes;
  while (nodes.size() < ranks) {
    for (size_t at = mapping.find(",("); at != std::string::npos; at = mapping.find(",(", at + 1)) {
      int first = 0;
      int count = 0;
      int each = 0;
      EXPECT_EQ(std::sscanf(&mapping[at], ",(%d,%d,%d)", &first, &count, &each), 3);
      for (int slot = 0; slot < count * each; ++slot) {
        nodes.push_back(first + slot / each);
      }
    }
  }
  nodes.resize(ranks);
  return nodes;
}

TEST(NodeMap, DescribesUsualPlacements) {
  EXPECT_EQ(place(2, [](int rank) { return 7 - 2 * rank; }).process_mapping(), "(vector,(0,2,1))");
  EXPECT_EQ(place(4, [](int rank) { return rank / 3; }).process_mapping(), "(vector,(0,1,3),(1,1,1))");
  EXPECT_EQ(place(4, [](int rank) { return rank % 2; }).process_mapping(), "(vector,(0,2,1),(0,2,1))");
}

TEST(NodeMap, TenThousandRanksFitInOneValue) {
  EXPECT_EQ(place(10'000, [](int rank) { return rank / 96; }).process_mapping(), "(vector,(0,104,96),(104,1,16))");
  EXPECT_EQ(place(10'000, [](int rank) { return rank % 79; }).process_mapping(), "(vector,(0,79,1))");
  EXPECT_EQ(place(10'000, [](int rank) { return rank / 4 % 16; }).process_mapping(), "(vector,(0,16,4))");
}

TEST(NodeMap, AnIrregularLargeJobGetsNoMappingRatherThanAWrongOne) {
  const auto map = place(10'000, [](int rank) { return rank * rank / 7 % 9973; });
  EXPECT_EQ(map.process_mapping(), std::nullopt);
}

TEST(NodeMap, TheMappingPutsTogetherJustTheRanksOfOneHost) {
  EXPECT_TRUE(rc::check([] {
    const auto period = *rc::gen::inRange<size_t>(1, 40);
    const auto pattern = *rc::gen::container<std::vector<int>>(period, rc::gen::inRange(0, 9));
    const auto host_of = [&](int rank) { return pattern[static_cast<size_t>(rank) % period]; };
    const int ranks = *rc::gen::inRange(1, 3000);
    const auto map = place(ranks, host_of);
    const auto mapping = map.process_mapping();
    RC_ASSERT(mapping && mapping->size() < max_value_bytes);
    const auto nodes = expand(*mapping, static_cast<size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      const int other = rank * 7 % ranks;
      RC_ASSERT(nodes[static_cast<size_t>(rank)] == map.node_of(rank));
      RC_ASSERT((map.node_of(rank) == map.node_of(other)) == (host_of(rank) == host_of(other)));
    }
  }));
}

}  // namespace
}  // namespace weft::pmi
