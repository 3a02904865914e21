#include "pmi/wire.hpp"

#include <algorithm>
#include <charconv>

#include "os/parse.hpp"
#include "pmi/error.hpp"

namespace weft::pmi {
namespace {

constexpr size_t length_bytes = 6;
constexpr std::string_view multiline_start = "mcmd=";
constexpr std::string_view multiline_end = "\nendcmd\n";

[[noreturn]] void malformed(std::string_view what, std::string_view text) {
  throw Error("PMI message " + std::string(what) + ": \"" + std::string(text.substr(0, 60)) + "\"");
}

Message with_command(Message message, std::string_view text) {
  if (message.fields.empty() || (message.fields.front().first != "cmd" && message.fields.front().first != "mcmd")) {
    malformed("without a command", text);
  }
  message.command = std::move(message.fields.front().second);
  message.fields.erase(message.fields.begin());
  return message;
}

Message parse_pmi1(const std::string_view text, char separator) {
  Message message;
  for (auto rest = text; !rest.empty();) {
    auto word = os::take_until(rest, rest.starts_with("value=") ? '\n' : separator);
    if (word.find('=') != std::string_view::npos) {
      const auto key = os::take_until(word, '=');
      message.fields.emplace_back(key, word);
    } else if (!word.empty() && message.fields.size() > 1) {
      // Error messages come as plain sentences.
      message.fields.back().second.append(" ").append(word);
    }
  }
  return with_command(std::move(message), text);
}

Message parse_pmi2(const std::string_view text) {
  Message message;
  for (auto rest = text; !rest.empty();) {
    const auto key = os::take_until(rest, '=');
    if (key.find(';') != std::string_view::npos || rest.find(';') == std::string_view::npos) {
      malformed("with a broken field", text);
    }
    std::string value(os::take_until(rest, ';'));
    while (rest.starts_with(';')) {
      rest.remove_prefix(1);
      if (rest.find(';') == std::string_view::npos) {
        malformed("with an unended value", text);
      }
      value.append(";").append(os::take_until(rest, ';'));
    }
    message.fields.emplace_back(key, std::move(value));
  }
  return with_command(std::move(message), text);
}

std::optional<Message> take_pmi1(std::string& input) {
  const bool multiline = input.starts_with(multiline_start);
  const std::string_view end = multiline ? multiline_end : "\n";
  const size_t length = input.find(end);
  if (std::min(length, input.size()) > max_message_bytes) {
    malformed("too long", input);
  }
  if (length == std::string::npos) {
    return std::nullopt;
  }
  auto message = parse_pmi1(std::string_view(input).substr(0, length), multiline ? '\n' : ' ');
  input.erase(0, length + end.size());
  return message;
}

std::optional<Message> take_pmi2(std::string& input) {
  if (input.size() < length_bytes) {
    return std::nullopt;
  }
  // Hydra 5 pads the length on the left, and libpmi2 on the right.
  auto digits = input.substr(0, length_bytes);
  std::erase(digits, ' ');
  const int length = os::to_number(digits).value_or(-1);
  if (length < 0) {
    malformed("without a length", input);
  }
  const size_t total = length_bytes + static_cast<size_t>(length);
  if (input.size() < total) {
    return std::nullopt;
  }
  auto message = parse_pmi2(std::string_view(input).substr(length_bytes, total - length_bytes));
  input.erase(0, total);
  return message;
}

std::string format_pmi1(const Message& message) {
  std::string text = "cmd=" + message.command;
  for (const auto& [key, value] : message.fields) {
    text.append(" ").append(key).append("=").append(value);
  }
  return text + "\n";
}

std::string format_pmi2(const Message& message) {
  std::string body = "cmd=" + message.command + ";";
  for (const auto& [key, value] : message.fields) {
    body.append(key).append("=");
    for (const char character : value) {
      body.append(character == ';' ? 2 : 1, character);
    }
    body += ';';
  }
  auto length = std::to_string(body.size());
  length.resize(length_bytes, ' ');
  return length + body;
}

}  // namespace

std::optional<std::string_view> Message::find(std::string_view key) const {
  const auto field = std::find_if(fields.begin(), fields.end(), [key](const auto& each) { return each.first == key; });
  return field != fields.end() ? std::optional<std::string_view>(field->second) : std::nullopt;
}

std::string Message::text(std::string_view key) const {
  const auto value = find(key);
  if (!value) {
    malformed("without " + std::string(key), command);
  }
  return std::string(*value);
}

int Message::number(std::string_view key) const {
  const auto value = os::to_number(text(key));
  if (!value) {
    malformed("whose " + std::string(key) + " is no number", command);
  }
  return *value;
}

std::optional<Message> take_message(Wire wire, std::string& input) {
  return wire == Wire::pmi1 ? take_pmi1(input) : take_pmi2(input);
}

std::string format_message(Wire wire, const Message& message) {
  auto text = wire == Wire::pmi1 ? format_pmi1(message) : format_pmi2(message);
  // Reading it back is the one check that covers every way in which a value could pass for another field or message.
  auto copy = text;
  if (take_message(wire, copy) != message || !copy.empty()) {
    malformed("that the wire cannot carry", text);
  }
  return text;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const char character : bytes) {
    const auto byte = static_cast<unsigned char>(character);
    text += digits[byte / 16];
    text += digits[byte % 16];
  }
  return text;
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at < text.size(); at += 2) {
    const auto pair = text.substr(at, 2);
    unsigned char byte = 0;
    if (pair.size() != 2 || std::from_chars(pair.begin(), pair.end(), byte, 16).ptr != pair.end()) {
      malformed("with a damaged value", text);
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace weft::pmi
