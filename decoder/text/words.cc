#include "decoder/text/words.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace outfeed::ctc {

void SplitWords(std::string_view text, std::vector<std::string_view>& words) {
  const auto is_space = [](char byte) { return absl::ascii_isspace(byte); };
  words.clear();
  for (auto end = text.begin();;) {
    const auto start = std::find_if_not(end, text.end(), is_space);
    if (start == text.end()) return;
    end = std::find_if(start, text.end(), is_space);
    words.emplace_back(start, end);
  }
}

std::vector<std::string_view> SplitWords(std::string_view text) {
  std::vector<std::string_view> words;
  SplitWords(text, words);
  return words;
}

}  // namespace outfeed::ctc
