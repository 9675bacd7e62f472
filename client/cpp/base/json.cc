#include "client/cpp/base/json.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "rapidjson/document.h"

namespace outfeed {
namespace {

constexpr int kMaxDepth = 100;

// The shortest text that reads back as `value`, and as a float: "-0" would lose its sign.
template <typename Float, typename... Format>
std::string NumberText(Float value, Format... format) {
  if (std::isnan(value)) return "\"NaN\"";
  if (std::isinf(value)) return value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  char digits[32];
  std::string text(digits, std::to_chars(digits, std::end(digits), value, format...).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

// As the server writes a config's numbers, so that they are shown as they are stored.
std::chars_format ConfigFormatOf(double value) {
  const double size = std::abs(value);
  const bool is_moderate = size == 0 || (size >= 1e-4 && size < 1e15);
  return is_moderate ? std::chars_format::fixed : std::chars_format::scientific;
}

std::string_view TextOf(const rapidjson::Value& string) {
  return {string.GetString(), string.GetStringLength()};
}

}  // namespace

Json::Json(double value) : text_(NumberText(value)) {}

Json::Json(float value) : text_(NumberText(value)) {}

Json::Json(std::string_view value)
    : text_(absl::StrCat("\"", Printable(ToUtf8(value), Escapes::kJson), "\"")) {}

Json Json::FromText(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::Array(const std::vector<Json>& elements) {
  const auto append = [](std::string* text, const Json& element) { *text += element.text_; };
  return FromText(absl::StrCat("[", absl::StrJoin(elements, ", ", append), "]"));
}

Json Json::Object(const Members& members) {
  const auto append = [](std::string* text, const Members::value_type& member) {
    absl::StrAppend(text, Json(member.first).text_, ": ", member.second.text_);
  };
  return FromText(absl::StrCat("{", absl::StrJoin(members, ", ", append), "}"));
}

// Copies parsed values, and leaves out what lies too deep to recurse into.
struct Json::Copier {
  Members MembersOf(const rapidjson::Value& object, int depth) {
    Members members;
    for (const auto& [key, value] : object.GetObject()) {
      members.emplace_back(TextOf(key), Copy(value, depth + 1));
    }
    return members;
  }

  Json Copy(const rapidjson::Value& value, int depth) {
    if (value.IsNull()) return {};
    if (value.IsBool()) return value.GetBool();
    if (value.IsString()) return TextOf(value);
    if (value.IsInt64()) return value.GetInt64();
    if (value.IsUint64()) return value.GetUint64();
    if (value.IsDouble()) {
      return FromText(NumberText(value.GetDouble(), ConfigFormatOf(value.GetDouble())));
    }
    too_deep |= depth > kMaxDepth;
    if (too_deep) return {};
    if (value.IsObject()) return Object(MembersOf(value, depth));
    std::vector<Json> elements;
    for (const auto& element : value.GetArray()) elements.push_back(Copy(element, depth + 1));
    return Array(elements);
  }

  bool too_deep = false;
};

absl::StatusOr<Json::Members> Json::ParseObject(std::string_view text) {
  rapidjson::Document document;
  document.Parse<rapidjson::kParseIterativeFlag | rapidjson::kParseFullPrecisionFlag |
                 rapidjson::kParseValidateEncodingFlag>(text.data(), text.size());
  if (document.HasParseError() || !document.IsObject()) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not a JSON object"));
  }
  Copier copier;
  Members members = copier.MembersOf(document, 1);
  if (!copier.too_deep) return members;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is nested more than ", kMaxDepth, " deep"));
}

}  // namespace outfeed
