#ifndef OUTFEED_CLIENT_CPP_BASE_ENVIRONMENT_H_
#define OUTFEED_CLIENT_CPP_BASE_ENVIRONMENT_H_

#include <cstdlib>
#include <optional>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/base/warner.h"
#include "formats/text/quote.h"

namespace outfeed {

// Empty if the variable is not set.
inline std::string_view EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Any other value than a whole number is warned of and ignored.
template <typename Number = uint32_t>
std::optional<Number> NumberVariable(const char* name, Warner& warner) {
  const std::string_view text = EnvironmentVariable(name);
  if (text.empty()) return std::nullopt;
  if (Number number = 0; absl::SimpleAtoi(text, &number)) return number;
  warner.Once(name,
              absl::StrCat(name, " is ", Quoted(text), ", not a whole number; it is ignored"));
  return std::nullopt;
}

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_BASE_ENVIRONMENT_H_
