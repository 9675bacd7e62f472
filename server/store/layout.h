// Where everything is kept: the partitions, and the tag that begins each kind of key.
// docs/storage.md describes the values.

#ifndef OUTFEED_SERVER_STORE_LAYOUT_H_
#define OUTFEED_SERVER_STORE_LAYOUT_H_

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "server/store/store.h"

namespace outfeed {

inline constexpr int kFormatVersion = 2;

// An engine that servers share refuses all work unless it has checked the version this recently.
inline constexpr absl::Duration kLongestUncheckedFormat = absl::Seconds(6);

// Marks an empty store with kFormatVersion, and refuses one that a newer release wrote.
absl::Status CheckFormat(Store& store);

// Of the stored text of a version.
absl::Status CheckFormatVersion(std::string_view text);

// CheckFormat for a server that is about to write. It marks an older store too, and waits until the
// older servers that share it must have stopped using it. The records of every earlier version are
// read as they are.
absl::Status RaiseFormat(Store& store);

// The catalogue.
inline constexpr std::string_view kCatalogPartition = "catalog";
inline constexpr char kAccessTag = 'a';
inline constexpr char kDeletionTag = 'd';
inline constexpr char kFormatTag = 'f';
inline constexpr char kHoldTag = 'h';
inline constexpr char kNameTag = 'n';
inline constexpr char kPendingTag = 'p';

// A run's own partition.
inline std::string RunPartition(std::string_view run_id) { return absl::StrCat("run/", run_id); }
inline constexpr char kClearedTag = 'b';
// Only format 1 wrote this one.
inline constexpr char kConfigTag = 'c';
inline constexpr char kGapTag = 'g';
inline constexpr char kImportTag = 'l';
inline constexpr char kRunTag = 'm';
inline constexpr char kSeriesNamesTag = 'n';
inline constexpr char kLoggedCallTag = 'q';
inline constexpr char kRosterTag = 'r';
inline constexpr char kWriterStatusTag = 's';
inline constexpr char kRawTensorTag = 't';
inline constexpr char kWriterConfigTag = 'u';
inline constexpr char kImportCutsTag = 'v';
inline constexpr char kWatchdogTag = 'w';

// A shard holds the data of some of a run's writers, each of which has a slot in it.
inline constexpr uint32_t kSlotsPerShard = 256;
struct ShardId {
  std::string run_id;
  uint32_t number = 0;

  std::string partition() const { return absl::StrCat(RunPartition(run_id), "/", number); }

  auto operator<=>(const ShardId&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ShardId& id) {
    return Hash::combine(std::move(hash), id.run_id, id.number);
  }
};
inline constexpr char kChunkTag = 'c';
inline constexpr char kDerivedTag = 'd';
inline constexpr char kEmissionsTag = 'e';
inline constexpr char kIntentTag = 'i';
inline constexpr char kJournalTag = 'j';
inline constexpr char kManifestTag = 'm';
inline constexpr char kSegmentTag = 's';
inline constexpr char kEvaluationDetailTag = 'x';

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_LAYOUT_H_
