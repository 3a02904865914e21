#pragma once

// The text of the PMI wire protocols, with no input or output.
//
//   PMI-1   cmd=put key=k value=v\n     and, for spawn alone, lines of k=v from "mcmd=spawn" to "endcmd"
//   PMI-2   26    cmd=kvs-put;key=k;value=v;     six characters of length, and ";;" for a semicolon in a value

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::pmi {

enum class Wire : uint8_t { pmi1, pmi2 };

/// The most that a PMI-2 length can count. PMI-1 gets the same bound.
inline constexpr size_t max_message_bytes = 999'999;
/// The limits, terminator included, that Hydra and Slurm both announce and that clients size their buffers by.
inline constexpr size_t max_name_bytes = 256;
inline constexpr size_t max_key_bytes = 64;
inline constexpr size_t max_value_bytes = 1024;

struct Message {
  std::string command;
  std::vector<std::pair<std::string, std::string>> fields;

  std::optional<std::string_view> find(std::string_view key) const;
  /// These two throw Error if the field is missing or is no number.
  std::string text(std::string_view key) const;
  int number(std::string_view key) const;

  bool operator==(const Message&) const = default;
};

/// Removes the first message from `input`, or leaves an incomplete one. Throws Error if it can never become one.
/// In PMI-1, a field named "value" runs to the end of the line, so that it may hold spaces.
std::optional<Message> take_message(Wire wire, std::string& input);

/// Throws Error if the wire cannot carry the message so that take_message() gives it back.
std::string format_message(Wire wire, const Message& message);

/// Any bytes as letters and digits, since launchers cut values at spaces and semicolons.
std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view text);

}  // namespace weft::pmi
