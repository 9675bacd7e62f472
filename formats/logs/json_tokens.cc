#include "formats/logs/json_tokens.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "formats/encoding.h"

namespace outfeed::logs {
namespace {

using Token = JsonTokens::Kind;

std::optional<Token> Punctuation(char c) {
  switch (c) {
    case '{':
      return Token::kOpenObject;
    case '}':
      return Token::kCloseObject;
    case '[':
      return Token::kOpenArray;
    case ']':
      return Token::kCloseArray;
    case ':':
      return Token::kColon;
    case ',':
      return Token::kComma;
    default:
      return std::nullopt;
  }
}

// Moves the escapes that `rest` begins with to `text`.
bool ConsumeEscapes(std::string_view& rest, std::string& text) {
  if (!rest.starts_with("\\u")) {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    const size_t index = rest.size() < 2 ? std::string_view::npos : kLetters.find(rest[1]);
    if (index == std::string_view::npos) return false;
    text += "\"\\/\b\f\n\r\t"[index];
    rest.remove_prefix(2);
    return true;
  }
  std::string utf16;
  for (std::string unit; rest.starts_with("\\u"); rest.remove_prefix(6)) {
    if (rest.size() < 6 || !absl::HexStringToBytes(rest.substr(2, 4), &unit)) return false;
    utf16 += unit;
  }
  if (encoding::AppendUtf16AsUtf8(utf16, std::endian::big, text) < utf16.size()) text += "\ufffd";
  return true;
}

}  // namespace

Token JsonTokens::Next(bool within_line) {
  text_ = {};
  rest_ = absl::StripLeadingAsciiWhitespace(rest_);
  while (rest_.empty() || rest_.starts_with("//")) {
    rest_ = {};
    if (within_line) return Token::kEndOfLine;
    if (!lines_.Next()) return Token::kEndOfFile;
    rest_ = absl::StripLeadingAsciiWhitespace(lines_.line());
  }
  if (rest_[0] == '"') return ReadString();
  const std::optional<Token> punctuation = Punctuation(rest_[0]);
  const auto ends_word = [](char c) {
    return absl::ascii_isspace(c) || c == '"' || Punctuation(c);
  };
  text_ = rest_.substr(0, punctuation ? 1 : std::ranges::find_if(rest_, ends_word) - rest_.begin());
  rest_.remove_prefix(text_.size());
  return punctuation.value_or(Token::kWord);
}

Token JsonTokens::ReadString() {
  const std::string_view whole = rest_;
  rest_.remove_prefix(1);
  unescaped_.clear();
  while (true) {
    const auto stop = std::ranges::find_if(rest_, [](char c) { return c == '"' || c == '\\'; });
    if (stop == rest_.end()) break;
    unescaped_.append(rest_.begin(), stop);
    rest_ = {stop, rest_.end()};
    if (rest_[0] == '"') {
      rest_.remove_prefix(1);
      text_ = unescaped_;
      return Token::kString;
    }
    if (!ConsumeEscapes(rest_, unescaped_)) break;
  }
  text_ = whole;
  rest_ = {};
  return Token::kBadString;
}

}  // namespace outfeed::logs
