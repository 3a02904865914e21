#include "os/quantity.hpp"

#include <gtest/gtest.h>

#include <map>

namespace weft::os {
namespace {

TEST(Quantity, TakesEveryNotationAndUnit) {
  const std::map<std::string_view, double> sizes{
      {"8", 8},      {" 100 B\r", 100}, {".5kb", 512},  {"1.5MiB", 0x1.8p20}, {"+2k", 2048},           {"-1K", -1024},
      {"1e3", 1000}, {"1E", 0x1p60},    {"0x1B", 0x1b}, {"0X10k", 16384},     {"1e-3T", 0x1p40 * 1e-3}};
  for (const auto& [text, bytes] : sizes) {
    EXPECT_TRUE(parse_bytes(text).is_within(bytes, bytes)) << text;
  }
  const std::map<std::string_view, double> times{
      {"2.5", 2.5}, {"500 MS", 0.5}, {"1e1s", 10}, {"2m", 120}, {"1h", 3600}};
  for (const auto& [text, seconds] : times) {
    EXPECT_TRUE(parse_seconds(text).is_within(seconds, seconds)) << text;
  }
}

TEST(Quantity, SaysWhichPartIsWrong) {
  for (const char* text : {"", " ", "K", "big", "nan", "+", "--1", "+-1", "- 1", "1e400"}) {
    EXPECT_EQ(parse_bytes(text).fault, Quantity::Fault::no_number) << text;
  }
  for (const char* text : {"4X", "1.5.2K", "1,5K", "1 K B", "0x", "0x-1", "1s"}) {
    EXPECT_EQ(parse_bytes(text).fault, Quantity::Fault::unknown_unit) << text;
  }
}

}  // namespace
}  // namespace weft::os
