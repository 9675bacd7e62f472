#include "client/cpp/json.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cpp/text.h"
#include "nlohmann/json.hpp"

namespace outfeed {
namespace {

constexpr int kMaxDepth = 100;

// The shortest text that reads back as `value`, and as a float: "-0" would lose its sign.
template <typename Float>
std::string NumberText(Float value) {
  if (std::isnan(value)) return "\"NaN\"";
  if (std::isinf(value)) return value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  char digits[32];
  std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

// Takes the place of the library's own dump(), which leaves some control characters unescaped.
void AppendValue(const nlohmann::ordered_json& value, std::string& text) {
  if (value.is_string()) {
    text += Json(value.get_ref<const std::string&>()).text();
  } else if (value.is_structured()) {
    text += value.is_object() ? '{' : '[';
    for (auto element = value.begin(); element != value.end(); ++element) {
      if (element != value.begin()) text += ", ";
      if (value.is_object()) absl::StrAppend(&text, Json(element.key()).text(), ": ");
      AppendValue(*element, text);
    }
    text += value.is_object() ? '}' : ']';
  } else {
    text += value.dump();
  }
}

}  // namespace

Json::Json(double value) : text_(NumberText(value)) {}

Json::Json(float value) : text_(NumberText(value)) {}

Json::Json(std::string_view value) : text_("\"") {
  while (!value.empty()) {
    const std::string_view before = value;
    const std::optional<char32_t> character = ConsumeCharacter(value);
    if (!character || IsControl(*character)) {
      absl::StrAppendFormat(&text_, "\\u%04x", static_cast<uint32_t>(character.value_or(0xfffd)));
      continue;
    }
    if (character == U'"' || character == U'\\') text_ += '\\';
    text_ += before.substr(0, before.size() - value.size());
  }
  text_ += '"';
}

Json Json::FromText(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::Array(const std::vector<Json>& elements) {
  std::string text = "[";
  for (const Json& element : elements) {
    absl::StrAppend(&text, text.size() > 1 ? ", " : "", element.text_);
  }
  return FromText(std::move(text) + "]");
}

Json Json::Object(const Members& members) {
  std::string text = "{";
  for (const auto& [key, value] : members) {
    absl::StrAppend(&text, text.size() > 1 ? ", " : "", Json(key).text_, ": ", value.text_);
  }
  return FromText(std::move(text) + "}");
}

absl::StatusOr<Json::Members> Json::ParseObject(std::string_view text) {
  bool too_deep = false;
  const auto limit_depth = [&](int depth, auto /*event*/, auto& /*value*/) {
    too_deep |= depth > kMaxDepth;
    return !too_deep;
  };
  const auto object = nlohmann::ordered_json::parse(text, limit_depth, /*allow_exceptions=*/false);
  if (too_deep) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is nested more than ", kMaxDepth, " deep"));
  }
  if (!object.is_object()) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not a JSON object"));
  }
  Members members;
  for (const auto& member : object.items()) {
    std::string value;
    AppendValue(member.value(), value);
    members.emplace_back(member.key(), FromText(std::move(value)));
  }
  return members;
}

}  // namespace outfeed
