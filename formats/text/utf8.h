// UTF-8 that may be broken: a user's bytes, or what a model spells byte by byte.

#ifndef OUTFEED_FORMATS_TEXT_UTF8_H_
#define OUTFEED_FORMATS_TEXT_UTF8_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace outfeed {

bool IsUtf8(std::string_view text);

// Removes the first character of `text`, which must not be empty, and returns it. Where `text` does
// not begin with UTF-8, removes one byte and returns nothing.
std::optional<char32_t> ConsumeCharacter(std::string_view& text);

// The bytes that ConsumeCharacter would remove.
std::string_view FirstCharacter(std::string_view text);

// The start of `text`: at most `max_bytes`, and never part of a character.
std::string_view Truncated(std::string_view text, size_t max_bytes);

// Leaves out a last character whose other bytes are still to come.
std::string_view DropUnfinishedCharacter(std::string_view text);

// Puts U+FFFD for each byte that is not part of a character, and truncates the result.
std::string ToUtf8(std::string_view text, size_t max_bytes = std::string::npos);

// The columns that printable text takes: two for a wide character, none for a combining one.
size_t DisplayWidth(std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_TEXT_UTF8_H_
