#include "formats/text/words.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace outfeed {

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

}  // namespace outfeed
