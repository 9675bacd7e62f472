// Sealing: folding a shard's journal into chunks. Any number of threads and servers may do it to
// one shard at once, and any may crash at any point; readers see each point exactly once
// throughout.

#ifndef OUTFEED_SERVER_SERIES_SEAL_H_
#define OUTFEED_SERVER_SERIES_SEAL_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/series/blobs.h"
#include "server/series/piece.h"
#include "server/store/layout.h"

namespace outfeed {

// Tests shrink these, to grow tall trees from few points.
struct SealOptions {
  // Of the journal, in one seal. It bounds the memory that a seal takes.
  size_t max_journal_bytes = 4 << 20;
  // Each kind has a limit of its own too.
  size_t max_chunk_records = SIZE_MAX;
  size_t fanout = 8;
  size_t page_bytes = 32 << 10;
  // How long a merged segment is kept for the readers that began before.
  absl::Duration grace = absl::Seconds(10);
  // The streams of these slots, which nothing reads, are erased from all that the seal touches.
  std::bitset<kSlotsPerShard> purged;
  // Has it touch every segment, even with no journal to seal.
  bool merges_all = false;
};

struct SealResult {
  bool committed = false;
  size_t journal_bytes = 0;
  // Some of the journal is left, because there was too much or another sealer came first.
  bool more = false;
};

absl::StatusOr<SealResult> Seal(BlobCache& blobs, const ShardId& shard, absl::Time now,
                                const SealOptions& options = {});

// Makes one spine of a stream's pieces, which are in logging order. `tag` is their kind's.
absl::StatusOr<std::vector<Piece>> JoinPieces(char tag, std::vector<Piece> pieces,
                                              const SealOptions& options, BlobWriter& blobs);

// Deletes all that no reader needs: what sealers left when they crashed or lost a race, sealed
// batches, and segments retired before `retired_before`. Seal does the same as it goes, so this is
// for a shard that has gone quiet. Returns whether segments retired since then remain.
absl::StatusOr<bool> CollectGarbage(BlobCache& blobs, const ShardId& shard,
                                    absl::Time retired_before);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_SEAL_H_
