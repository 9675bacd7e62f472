#include "server/runs/copy_holds.h"

#include <array>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

std::string HoldKey(std::string_view name) { return Key(kHoldTag).append(name); }

}  // namespace

absl::Status HoldNames(Store& store, const std::set<std::string>& names) {
  std::vector<Store::Entry> holds;
  holds.reserve(names.size());
  for (const std::string& name : names) {
    holds.push_back({std::string(kCatalogPartition), HoldKey(name), ""});
  }
  return store.Insert(holds);
}

absl::Status ReleaseNames(Store& store, const std::set<std::string>& names) {
  std::vector<KeyRange> holds;
  holds.reserve(names.size());
  for (const std::string& name : names) holds.push_back(KeyRange::Only(HoldKey(name)));
  return store.Delete(kCatalogPartition, holds);
}

absl::Status CheckNotHeld(Store& store, const v1::Hello& hello) {
  if (!store.shared()) return absl::OkStatus();
  const std::string& run = hello.writer().run();
  // NAME~N is an earlier run of NAME.
  std::vector holds = {KeyRange::Only(HoldKey(run))};
  if (const size_t mark = run.rfind('~'); mark != std::string::npos) {
    holds.insert(holds.begin(), KeyRange::Only(HoldKey(run.substr(0, mark))));
  }
  bool found = false;
  const auto find = [&found](std::string_view, std::string_view) {
    found = true;
    return false;
  };
  OUTFEED_RETURN_IF_ERROR(store.Scan(kCatalogPartition, holds, find));
  if (found) {
    return absl::UnavailableError(absl::StrCat(
        "the run ", Quoted(run), " is being copied into this store, so its job waits; ",
        "if `outfeed-server copy-store` was cut short, run it again"));
  }
  if (hello.run_id().empty()) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(
      store.Scan(kCatalogPartition, std::array{KeyRange::WithPrefix(Key(kNameTag))}, find));
  if (found) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "the run ", Quoted(run), " began in another store and this one is empty, so its job waits ",
      "for `outfeed-server copy-store`; to go on without a copy, log any new run here"));
}

}  // namespace outfeed
