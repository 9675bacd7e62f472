#include "formats/text/utf8.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "utf8_validity.h"
#include "utf8proc.h"

namespace outfeed {

bool IsUtf8(std::string_view text) { return utf8_range::IsStructurallyValid(text); }

std::optional<char32_t> ConsumeCharacter(std::string_view& text) {
  int32_t character = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), text.size(), &character);
  text.remove_prefix(size > 0 ? size : 1);
  return size > 0 ? std::optional<char32_t>(character) : std::nullopt;
}

std::string_view FirstCharacter(std::string_view text) {
  std::string_view rest = text;
  ConsumeCharacter(rest);
  return text.substr(0, text.size() - rest.size());
}

std::string_view Truncated(std::string_view text, size_t max_bytes) {
  return text.size() <= max_bytes ? text : DropUnfinishedCharacter(text.substr(0, max_bytes));
}

std::string_view DropUnfinishedCharacter(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    // 0 for ASCII, 1 for a continuation byte, and otherwise the length of the character.
    const size_t length = std::countl_one(static_cast<uint8_t>(text[text.size() - back]));
    if (length != 1) return length > back ? text.substr(0, text.size() - back) : text;
  }
  return text;
}

std::string ToUtf8(std::string_view text, size_t max_bytes) {
  std::string valid;
  while (valid.size() < max_bytes) {
    const size_t size = utf8_range::SpanStructurallyValid(text);
    valid += text.substr(0, size);
    if (size == text.size()) break;
    valid += "\ufffd";
    text.remove_prefix(size + 1);
  }
  valid.resize(Truncated(valid, max_bytes).size());
  return valid;
}

size_t DisplayWidth(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += utf8proc_charwidth(ConsumeCharacter(text).value_or(U'?'));
  return width;
}

}  // namespace outfeed
