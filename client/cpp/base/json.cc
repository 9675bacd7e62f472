#include "client/cpp/base/json.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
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

// Gives the members of an object as text, in one pass. The library's own tree would take quadratic
// time to keep their order, and its dump() leaves some control characters unescaped.
class MemberReader final : public nlohmann::json::json_sax_t {
 public:
  bool null() override { return Value("null"); }
  bool boolean(bool value) override { return Value(Json(value).text()); }
  bool number_integer(int64_t value) override { return Value(Json(value).text()); }
  bool number_unsigned(uint64_t value) override { return Value(Json(value).text()); }
  bool number_float(double value, const std::string& /*text*/) override {
    return Value(nlohmann::json(value).dump());
  }
  bool string(std::string& value) override { return Value(Json(value).text()); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_object(size_t /*size*/) override { return (depth_ == 0 || Value("{")) && Descend(); }
  bool start_array(size_t /*size*/) override { return Value("[") && Descend(); }
  bool end_object() override { return Ascend('}'); }
  bool end_array() override { return Ascend(']'); }

  bool key(std::string& name) override {
    if (depth_ == 1) {
      members.emplace_back(name, "");
    } else {
      Value(Json(name).text() + ": ");
    }
    needs_comma_ = false;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  bool too_deep() const { return depth_ > kMaxDepth; }

  std::vector<std::pair<std::string, std::string>> members;

 private:
  bool Value(std::string_view text) {
    if (depth_ == 0) return false;
    absl::StrAppend(&members.back().second, std::exchange(needs_comma_, true) ? ", " : "", text);
    return true;
  }
  bool Descend() {
    needs_comma_ = false;
    return ++depth_ <= kMaxDepth;
  }
  bool Ascend(char bracket) {
    if (--depth_ > 0) members.back().second += bracket;
    needs_comma_ = true;
    return true;
  }

  int depth_ = 0;
  bool needs_comma_ = false;
};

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
  MemberReader reader;
  const bool is_object = nlohmann::json::sax_parse(text, &reader);
  if (reader.too_deep()) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is nested more than ", kMaxDepth, " deep"));
  }
  if (!is_object) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not a JSON object"));
  }
  Members members;
  members.reserve(reader.members.size());
  for (auto& [key, value] : reader.members)
    members.emplace_back(std::move(key), FromText(std::move(value)));
  return members;
}

}  // namespace outfeed
