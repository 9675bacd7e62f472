#include "server/store/layout.h"

#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "server/store/bytes.h"
#include "status/macros.h"

namespace outfeed {

absl::Status CheckFormat(Store& store) {
  const std::string key = Key(kFormatTag);
  OUTFEED_RETURN_IF_ERROR(
      store.CompareAndSet(kCatalogPartition, key, std::nullopt, absl::StrCat(kFormatVersion))
          .status());
  OUTFEED_ASSIGN_OR_RETURN(const auto text, store.Get(kCatalogPartition, key));
  return CheckFormatVersion(text.value_or(""));
}

absl::Status CheckFormatVersion(std::string_view text) {
  int version = 0;
  if (!absl::SimpleAtoi(text, &version)) return Damaged("its format version");
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the store has format version %d, and this server reads up to %d; upgrade the server",
        version, kFormatVersion));
  }
  return absl::OkStatus();
}

absl::Status RaiseFormat(Store& store) {
  OUTFEED_RETURN_IF_ERROR(CheckFormat(store));
  const std::string key = Key(kFormatTag);
  OUTFEED_ASSIGN_OR_RETURN(const auto text, store.Get(kCatalogPartition, key));
  if (text == absl::StrCat(kFormatVersion)) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(
      store.CompareAndSet(kCatalogPartition, key, text, absl::StrCat(kFormatVersion)).status());
  if (store.shared()) absl::SleepFor(kLongestUncheckedFormat);
  return absl::OkStatus();
}

}  // namespace outfeed
