// Users' text in error messages, limits and patterns.

#ifndef OUTFEED_SERVER_RUNS_USER_TEXT_H_
#define OUTFEED_SERVER_RUNS_USER_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace outfeed {

// The start of UTF-8 `text`: at most `max_bytes`, and never part of a character.
std::string_view Truncated(std::string_view text, size_t max_bytes);

// In double quotes, escaped, and shortened so that it fits in a status.
std::string Quoted(std::string_view text);

// In `pattern`, * stands for any text and ? for one character.
bool MatchesPattern(std::string_view pattern, std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_USER_TEXT_H_
