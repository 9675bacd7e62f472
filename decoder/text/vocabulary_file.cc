#include "decoder/text/vocabulary_file.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/json_text.h"
#include "formats/line_reader.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "rapidjson/document.h"
#include "re2/re2.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

using Json = rapidjson::Value;
using Tokens = std::vector<std::string>;
// Each token after its class.
using NumberedTokens = std::vector<std::pair<int64_t, std::string>>;

constexpr size_t kMaxFileBytes = size_t{64} << 20;

absl::StatusOr<Tokens> InOrder(NumberedTokens numbered) {
  std::ranges::sort(numbered);
  numbered.erase(std::ranges::unique(numbered).begin(), numbered.end());
  Tokens tokens;
  for (auto& [number, token] : numbered) {
    if (number > std::ssize(tokens) || number < 0) {
      return absl::InvalidArgumentError(
          absl::StrFormat("no token has class %d (the next is %s, with %d); number them 0, 1, 2...",
                          tokens.size(), Quoted(token), number));
    }
    if (number < std::ssize(tokens)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "both %s and %s have class %d", Quoted(tokens.back()), Quoted(token), number));
    }
    tokens.push_back(std::move(token));
  }
  return tokens;
}

absl::Status In(const std::filesystem::path& path, const absl::Status& fault) {
  if (fault.ok()) return fault;
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", fault.message()));
}

absl::Status At(const std::filesystem::path& path, size_t line_index, std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ":", line_index + 1, ": ", cause));
}

absl::StatusOr<Tokens> InOrder(NumberedTokens numbered, const std::filesystem::path& path) {
  absl::StatusOr<Tokens> tokens = InOrder(std::move(numbered));
  OUTFEED_RETURN_IF_ERROR(In(path, tokens.status()));
  return tokens;
}

// Other programs save 3 as 3.0 or "3".
std::optional<int64_t> ClassOf(const Json& value) {
  const std::optional<double> number = NumberOf(value);
  if (!number || std::trunc(*number) != *number || std::abs(*number) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*number);
}

absl::Status AppendClasses(const Json& object, NumberedTokens& numbered) {
  if (!object.IsObject()) return absl::InvalidArgumentError("it is not a JSON object or list");
  for (const auto& [token, value] : MembersOf(object)) {
    const std::optional<int64_t> number = ClassOf(*value);
    if (!number) {
      return absl::InvalidArgumentError(absl::StrFormat(
          R"(the class of %s is %s, not a whole number; give one object like {"a": 0, "b": 1})",
          Quoted(token),
          value->IsNumber() ? absl::StrCat(value->GetDouble()) : DescribeJson(*value)));
    }
    numbered.emplace_back(*number, token);
  }
  return absl::OkStatus();
}

// `added` is the file of further tokens, which need not exist.
absl::StatusOr<Tokens> ReadJsonTokens(InputFile file, const std::filesystem::path& path,
                                      const std::filesystem::path& added,
                                      const TextEncoding& encoding) {
  OUTFEED_ASSIGN_OR_RETURN(const rapidjson::Document json,
                           ReadJson(std::move(file), kMaxFileBytes));
  if (json.IsArray()) {
    Tokens tokens;
    for (const Json& token : json.GetArray()) {
      if (!token.IsString()) {
        return In(path, absl::InvalidArgumentError(
                            absl::StrFormat("entry %d is %s; put each token in quotes",
                                            tokens.size(), DescribeJson(token))));
      }
      tokens.emplace_back(token.GetString(), token.GetStringLength());
    }
    return tokens;
  }
  // A multilingual tokenizer that was saved for one language still nests it: {"eng": {...}}.
  const bool nested =
      json.IsObject() && json.MemberCount() == 1 && json.MemberBegin()->value.IsObject();
  NumberedTokens numbered;
  OUTFEED_RETURN_IF_ERROR(
      In(path, AppendClasses(nested ? json.MemberBegin()->value : json, numbered)));

  if (std::error_code error; std::filesystem::exists(added, error)) {
    OUTFEED_ASSIGN_OR_RETURN(InputFile beside, InputFile::Open(added, encoding));
    OUTFEED_ASSIGN_OR_RETURN(const rapidjson::Document more,
                             ReadJson(std::move(beside), kMaxFileBytes));
    OUTFEED_RETURN_IF_ERROR(In(added, AppendClasses(more, numbered)));
  }
  return InOrder(std::move(numbered), path);
}

// A token list may well begin with "{" or "[PAD]", but not with a bracket and then a quote.
bool LooksLikeJson(std::string_view text, const std::filesystem::path& path) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (absl::EndsWithIgnoreCase(path.native(), ".json")) return !text.empty();
  return (text.starts_with('{') || text.starts_with('[')) &&
         absl::StripLeadingAsciiWhitespace(text.substr(1)).starts_with('"');
}

// Unless the line is just a token: the token, and the number after it.
std::optional<std::pair<std::string_view, std::string_view>> SplitOffNumber(std::string_view line) {
  const size_t gap = line.find_last_of(" \t");
  if (gap == std::string_view::npos || gap == 0 || !ParseNumber(line.substr(gap + 1))) {
    return std::nullopt;
  }
  return std::pair(line.substr(0, gap), line.substr(gap + 1));
}

std::string TokenOf(std::string_view field) {
  const std::string_view token = absl::StripAsciiWhitespace(field);
  if (token.empty()) return field.empty() ? "" : " ";
  return std::string(token == "<space>" ? " " : token);
}

std::vector<std::string_view> LinesOf(std::string_view text) {
  std::vector<std::string_view> lines = absl::StrSplit(absl::StripSuffix(text, "\n"), '\n');
  // Where every line has gained a space, the line of the space has two.
  if (lines.size() > 1 &&
      std::ranges::all_of(lines, [](auto line) { return line.ends_with(' '); })) {
    for (std::string_view& line : lines) line.remove_suffix(1);
  }
  // A last line of just one space is a token, but other blank lines at the end are not.
  while (!lines.empty() && lines.back() != " " &&
         absl::StripAsciiWhitespace(lines.back()).empty()) {
    lines.pop_back();
  }
  return lines;
}

// Where a line's place is its class, one that is no token would shift all that follow it.
absl::Status CheckEachLineIsAToken(const Tokens& tokens, const std::filesystem::path& path) {
  const auto has_columns = [](const std::string& token) {
    return token.size() > 1 && token.find_first_of(",;\"") != std::string::npos;
  };
  if (tokens.size() > 1 && 2 * std::ranges::count_if(tokens, has_columns) > std::ssize(tokens)) {
    return At(path, std::ranges::find_if(tokens, has_columns) - tokens.begin(),
              "the lines have a table's separators or quotes; save one bare token a line, or a "
              "JSON list");
  }
  static constexpr LazyRE2 kHeading = {
      R"((?i)#?(token|vocab(ulary)?|label|char(acter)?|symbol|alphabet|letter|phone(me)?|unit|)"
      R"(piece|class(es)?|dict(ionary)?|word|name|text)s?(\.\w+)?|\pL{2,}:)"};
  if (!tokens.empty() && RE2::FullMatch(tokens[0], *kHeading)) {
    return At(
        path, 0,
        "this word may be a token or a heading; delete it, or save the tokens as a JSON list");
  }
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].empty()) {
      return At(path, i, "an empty line may be a token or a gap; write <blank>, or delete it");
    }
    if (tokens[i].size() > 1 && tokens[i].find_first_of(" \t") != std::string::npos) {
      return At(path, i,
                "a line of several words may be a token or a title; delete it, or save the tokens "
                "as a JSON list");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tokens> ReadLines(std::string_view text, const std::filesystem::path& path) {
  const std::vector<std::string_view> lines = LinesOf(text);
  Tokens plain;
  NumberedTokens numbered;
  std::optional<size_t> without_number, of_spaces;
  bool all_are_classes = true;
  for (size_t i = 0; i < lines.size(); ++i) {
    plain.push_back(TokenOf(lines[i]));
    if (absl::StripAsciiWhitespace(lines[i]).empty()) {
      if (lines[i].size() > 1 && !of_spaces) of_spaces = i;
      continue;
    }
    const auto fields = SplitOffNumber(absl::StripTrailingAsciiWhitespace(lines[i]));
    if (!fields.has_value()) {
      without_number = without_number.value_or(i);
      continue;
    }
    int64_t number = 0;
    all_are_classes &= absl::SimpleAtoi(fields->second, &number) && fields->second[0] != '-';
    numbered.emplace_back(number, TokenOf(fields->first));
  }
  if (numbered.empty() || numbered.size() * 2 < lines.size()) {
    if (of_spaces) {
      return At(path, *of_spaces,
                "a line of several spaces may be a token or a gap; write <space>, or delete it");
    }
    OUTFEED_RETURN_IF_ERROR(CheckEachLineIsAToken(plain, path));
    return plain;
  }
  if (without_number) {
    return At(path, *without_number,
              "other lines have a number after the token; give it on all or none");
  }
  if (all_are_classes) return InOrder(std::move(numbered), path);
  Tokens scored;
  for (auto& [score, token] : numbered) scored.push_back(std::move(token));
  return scored;
}

absl::StatusOr<Tokens> Read(InputFile file, const std::filesystem::path& added) {
  const std::filesystem::path path = file.name();
  const TextEncoding encoding = file.encoding();
  OUTFEED_ASSIGN_OR_RETURN(const std::string text, ReadText(std::move(file), kMaxFileBytes));
  Tokens tokens;
  if (LooksLikeJson(text, path)) {
    OUTFEED_ASSIGN_OR_RETURN(InputFile json, InputFile::FromBytes(path.string(), text));
    OUTFEED_ASSIGN_OR_RETURN(tokens, ReadJsonTokens(std::move(json), path, added, encoding));
  } else {
    OUTFEED_ASSIGN_OR_RETURN(tokens, ReadLines(text, path));
  }
  if (tokens.empty()) return In(path, absl::InvalidArgumentError("it has no tokens"));
  return tokens;
}

}  // namespace

absl::StatusOr<Tokens> ReadVocabularyFile(const std::filesystem::path& path,
                                          const TextEncoding& encoding) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path, encoding));
  return Read(std::move(file), path.parent_path() / "added_tokens.json");
}

absl::StatusOr<Tokens> ReadVocabulary(InputFile file) { return Read(std::move(file), {}); }

}  // namespace outfeed::ctc
