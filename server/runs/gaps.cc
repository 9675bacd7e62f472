#include "server/runs/gaps.h"

#include <array>

#include "formats/text/utf8.h"
#include "server/runs/roster.h"
#include "server/runs/tally.h"
#include "server/runs/writer_status.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

constexpr int kMaxGapsListed = 1000;

}  // namespace

absl::Status RecordGap(Store& store, const Enrolment& writer, const storage::GapRecord& gap) {
  storage::GapRecord kept = gap;
  kept.set_reason(Truncated(gap.reason(), kMaxMessageBytes));
  return store.Insert(std::array{
      Store::Entry{RunPartition(writer.run_id),
                   Key(kGapTag, writer.slot.shard, writer.slot.index, gap.first_number()),
                   kept.SerializeAsString()}});
}

absl::StatusOr<WriterGaps> ReadGapsOf(Store& store, const Enrolment& writer) {
  WriterGaps gaps;
  OUTFEED_RETURN_IF_ERROR(ScanRecords<storage::GapRecord>(
      store, RunPartition(writer.run_id), KeyRange::WithPrefix(SlotKey(kGapTag, writer.slot)),
      [&](std::string_view key, const storage::GapRecord& gap) {
        AddCounts(gap, gaps.size);
        if (gap.unsized() && gaps.unsized_key.empty()) gaps.unsized_key = key;
      }));
  return gaps;
}

absl::Status SetGapSize(Store& store, const Enrolment& writer, const std::string& key,
                        const v1::Tally& size) {
  return UpdateRecord<storage::GapRecord>(store, RunPartition(writer.run_id), key,
                                          [&](storage::GapRecord& gap) {
                                            if (!gap.unsized()) return absl::OkStatus();
                                            gap.set_unsized(false);
                                            AddCounts(size, gap);
                                            return absl::OkStatus();
                                          });
}

absl::Status ReadGaps(Store& store, const RunView& run, v1::GetRunResponse& response) {
  return ScanRecords<storage::GapRecord>(
      store, RunPartition(run.id), KeyRange::WithPrefix(Key(kGapTag)),
      [&](std::string_view key, const storage::GapRecord& record) {
        const WriterInfo* writer = run.WriterAt(SlotOfKey(key));
        if (writer == nullptr) return;
        response.set_gap_count(response.gap_count() + 1);
        if (response.gaps_size() == kMaxGapsListed) return;
        v1::Gap& gap = *response.add_gaps();
        gap.set_writer_id(writer->id);
        gap.set_attempt_id(run.AttemptIdOf(*writer));
        gap.set_rank(writer->rank);
        gap.set_first_number(record.first_number());
        gap.set_last_number(record.last_number());
        AddCounts(record, gap);
        gap.set_reason(record.reason());
      });
}

}  // namespace outfeed
