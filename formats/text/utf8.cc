#include "formats/text/utf8.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace outfeed::ctc {
namespace {

// 0 for ASCII, 1 for a continuation byte, and otherwise the length of the character.
size_t LeadingOnes(char byte) { return std::countl_one(static_cast<uint8_t>(byte)); }

}  // namespace

std::string_view FirstCharacter(std::string_view text) {
  const size_t length = LeadingOnes(text[0]);
  const std::string_view first_byte = text.substr(0, 1);
  if (length < 2 || length > 4 || length > text.size()) return first_byte;
  uint32_t code = static_cast<uint8_t>(text[0]) & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (LeadingOnes(byte) != 1) return first_byte;
    code = code << 6 | (static_cast<uint8_t>(byte) & 0x3fU);
  }
  constexpr uint32_t kLeastCode[] = {0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeastCode[length - 2] || code > 0x10ffff || surrogate) return first_byte;
  return text.substr(0, length);
}

std::string ReplaceInvalidUtf8(std::string_view text) {
  if (std::ranges::all_of(text, [](char byte) { return LeadingOnes(byte) == 0; })) {
    return std::string(text);
  }
  std::string valid;
  while (!text.empty()) {
    const std::string_view character = FirstCharacter(text);
    valid += character.size() == 1 && LeadingOnes(character[0]) != 0 ? "\uFFFD" : character;
    text.remove_prefix(character.size());
  }
  return valid;
}

std::string_view DropUnfinishedCharacter(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const size_t length = LeadingOnes(text[text.size() - back]);
    if (length != 1) return length > back ? text.substr(0, text.size() - back) : text;
  }
  return text;
}

}  // namespace outfeed::ctc
