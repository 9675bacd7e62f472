// Keeps users' text safe to send and to show.

#ifndef OUTFEED_CLIENT_CPP_TEXT_H_
#define OUTFEED_CLIENT_CPP_TEXT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace outfeed {

// Removes the first character of `text`, which must not be empty, and returns it. Where `text` does
// not begin with UTF-8, removes one byte and returns nothing.
std::optional<char32_t> ConsumeCharacter(std::string_view& text);

bool IsUtf8(std::string_view text);

// Whether a terminal would act on the character, or reorder or break the line for it.
bool IsControl(char32_t character);

// Replaces each byte that is not part of a character with U+FFFD, and keeps as many whole
// characters as fit in `max_bytes`.
std::string ToUtf8(std::string_view text, size_t max_bytes = std::string::npos);

// Writes control characters and stray bytes as escapes, such as \n, \x1b and \u202e.
std::string Printable(std::string_view text);

// Printable, in quotes, and cut short if it is long: for naming a thing in a message.
std::string Quoted(std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TEXT_H_
