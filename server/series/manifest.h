#ifndef OUTFEED_SERVER_SERIES_MANIFEST_H_
#define OUTFEED_SERVER_SERIES_MANIFEST_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/series/blobs.h"
#include "server/series/journal.h"
#include "server/series/segment.h"
#include "server/store/store.h"

namespace outfeed {

// What is sealed in a shard. One compare-and-set on it commits a seal.
struct Manifest {
  // A segment that was merged into another. It is kept a while for readers that began before.
  struct Retired {
    CommitId commit;
    absl::Time since;
  };

  // The one that wrote this manifest. Generation 0 is a shard with nothing sealed.
  CommitId commit;
  Watermarks sealed = {};
  // As of the generation before, which tells what of the journal a crash may have left undeleted.
  Watermarks sealed_before = {};
  // Oldest first, and each more than twice the size of the next, so there are few.
  std::vector<Segment> segments;
  std::vector<Retired> retired;

  // As it was read, for the compare-and-set.
  std::optional<std::string> stored;

  static absl::StatusOr<Manifest> Read(Store& store, std::string_view partition);
  std::string Encode() const;
};

// Calls `read_journal` until no seal has come between it and the manifest that it was given, and
// returns that manifest. The two then hold each acknowledged batch exactly once.
absl::StatusOr<Manifest> ReadWithJournal(
    Store& store, std::string_view partition,
    absl::FunctionRef<absl::Status(const Manifest&)> read_journal);

// For each slot, the number up to which all its batches are durable. With `only`, other slots'
// numbers are meaningless, and their journal is not read.
absl::StatusOr<Watermarks> ReadDurable(Store& store, std::string_view partition,
                                       std::optional<uint8_t> only = std::nullopt);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_MANIFEST_H_
