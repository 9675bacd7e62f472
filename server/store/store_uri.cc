#include "server/store/store_uri.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "formats/line_reader.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxFileBytes = 64 << 10;

}  // namespace

absl::StatusOr<std::string> ReadStoreUri(const StoreUriOptions& options) {
  std::string uri;
  if (options.file.has_value()) {
    OUTFEED_ASSIGN_OR_RETURN(uri, ReadText(*options.file, kMaxFileBytes));
  } else if (options.uri.has_value()) {
    uri = *options.uri;
  } else if (const char* variable = std::getenv("OUTFEED_STORE"); variable != nullptr) {
    uri = variable;
  }
  absl::StripAsciiWhitespace(&uri);
  // Servers that each fell back on a store of their own would split the runs between them.
  if (uri.empty() && (options.file.has_value() || options.uri.has_value())) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.file.value_or("--store"),
                     " is empty; give a URI such as mongodb://db.example.org/outfeed"));
  }
  return uri;
}

std::string WithoutSecrets(std::string_view message) {
  const size_t scheme = message.find("://");
  if (scheme == std::string_view::npos) return std::string(message);
  const std::string_view rest = message.substr(scheme);
  if (!absl::StrContains(rest, '@') && !absl::StrContainsIgnoreCase(rest, "password=")) {
    return std::string(message);
  }
  return absl::StrCat(message.substr(0, scheme),
                      "://... (the rest may hold a password; a store's URI goes after --store)");
}

}  // namespace outfeed
