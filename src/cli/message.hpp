#pragma once

#include <string>
#include <string_view>

namespace weft::cli {

/// The text with its control characters spelt out as \xNN, so that it cannot command a terminal.
std::string printable(std::string_view text);

/// The text as one word of a POSIX shell, in quotes unless it is plain.
std::string shell_word(std::string_view text);

/// Writes all of the text on standard output, or says why it cannot and returns false.
[[nodiscard]] bool write_output(std::string_view text);

/// Writes "weft: SENTENCE" on standard error, printably and in one piece, since many ranks may share the stream.
void say(std::string_view sentence);

}  // namespace weft::cli
