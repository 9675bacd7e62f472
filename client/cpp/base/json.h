#ifndef OUTFEED_CLIENT_CPP_BASE_JSON_H_
#define OUTFEED_CLIENT_CPP_BASE_JSON_H_

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace outfeed {

// A JSON value, kept as its text, which is always valid.
//
//   Json::Object({{"lr", 3e-3}, {"optimizer", "adam"}, {"widths", Json::Array({64, 64})}})
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  // NOLINTBEGIN(google-explicit-constructor): so that values can be written as literals.
  Json() : text_("null") {}
  template <std::same_as<bool> Bool>
  Json(Bool value) : text_(value ? "true" : "false") {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Json(Integer value) : text_(std::to_string(value)) {}
  // JSON has no numbers for "NaN", "Infinity" and "-Infinity", so they become those strings.
  Json(double value);
  Json(float value);
  // Bytes that are not UTF-8 become U+FFFD.
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(value == nullptr ? Json() : Json(std::string_view(value))) {}
  // NOLINTEND(google-explicit-constructor)

  static Json Array(const std::vector<Json>& elements);
  static Json Object(const Members& members);

  // The members of the object that `text` holds, in their order there.
  static absl::StatusOr<Members> ParseObject(std::string_view text);

  bool is_object() const { return text_.starts_with('{'); }
  const std::string& text() const { return text_; }

  bool operator==(const Json&) const = default;

 private:
  struct Copier;

  static Json FromText(std::string text);

  std::string text_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_BASE_JSON_H_
