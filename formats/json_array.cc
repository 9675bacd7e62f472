#include "formats/json_array.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "formats/number.h"
#include "formats/text.h"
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

// Quotes bare NaN and infinities, drops commas that end a list, and makes one list of JSON Lines.
// Everything stays on its line.
absl::StatusOr<std::string> ToStrictJson(std::string_view text) {
  std::string strict;
  int64_t depth = 0, documents = 0;
  size_t last = std::string::npos;  // Where the last token other than space is in `strict`.
  while (!text.empty()) {
    const std::string_view token = text.substr(0, TokenSize(text));
    text.remove_prefix(token.size());
    if (token == "[" || token == "{") {
      if (depth == 0 && documents++ > 0) strict += ',';
      if (++depth > 64) return absl::InvalidArgumentError("its lists are nested more than 64 deep");
    } else if (token == "]" || token == "}") {
      --depth;
      if (last != std::string::npos && strict[last] == ',') strict[last] = ' ';
    }
    if (!absl::ascii_isspace(token[0]) && token[0] != '/') last = strict.size();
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
  return absl::StrFormat("%s:%d: the JSON is wrong at the end of %s", name, line,
                         QuoteExcerpt(before));
}

absl::StatusOr<const Json*> FindArray(const Json& document) {
  if (!document.is_object()) return &document;
  std::vector<std::string> keys;
  const Json* found = nullptr;
  for (const auto& [key, value] : document.items()) {
    if (!value.is_array() || value.empty() || !value.front().is_array()) continue;
    if (key == "emissions") return &value;
    if (keys.size() < 5) keys.push_back(QuoteExcerpt(key));
    found = &value;
  }
  if (keys.size() == 1) return found;
  if (keys.empty()) return absl::InvalidArgumentError("its object has no list of lists of numbers");
  return absl::InvalidArgumentError(absl::StrFormat(
      "its object has several lists of lists (%s); name the right one \"emissions\"",
      absl::StrJoin(keys, ", ")));
}

absl::Status ErrorAt(std::span<const int64_t> index, std::string_view cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("element [", absl::StrJoin(index, "]["), "] ", cause));
}

absl::Status Flatten(const Json& value, std::vector<int64_t>& index, Tensor& tensor) {
  if (index.size() == tensor.shape.size()) {
    std::optional<double> number;
    if (value.is_number()) number = value.get<double>();
    if (value.is_string()) number = ParseNumber(value.get_ref<const std::string&>());
    if (!number) {
      const std::string what = value.is_string() ? QuoteExcerpt(value.get_ref<const std::string&>())
                                                 : absl::StrCat("a JSON ", value.type_name());
      return ErrorAt(index, absl::StrCat("is ", what, ", not a number",
                                         value.is_null() ? "; write -Infinity for log(0)" : ""));
    }
    const auto bytes = std::as_bytes(std::span(&*number, 1));
    tensor.bytes.insert(tensor.bytes.end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }
  const int64_t size = tensor.shape[index.size()];
  if (!value.is_array()) return ErrorAt(index, "is not a list, as the first one is");
  if (std::cmp_not_equal(value.size(), size)) {
    return ErrorAt(index,
                   absl::StrFormat("has %d entries, but the first one has %d", value.size(), size));
  }
  index.push_back(0);
  for (const Json& element : value) {
    OUTFEED_RETURN_IF_ERROR(Flatten(element, index, tensor));
    ++index.back();
  }
  index.pop_back();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ToTensor(const Json& document, size_t max_bytes) {
  OUTFEED_ASSIGN_OR_RETURN(const Json* array, FindArray(document));
  Tensor tensor{.dtype = DType::kFloat64};
  for (const Json* first = array; first->is_array(); first = &first->front()) {
    tensor.shape.push_back(first->size());
    if (first->empty()) break;
  }
  OUTFEED_ASSIGN_OR_RETURN(const size_t elements, CountElements(tensor.shape));
  if (elements > max_bytes / sizeof(double)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "shape %s takes more than the limit of %d bytes", ShapeText(tensor.shape), max_bytes));
  }
  std::vector<int64_t> index;
  OUTFEED_RETURN_IF_ERROR(Flatten(*array, index, tensor));
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> ReadJsonArray(InputFile file, size_t max_bytes) {
  const std::string name = file.name();
  const auto named = [&](const absl::Status& status) {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", status.message()));
  };
  OUTFEED_ASSIGN_OR_RETURN(const std::string text, ReadText(std::move(file), max_bytes));
  const absl::StatusOr<std::string> strict = ToStrictJson(text);
  if (!strict.ok()) return named(strict.status());
  Json document;
  try {  // Only an exception tells where the fault is.
    document = Json::parse(*strict, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& error) {
    return absl::InvalidArgumentError(DescribeSyntaxError(name, *strict, error.byte));
  } catch (const Json::out_of_range&) {
    return named(absl::InvalidArgumentError("a number is too large for float64"));
  }
  absl::StatusOr<Tensor> tensor = ToTensor(document, max_bytes);
  if (!tensor.ok()) return named(tensor.status());
  return tensor;
}

}  // namespace outfeed
