#include "pmi/relay.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <array>

namespace weft::pmi {

std::optional<Message> Relay::run(Connection& program, Connection& server,
                                  const std::function<bool(const Message&)>& keeps) const {
  while (true) {
    std::string text;
    while (auto request = program.take(text)) {
      if (keeps(*request)) {
        return request;
      }
      if (request->command == "spawn" && !spawn_prefix.empty()) {
        text = program.wire() == Wire::pmi1 ? prefixed(*request) : prefixed_in_pmi2(*request);
      }
      server.send_text(text);
      if (request->command == "init" && request->find("pmi_version") == "2") {
        program.switch_to(Wire::pmi2);
      }
    }
    // Replies do not wait for their turn: under PMI 1.2 each of the program's threads may have a request open.
    std::array<pollfd, 2> ends{{{.fd = server.socket(), .events = POLLIN}, {.fd = program.socket(), .events = POLLIN}}};
    poll(ends.data(), ends.size(), -1);
    if ((ends[0].revents != 0 && !server.read_more()) || (ends[1].revents != 0 && !program.read_more())) {
      return std::nullopt;
    }
    program.send_text(server.take_text());
  }
}

std::string Relay::prefixed(const Message& spawn) const {
  std::vector words(spawn_prefix.begin() + 1, spawn_prefix.end());
  auto command = spawn.text("execname");
  std::string path_field;
  for (int index = 0; spawn.find(fmt::format("info_key_{}", index)); ++index) {
    // Hydra joins the info "path" to the command, where Slurm makes it the command's PATH.
    if (launcher == Launcher::Kind::hydra && spawn.text(fmt::format("info_key_{}", index)) == "path") {
      path_field = fmt::format("info_val_{}", index);
      command = fmt::format("{}/{}", spawn.text(path_field), command);
    }
  }
  words.push_back(command);
  for (int index = 1; index <= spawn.number("argcnt"); ++index) {
    words.push_back(spawn.text(fmt::format("arg{}", index)));
  }

  std::string text = "mcmd=spawn\n";
  for (const auto& [key, value] : spawn.fields) {
    if (key == "argcnt") {
      text += fmt::format("argcnt={}\n", words.size());
      for (size_t index = 0; index < words.size(); ++index) {
        text += fmt::format("arg{}={}\n", index + 1, words[index]);
      }
    } else if (key == "execname") {
      text += fmt::format("execname={}\n", spawn_prefix.front());
    } else if (!key.starts_with("arg")) {
      text += fmt::format("{}={}\n", key, key == path_field ? "/" : value);
    }
  }
  return text + "endcmd\n";
}

// Each command is a subcmd, followed by its argc and its arguments from argv0 on.
std::string Relay::prefixed_in_pmi2(const Message& spawn) const {
  Message result{spawn.command};
  std::string command;
  size_t count = 0;
  const auto add_argument = [&](const std::string& word) {
    result.fields.emplace_back(fmt::format("argv{}", count++), word);
  };
  for (const auto& [key, value] : spawn.fields) {
    if (key == "subcmd") {
      command = value;
      count = 0;
      result.fields.emplace_back(key, spawn_prefix.front());
    } else if (key == "argc") {
      result.fields.emplace_back(key, std::to_string(std::stoul(value) + spawn_prefix.size()));
      std::for_each(spawn_prefix.begin() + 1, spawn_prefix.end(), add_argument);
      add_argument(command);
    } else if (key.starts_with("argv")) {
      add_argument(value);
    } else {
      result.fields.emplace_back(key, value);
    }
  }
  return format_message(Wire::pmi2, result);
}

}  // namespace weft::pmi
