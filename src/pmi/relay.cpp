#include "pmi/relay.hpp"

#include <fmt/core.h>
#include <poll.h>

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
      const bool rewrites = request->command == "spawn" && program.wire() == Wire::pmi1 && !spawn_prefix.empty();
      server.send_text(rewrites ? prefixed(*request) : text);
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

}  // namespace weft::pmi
