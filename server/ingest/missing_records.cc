#include "server/ingest/missing_records.h"

#include "server/base/call.h"
#include "server/runs/tally.h"
#include "server/series/evaluation/part_store.h"
#include "server/series/kinds/kinds.h"
#include "server/series/snapshot.h"
#include "server/series/stream_reader.h"
#include "status/macros.h"

namespace outfeed {
namespace {

template <typename Kind>
absl::StatusOr<uint64_t> Count(BlobCache& blobs, const RunView& run, uint64_t last_batch) {
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<Kind>(blobs, run, {}));
  Box window = Box::Everything();
  window.batch.high = static_cast<int64_t>(last_batch);
  const Call call;
  uint64_t count = 0;
  for (const Series<Kind>& series : snapshot.series) {
    const StreamReader<Kind> reader(blobs, call, run, series.streams[0],
                                    Detail::kWithoutHistograms);
    OUTFEED_ASSIGN_OR_RETURN(const Extent extent, reader.ExtentIn(window));
    count += extent.count;
  }
  return count;
}

}  // namespace

absl::StatusOr<v1::Tally> CountStored(BlobCache& blobs, const Enrolment& writer,
                                      uint64_t last_batch) {
  v1::Tally stored;
  if (last_batch == 0) return stored;
  RunView alone{.id = writer.run_id, .writers = {{.slot = writer.slot}}};
  alone.shards[writer.slot.shard].resize(writer.slot.index + 1, RunView::kElsewhere);
  alone.IndexWriters();
  OUTFEED_RETURN_IF_ERROR(ForEachKind([&]<typename Kind>(Kind) -> absl::Status {
    OUTFEED_ASSIGN_OR_RETURN(const uint64_t count, Count<Kind>(blobs, alone, last_batch));
    AddCount(Kind::kTallyField, count, stored);
    return absl::OkStatus();
  }));
  Positions reached;
  reached[writer.slot.shard][writer.slot.index] = last_batch;
  OUTFEED_ASSIGN_OR_RETURN(const auto parts,
                           ReadParts(blobs.store(), alone, reached, std::nullopt));
  stored.set_evaluations(parts.size());
  return stored;
}

}  // namespace outfeed
