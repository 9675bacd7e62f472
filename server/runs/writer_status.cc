#include "server/runs/writer_status.h"

#include <algorithm>

#include "formats/text/utf8.h"
#include "server/runs/lifetime.h"
#include "server/runs/roster.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using storage::Activity;
using storage::WriterStatus;

// Within this, another unary call of the writer is not worth a write.
constexpr absl::Duration kSameHeartbeat = absl::Seconds(7);

// Two connections of one writer may be open at once, and the one that knows less must undo nothing.
void Merge(const Activity& from, Activity& into) {
  for (int i = 0; i < from.series_size(); ++i) {
    if (i == into.series_size()) *into.add_series() = from.series(i);
    if (from.series(i).name_checksum() == into.series(i).name_checksum() &&
        from.series(i).has_second_step()) {
      *into.mutable_series(i) = from.series(i);
    }
  }
  if (into.first_logged_us() == 0) into.set_first_logged_us(from.first_logged_us());
  into.set_last_logged_us(std::max(into.last_logged_us(), from.last_logged_us()));
  into.set_last_step(std::max(into.last_step(), from.last_step()));
  into.set_lost_start(into.lost_start() || from.lost_start());
  into.set_gave_config(into.gave_config() || from.gave_config());
  if (from.config_digest() != 0) into.set_config_digest(from.config_digest());
}

template <typename Change>
absl::Status Update(Store& store, const Enrolment& writer, const Activity& activity,
                    Change change) {
  return UpdateRecord<WriterStatus>(store, RunPartition(writer.run_id),
                                    SlotKey(kWriterStatusTag, writer.slot),
                                    [&](WriterStatus& status) {
                                      Merge(activity, *status.mutable_activity());
                                      change(status);
                                      return absl::OkStatus();
                                    });
}

}  // namespace

absl::StatusOr<WriterStatus> RecordOpening(Store& store, const Enrolment& writer, absl::Time now,
                                           bool is_stream) {
  WriterStatus result;
  OUTFEED_RETURN_IF_ERROR(Update(store, writer, {}, [&](WriterStatus& status) {
    const bool is_fresh =
        !is_stream && now - absl::FromUnixMicros(status.last_seen_us()) < kSameHeartbeat;
    if (!HasOwnEnd(status) && !is_fresh) {
      status.set_last_seen_us(absl::ToUnixMicros(now));
      status.set_opened_us(absl::ToUnixMicros(now));
    }
    result = status;
  }));
  return result;
}

absl::Status RecordHeartbeat(Store& store, const Enrolment& writer, absl::Time now,
                             const Activity& activity) {
  return Update(store, writer, activity, [&](WriterStatus& status) {
    if (HasOwnEnd(status)) return;
    status.set_last_seen_us(absl::ToUnixMicros(now));
    // A new stream may be another process, which delivers a dead writer's spool and is soon done.
    if (status.activity().last_logged_us() > status.closed_us() ||
        now - absl::FromUnixMicros(status.opened_us()) >= kHeartbeatInterval) {
      status.set_closed(false);
    }
  });
}

absl::Status RecordClosing(Store& store, const Enrolment& writer, absl::Time opened, absl::Time now,
                           const Activity& activity) {
  // Or it would leave a record behind in a run that has been purged.
  OUTFEED_ASSIGN_OR_RETURN(const storage::RunRecord run, ReadRunRecord(store, writer.run_id));
  if (run.deleted_us() != 0) return absl::OkStatus();
  return Update(store, writer, activity, [&](WriterStatus& status) {
    if (status.has_end() || status.opened_us() != absl::ToUnixMicros(opened)) return;
    status.set_closed(true);
    status.set_closed_us(absl::ToUnixMicros(now));
  });
}

absl::Status RecordEnd(Store& store, const Enrolment& writer, const v1::End& end, absl::Time now,
                       const Activity& activity) {
  return Update(store, writer, activity, [&](WriterStatus& status) {
    if (HasOwnEnd(status)) return;
    const absl::Time ended =
        end.time_us() == 0 ? now : absl::FromUnixMicros(end.time_us()) + writer.clock_offset;
    status.set_last_seen_us(absl::ToUnixMicros(now));
    status.mutable_end()->set_outcome(end.outcome());
    status.mutable_end()->set_message(Truncated(end.message(), kMaxMessageBytes));
    status.mutable_end()->set_time_us(absl::ToUnixMicros(std::min(ended, now)));
  });
}

}  // namespace outfeed
