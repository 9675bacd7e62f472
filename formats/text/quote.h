// Users' text in error messages, limits, words and patterns.

#ifndef OUTFEED_FORMATS_TEXT_QUOTE_H_
#define OUTFEED_FORMATS_TEXT_QUOTE_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"

namespace outfeed {

// The start of UTF-8 `text`: at most `max_bytes`, and never part of a character.
std::string_view Truncated(std::string_view text, size_t max_bytes);

// In double quotes, escaped, and shortened so that it fits in a status.
std::string Quoted(std::string_view text);

// Words are split at anything but a letter and at a change to upper case.
using Words = absl::InlinedVector<std::string_view, 8>;
Words WordsOf(std::string_view name);

// These two ignore letter case.
bool IsAmong(std::string_view word, std::span<const std::string_view> choices);
bool HasWord(std::string_view name, std::string_view word);

// In `pattern`, * stands for any text and ? for one character.
bool MatchesPattern(std::string_view pattern, std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_TEXT_QUOTE_H_
