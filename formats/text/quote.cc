#include "formats/text/quote.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace outfeed {
namespace {

constexpr size_t kMaxQuotedBytes = 200;

bool ContinuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

size_t NextCharacter(std::string_view text, size_t at) {
  do {
    ++at;
  } while (at < text.size() && ContinuesCharacter(text[at]));
  return at;
}

}  // namespace

std::string_view Truncated(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && ContinuesCharacter(text[max_bytes])) --max_bytes;
  return text.substr(0, max_bytes);
}

std::string Quoted(std::string_view text) {
  const std::string_view shown = Truncated(text, kMaxQuotedBytes);
  return absl::StrCat("\"", absl::Utf8SafeCEscape(shown), shown.size() < text.size() ? "..." : "",
                      "\"");
}

Words WordsOf(std::string_view name) {
  Words words;
  size_t begin = 0;
  for (size_t i = 0; i <= name.size(); ++i) {
    const bool letter = i < name.size() && absl::ascii_isalpha(name[i]);
    if (letter && !(i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1]))) {
      continue;
    }
    if (i > begin) words.push_back(name.substr(begin, i - begin));
    begin = letter ? i : i + 1;
  }
  return words;
}

bool IsAmong(std::string_view word, std::span<const std::string_view> choices) {
  return std::ranges::any_of(choices, [&](std::string_view choice) {
    return word.size() == choice.size() && absl::EqualsIgnoreCase(word, choice);
  });
}

bool HasWord(std::string_view name, std::string_view word) { return IsAmong(word, WordsOf(name)); }

bool MatchesPattern(std::string_view pattern, std::string_view text) {
  // Only the latest * ever needs to take more, so the work is at most the product of the lengths.
  size_t p = 0;
  size_t t = 0;
  size_t after_star = std::string_view::npos;
  size_t star_end = 0;
  while (t < text.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      after_star = ++p;
      star_end = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      t = pattern[p++] == '?' ? NextCharacter(text, t) : t + 1;
    } else if (after_star != std::string_view::npos) {
      p = after_star;
      t = star_end = NextCharacter(text, star_end);
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

}  // namespace outfeed
