#include "runtime/site_file.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/spirit/home/x3.hpp>
#include <cerrno>
#include <filesystem>

#include "os/environment.hpp"
#include "os/error.hpp"
#include "runtime/setting_values.hpp"

namespace weft::runtime {
namespace {

/// Where this code has been installed, be it in the command or in a library.
std::string own_prefix() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&own_prefix), &own);
  const bool is_library = own.dli_fname != nullptr && std::string_view(own.dli_fname).ends_with(".so");
  std::error_code gone;
  const std::string file = std::filesystem::canonical(is_library ? own.dli_fname : "/proc/self/exe", gone);
  const size_t end = file.rfind(is_library ? "/" WEFT_LIBDIR "/" : "/" WEFT_BINDIR "/");
  return end != std::string::npos ? file.substr(0, end) : "";
}

/// False if the line is neither a setting, nor a comment, nor empty.
bool parse_line(std::string_view line, GivenSetting& setting) {
  namespace x3 = boost::spirit::x3;
  const auto into = [](std::string& target) {
    return [&target](const auto& context) { target.assign(x3::_attr(context).begin(), x3::_attr(context).end()); };
  };
  // Not x3::blank and its like, which assert that a byte is ASCII.
  const auto any = x3::standard::char_;
  const auto blank = x3::lit(' ') | '\t';
  const auto comment = (x3::lit('#') | ';') >> *any;
  const auto name = x3::raw[+x3::standard::char_("a-zA-Z0-9_")][into(setting.name)];
  const auto quoted = [&](char quote) { return quote >> x3::raw[*(any - quote)][into(setting.value)] >> quote; };
  const auto bare = !(*blank >> (x3::lit('"') | '\'')) >> x3::raw[*(any - (+blank >> comment))][into(setting.value)];
  const auto assignment =
      -("export" >> +blank) >> name >> *blank >> '=' >> (*blank >> (quoted('"') | quoted('\'')) | bare);
  return x3::parse(line.begin(), line.end(),
                   *blank >> (comment | x3::eoi | assignment >> *blank >> -comment) >> x3::eoi);
}

// No shell has been there to do it.
std::string with_home(const std::string& path) {
  for (const std::string_view home : {"~/", "$HOME/", "${HOME}/"}) {
    if (path.starts_with(home)) {
      return os::from_environment("HOME") + path.substr(home.size() - 1);
    }
  }
  return path;
}

bool is_for_key(std::string_view name) { return name == "FI_WEFT_KEY" || name == "FI_WEFT_KEY_FILE"; }

}  // namespace

std::string variable_for(std::string_view name) {
  const std::string upper = boost::to_upper_copy(std::string(name), std::locale::classic());
  return upper.starts_with("FI_") ? upper : "FI_WEFT_" + upper;
}

// No error shows a line, which may hold a key.
std::vector<GivenSetting> parse_site_file(std::string_view text, const std::string& path) {
  std::string lines(without_byte_order_mark(text));
  boost::replace_all(lines, "\r\n", "\n");
  std::replace(lines.begin(), lines.end(), '\r', '\n');
  std::vector<GivenSetting> settings;
  int number = 0;
  for (std::string_view rest = lines; !rest.empty();) {
    const std::string_view line = os::take_until(rest, '\n');
    GivenSetting setting{.place = path + " line " + std::to_string(++number)};
    if (line.find('\0') != std::string_view::npos || !parse_line(line, setting)) {
      throw os::Error(EINVAL, setting.place, " is no setting; write NAME=VALUE, as in FI_WEFT_IFACE=eth1, with any ",
                      "quotes in pairs, and start a comment with #");
    }
    if (!setting.name.empty()) {
      setting.name = variable_for(setting.name);
      setting.value = os::trim(setting.value);
      setting.value = setting.name == "FI_WEFT_KEY_FILE" ? with_home(setting.value) : setting.value;
      settings.push_back(std::move(setting));
    }
  }
  return settings;
}

std::vector<GivenSetting> read_site_file() {
  for (const std::string& path : {own_prefix() + "/etc/weft.conf", std::string("/etc/weft.conf")}) {
    std::error_code hidden;
    if (!std::filesystem::exists(std::filesystem::symlink_status(path, hidden))) {
      continue;
    }
    std::string text;
    try {
      text = read_text_file(path);
    } catch (const os::Error& error) {
      throw os::Error(EINVAL, path, " ", error.what());
    }
    return parse_site_file(text, path);
  }
  return {};
}

std::optional<GivenSetting> find_setting(const std::string& name, const std::vector<GivenSetting>& lines) {
  if (std::string value = os::from_environment(name); !value.empty()) {
    return GivenSetting{name, std::move(value)};
  }
  // A user's key in either form takes the place of the machine's in either.
  if (is_for_key(name) && !(os::from_environment("FI_WEFT_KEY") + os::from_environment("FI_WEFT_KEY_FILE")).empty()) {
    return std::nullopt;
  }
  const auto last = std::find_if(lines.rbegin(), lines.rend(), [&](const auto& line) { return line.name == name; });
  return last != lines.rend() && !last->value.empty() ? std::optional(*last) : std::nullopt;
}

std::string setting_value(const std::string& name) try {
  return find_setting(name, read_site_file()).value_or(GivenSetting()).value;
} catch (const os::Error&) {
  return os::from_environment(name);
}

}  // namespace weft::runtime
