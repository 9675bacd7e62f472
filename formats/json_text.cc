#include "formats/json_text.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/line_reader.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "nlohmann/json.hpp"
#include "status/macros.h"

namespace outfeed {
namespace {

using Json = nlohmann::json;

// The length of the string, comment, word or single character with which `text` begins.
size_t TokenSize(std::string_view text) {
  const auto is_in_word = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '+' || c == '.';
  };
  size_t size = 1;
  if (text[0] == '"') {
    while (size < text.size() && text[size] != '"') size += text[size] == '\\' ? 2 : 1;
    ++size;
  } else if (text.starts_with("//")) {
    size = text.find('\n');
  } else if (text.starts_with("/*")) {
    size = std::min(text.find("*/", 2), text.size()) + 2;
  } else if (is_in_word(text[0])) {
    size = std::ranges::find_if_not(text, is_in_word) - text.begin();
  }
  return std::min(size, text.size());
}

absl::StatusOr<std::string> ToStrictJson(std::string_view text) {
  std::string strict;
  int64_t depth = 0, documents = 0;
  size_t last = std::string::npos;  // Where the last token other than space is in `strict`.
  while (!text.empty()) {
    const std::string_view token = text.substr(0, TokenSize(text));
    text.remove_prefix(token.size());
    if (token.starts_with("//") || token.starts_with("/*")) {
      strict.append(std::ranges::count(token, '\n'), '\n') += ' ';
      continue;
    }
    if (token == "[" || token == "{") {
      if (depth == 0 && documents++ > 0) strict += ',';
      if (++depth > 64) return absl::InvalidArgumentError("its lists are nested more than 64 deep");
    } else if (token == "]" || token == "}") {
      --depth;
      if (last != std::string::npos && strict[last] == ',') strict[last] = ' ';
    }
    if (!absl::ascii_isspace(token[0])) last = strict.size();
    const bool bare = token.size() >= 3 && absl::ascii_isalpha(token.back()) && ParseNumber(token);
    absl::StrAppend(&strict, bare ? "\"" : "", token, bare ? "\"" : "");
  }
  return documents > 1 ? absl::StrCat("[", strict, "\n]") : strict;
}

// `position` counts bytes from 1.
std::string DescribeSyntaxError(std::string_view name, std::string_view text, size_t position) {
  const size_t at = std::min(std::max<size_t>(position, 1) - 1, text.size());
  const int64_t line = 1 + std::ranges::count(text.substr(0, at), '\n');
  if (at == text.size()) {
    return absl::StrFormat("%s:%d: the JSON ends too soon; the file may be cut off", name, line);
  }
  const std::string_view before = text.substr(0, at + 1).substr(at - std::min<size_t>(at, 20));
  return absl::StrFormat("%s:%d: the JSON is wrong at the end of %s", name, line, Quoted(before));
}

absl::StatusOr<Json> Read(InputFile file, size_t max_bytes, std::string& strict) {
  const std::string name = file.name();
  const auto named = [&](std::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", cause));
  };
  OUTFEED_ASSIGN_OR_RETURN(const std::string text, ReadText(std::move(file), max_bytes));
  if (absl::StripAsciiWhitespace(text).empty()) return named("the file is empty");
  absl::StatusOr<std::string> converted = ToStrictJson(text);
  if (!converted.ok()) return named(converted.status().message());
  strict = *std::move(converted);
  try {  // Only an exception tells where the fault is.
    return Json::parse(strict);
  } catch (const Json::parse_error& error) {
    return absl::InvalidArgumentError(DescribeSyntaxError(name, strict, error.byte));
  } catch (const Json::out_of_range&) {
    return named("a number is too large for float64");
  }
}

}  // namespace

absl::StatusOr<Json> ReadJson(InputFile file, size_t max_bytes) {
  std::string strict;
  return Read(std::move(file), max_bytes, strict);
}

absl::StatusOr<std::string> ReadJsonText(InputFile file, size_t max_bytes) {
  std::string strict;
  OUTFEED_RETURN_IF_ERROR(Read(std::move(file), max_bytes, strict).status());
  return strict;
}

}  // namespace outfeed
