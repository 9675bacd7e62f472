#include "decoder/text/vocabulary_file.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "formats/text.h"
#include "nlohmann/json.hpp"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

using Json = nlohmann::json;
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
                          tokens.size(), QuoteExcerpt(token), number));
    }
    if (number < std::ssize(tokens)) {
      return absl::InvalidArgumentError(absl::StrFormat("both %s and %s have class %d",
                                                        QuoteExcerpt(tokens.back()),
                                                        QuoteExcerpt(token), number));
    }
    tokens.push_back(std::move(token));
  }
  return tokens;
}

absl::StatusOr<Json> ParseJson(const std::string& text) {
  try {
    return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception...] parse error at line..."
    return absl::InvalidArgumentError(
        absl::StrCat("it is not valid JSON:", message.substr(message.find(']') + 1)));
  }
}

absl::Status AppendClasses(const Json& object, NumberedTokens& numbered) {
  for (const auto& [token, number] : object.items()) {
    if (!number.is_number_integer()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          R"(the class of %s is %s, not a whole number; give one object like {"a": 0, "b": 1})",
          QuoteExcerpt(token),
          number.is_primitive() ? QuoteExcerpt(number.dump()) : number.type_name()));
    }
    numbered.emplace_back(number.get<int64_t>(), token);
  }
  return absl::OkStatus();
}

// `added` is the file of further tokens, which need not exist.
absl::StatusOr<Tokens> ReadJson(const std::string& text, const std::filesystem::path& added) {
  OUTFEED_ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  if (json.is_array()) {
    Tokens tokens;
    for (const Json& token : json) {
      if (!token.is_string()) {
        return absl::InvalidArgumentError(absl::StrFormat(
            "entry %d is a JSON %s; put each token in quotes", tokens.size(), token.type_name()));
      }
      tokens.push_back(token.get<std::string>());
    }
    return tokens;
  }
  if (!json.is_object()) return absl::InvalidArgumentError("it is not a JSON object or list");
  // A multilingual tokenizer that was saved for one language still nests it: {"eng": {...}}.
  const bool nested = json.size() == 1 && json.front().is_object();
  NumberedTokens numbered;
  OUTFEED_RETURN_IF_ERROR(AppendClasses(nested ? json.front() : json, numbered));

  if (std::error_code error; std::filesystem::exists(added, error)) {
    OUTFEED_ASSIGN_OR_RETURN(const std::string more, ReadText(added, kMaxFileBytes));
    const absl::StatusOr<Json> object = ParseJson(more);
    const absl::Status status = object.ok() ? AppendClasses(*object, numbered) : object.status();
    if (!status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("in the added_tokens.json beside it, ", status.message()));
    }
  }
  return InOrder(std::move(numbered));
}

// A token list may well begin with "{" or "[PAD]", but not with a bracket and then a quote.
bool LooksLikeJson(std::string_view text, const std::filesystem::path& path) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (path.extension() == ".json") return !text.empty();
  return (text.starts_with('{') || text.starts_with('[')) &&
         absl::StripLeadingAsciiWhitespace(text.substr(1)).starts_with('"');
}

// Unless the line is just a token: the token, and the number after it.
std::optional<std::pair<std::string_view, std::string_view>> SplitOffNumber(std::string_view line) {
  const size_t gap = line.find_last_of(" \t");
  if (double number = 0;
      gap == std::string_view::npos || gap == 0 || !absl::SimpleAtod(line.substr(gap), &number)) {
    return std::nullopt;
  }
  return std::pair(line.substr(0, gap), line.substr(gap + 1));
}

std::string TokenOf(std::string_view field) {
  const std::string_view token = absl::StripAsciiWhitespace(field);
  if (token.empty()) return field.empty() ? "" : " ";
  return std::string(token == "<space>" ? " " : token);
}

absl::StatusOr<Tokens> ReadLines(std::string_view text) {
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  // A last line of just one space is a token, but other blank lines at the end are not.
  while (!lines.empty() && lines.back() != " " &&
         absl::StripAsciiWhitespace(lines.back()).empty()) {
    lines.pop_back();
  }

  Tokens plain;
  NumberedTokens numbered;
  bool all_have_numbers = true;
  bool all_are_classes = true;
  for (const std::string_view line : lines) {
    plain.push_back(TokenOf(line));
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    const auto fields = SplitOffNumber(absl::StripTrailingAsciiWhitespace(line));
    all_have_numbers &= fields.has_value();
    if (!fields.has_value()) continue;
    int64_t number = 0;
    all_are_classes &= absl::SimpleAtoi(fields->second, &number) && fields->second[0] != '-';
    numbered.emplace_back(number, TokenOf(fields->first));
  }
  if (numbered.empty() || numbered.size() * 2 < lines.size()) return plain;
  if (!all_have_numbers) {
    return absl::InvalidArgumentError(
        "some lines have a number after the token and some do not; give it on all or none");
  }
  if (all_are_classes) return InOrder(std::move(numbered));
  Tokens scored;
  for (auto& [score, token] : numbered) scored.push_back(std::move(token));
  return scored;
}

absl::StatusOr<Tokens> Read(InputFile file, const std::filesystem::path& added) {
  const std::string name = file.name();
  OUTFEED_ASSIGN_OR_RETURN(const std::string text, ReadText(std::move(file), kMaxFileBytes));
  absl::StatusOr<Tokens> tokens =
      LooksLikeJson(text, name) ? ReadJson(text, added) : ReadLines(text);
  if (tokens.ok() && !tokens->empty()) return tokens;
  return absl::InvalidArgumentError(
      absl::StrCat(name, ": ", tokens.ok() ? "it has no tokens" : tokens.status().message()));
}

}  // namespace

absl::StatusOr<Tokens> ReadVocabularyFile(const std::filesystem::path& path) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  return Read(std::move(file), path.parent_path() / "added_tokens.json");
}

absl::StatusOr<Tokens> ReadVocabulary(InputFile file) { return Read(std::move(file), {}); }

}  // namespace outfeed::ctc
