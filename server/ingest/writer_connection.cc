#include "server/ingest/writer_connection.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "server/base/log.h"
#include "server/base/metrics.h"
#include "server/ingest/batch_records.h"
#include "server/ingest/missing_records.h"
#include "server/ingest/notices.h"
#include "server/runs/copy_holds.h"
#include "server/runs/gaps.h"
#include "server/runs/lifetime.h"
#include "server/runs/run_config.h"
#include "server/runs/stops.h"
#include "server/runs/tally.h"
#include "server/runs/writer_status.h"
#include "server/series/journal.h"
#include "server/series/manifest.h"
#include "server/watchdog/rules/wording.h"
#include "status/macros.h"

namespace outfeed {
namespace {

const metrics::Counter kBatches("outfeed_ingest_batches_total", "Batches made durable.");
const metrics::Counter kRejectedBatches("outfeed_ingest_rejected_batches_total",
                                        "Batches that were invalid in part or in whole.");
const metrics::Counter kPoints("outfeed_ingest_points_total", "Points made durable.");
const metrics::Counter kTensors("outfeed_ingest_tensors_total", "Tensor records made durable.");
const metrics::Counter kBytes("outfeed_ingest_bytes_total", "Bytes added to journals.");

storage::GapRecord GapOf(const v1::Batch& batch, Faults faults) {
  const v1::Dropped& dropped = batch.dropped();
  if (!dropped.reason().empty()) faults.AddReason(dropped.reason());
  storage::GapRecord gap;
  gap.set_first_number(batch.number());
  gap.set_last_number(batch.number());
  AddCounts(faults.removed, gap);
  AddCounts(dropped, gap);
  gap.set_reason(faults.reasons);
  return gap;
}

// "1 point and 20 tensors".
std::string SizeInWords(const v1::Tally& size) {
  std::vector<std::string> parts;
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::Tally::GetReflection()->ListFields(size, &fields);
  for (const auto* field : fields) {
    const uint64_t count = v1::Tally::GetReflection()->GetUInt64(size, field);
    parts.push_back(
        watchdog::Counted(static_cast<double>(count), absl::StripSuffix(field->name(), "s")));
  }
  return parts.empty() ? "batches that held no points" : absl::StrJoin(parts, " and ");
}

}  // namespace

void Intake::Add(const Intake& other) {
  batches += other.batches;
  rejected_batches += other.rejected_batches;
  points += other.points;
  tensors += other.tensors;
  bytes += other.bytes;
}

void Intake::Count() const {
  kBatches.Add(batches);
  kRejectedBatches.Add(rejected_batches);
  kPoints.Add(points);
  kTensors.Add(tensors);
  kBytes.Add(bytes);
}

absl::StatusOr<WriterConnection> WriterConnection::Open(const IngestParts& parts, const Call& call,
                                                        const v1::Hello& hello, absl::Time received,
                                                        bool is_stream) {
  const auto admit = [&](std::string_view name) { return call.grant().CheckCovers(name); };
  OUTFEED_RETURN_IF_ERROR(CheckNotHeld(parts.catalog.store(), hello));
  OUTFEED_ASSIGN_OR_RETURN(const Enrolment enrolment, parts.catalog.Enrol(hello, received, admit));
  WriterConnection connection(parts, enrolment);
  Store& store = connection.store();
  OUTFEED_ASSIGN_OR_RETURN(connection.lease_, parts.sealer.scheduler().Hold(enrolment.shard()));
  OUTFEED_ASSIGN_OR_RETURN(const storage::WriterStatus status,
                           RecordOpening(store, enrolment, received, is_stream));
  OUTFEED_ASSIGN_OR_RETURN(const Watermarks durable,
                           ReadDurable(store, enrolment.shard().partition(), enrolment.slot.index));
  OUTFEED_ASSIGN_OR_RETURN(const auto attempt,
                           parts.catalog.AttemptIdOf(hello.writer(), enrolment));
  OUTFEED_ASSIGN_OR_RETURN(const auto run, ReadRunRecord(store, enrolment.run_id));
  if (run.deleted_us() != 0) return DeletedRunError(run.name());

  const v1::Writer& writer = hello.writer();
  const bool is_side_job = writer.kind() == v1::WRITER_KIND_SIDE_JOB;
  connection.tracker_ = ActivityTracker(status.activity(), enrolment.clock_offset, is_side_job);
  connection.run_name_ = run.name();
  // Some trainers log from the last rank alone. To ask for every rank would cost a large job
  // dearly.
  connection.may_be_told_ = !is_side_job && writer.kind() != v1::WRITER_KIND_CHILD &&
                            (writer.rank() == 0 || writer.rank() + 1 == writer.world_size());
  connection.may_inherit_stop_ = !attempt.empty() && HasStopByHand(run);
  connection.has_ended_ = HasOwnEnd(status);
  if (status.closed()) connection.given_up_us_ = status.closed_us();
  connection.stops_cleared_ = run.stops_cleared();
  connection.opened_ = connection.touched_ = received;
  connection.taken_ = durable[enrolment.slot.index];
  OUTFEED_ASSIGN_OR_RETURN(connection.watch_,
                           parts.watchdog.Watch(writer, enrolment, attempt, connection.taken_));
  v1::IngestResponse& greeting = connection.greeting_;
  greeting.set_durable_number(connection.taken_);
  greeting.set_ended(connection.has_ended_);
  greeting.set_run_id(enrolment.run_id);
  connection.fate_ = FateOf(run, enrolment.slot);
  if (connection.fate_ == Fate::kDeleted) greeting.add_notices(DeletedRunNotice(run.name()));
  greeting.set_attempt_id(connection.watch_->attempt_id());
  if (const auto stop = StopFor(run, greeting.attempt_id())) *greeting.mutable_stop() = *stop;
  if (writer.has_resume_step()) {
    OUTFEED_ASSIGN_OR_RETURN(const Standing standing, connection.ReviewStanding());
    if (standing.notice.has_value()) greeting.add_notices(*standing.notice);
    if (standing.stop.has_value()) *greeting.mutable_stop() = *standing.stop;
  }
  return connection;
}

absl::Status WriterConnection::CheckOrder(uint64_t first, uint64_t last) const {
  if (first == 0 || first > last || last >= kMaxBatchNumber) {
    return absl::InvalidArgumentError(
        absl::StrFormat("batches are numbered 1, 2, 3..., so %d is no batch number here",
                        first == 0 ? first : last));
  }
  if (first <= taken_ + 1) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "batch %d came where %d was due; send the batches between, or a Skip for them", first,
      taken_ + 1));
}

absl::StatusOr<PreparedBatch> WriterConnection::Prepare(v1::Batch batch, std::string_view encoded) {
  OUTFEED_RETURN_IF_ERROR(CheckOrder(batch.number(), batch.number()));
  if (batch.number() <= taken_) return PreparedBatch{taken_};

  bool scalars_alone = batch.reports().empty();
  ForEachList([&]<typename List>(List) { scalars_alone &= List::ListIn(batch).empty(); });
  Faults faults =
      CleanBatch(batch, [&](const auto& record) { return parts_.evaluator.Check(record); });

  // All this is durable before the batch is, and harmless if it is done again.
  OUTFEED_ASSIGN_OR_RETURN(SeriesLimit::Excess excess,
                           parts_.series_limit.Enforce(enrolment_.run_id, batch));
  if (!excess.reason.empty()) {
    faults.AddReason(excess.reason);
    AddCounts(excess.removed, faults.removed);
  }
  const uint64_t digest = tracker_.activity().config_digest();
  const bool gave_config = tracker_.activity().gave_config();
  OUTFEED_RETURN_IF_ERROR(ApplyConfig(batch, faults));
  const ActivityTracker::Change change = tracker_.Add(batch);
  const bool has_revived = given_up_us_ != 0 && tracker_.activity().last_logged_us() > given_up_us_;
  if (has_revived) given_up_us_ = 0;
  if (change != ActivityTracker::Change::kSlight || tracker_.activity().config_digest() != digest ||
      has_revived) {
    OUTFEED_RETURN_IF_ERROR(RecordActivity());
  }
  Standing standing;
  if (change == ActivityTracker::Change::kSeries ||
      tracker_.activity().gave_config() != gave_config) {
    OUTFEED_ASSIGN_OR_RETURN(standing, ReviewStanding());
  }
  if (!batch.evaluations().empty()) {
    OUTFEED_RETURN_IF_ERROR(
        parts_.evaluator.Take(enrolment_.shard(), enrolment_.slot.index, batch));
  }
  if (!faults.reasons.empty() || batch.dropped().ByteSizeLong() > 0) {
    OUTFEED_RETURN_IF_ERROR(RecordGap(store(), enrolment_, GapOf(batch, faults)));
  }
  // A series that there is no room to store is guarded all the same.
  std::vector<std::string> elements = TakeElements(batch);
  if (excess.whole.has_value()) elements = TakeElements(*excess.whole);
  OUTFEED_ASSIGN_OR_RETURN(
      auto stop, watch_->Judge(excess.whole ? *excess.whole : batch, std::move(elements)));

  CountRecords(batch, prepared_);
  std::string cleaned;
  if (encoded.empty() || !scalars_alone || !faults.reasons.empty()) {
    batch.clear_evaluations();
    batch.clear_config_updates();
    batch.clear_rules_json();
    batch.clear_reports();
    encoded = cleaned = batch.SerializeAsString();
  }
  PreparedBatch prepared = Journal(batch.number(), encoded);
  prepared.rejection = std::move(faults.reasons);
  prepared.stop = standing.stop.has_value() ? standing.stop : stop;
  prepared.notice = std::move(standing.notice);
  prepared.intake.rejected_batches = prepared.rejection.empty() ? 0 : 1;
  prepared.intake.points = batch.scalars().values_size();
  prepared.intake.tensors = batch.tensors_size();
  return prepared;
}

absl::Status WriterConnection::ApplyConfig(const v1::Batch& batch, Faults& faults) {
  if (!batch.rules_json().empty()) {
    absl::Status status = watch_->SetRules(batch.rules_json());
    if (!status.ok() && !absl::IsInvalidArgument(status)) return status;
    if (!status.ok()) faults.AddReason(status.message());
  }
  if (batch.config_updates().empty() && batch.tags().empty()) return absl::OkStatus();
  std::vector<TimedUpdate> updates;
  for (const v1::ConfigUpdate& update : batch.config_updates()) {
    updates.push_back(
        {update.json(), update.time_ms() == 0
                            ? parts_.catalog.Now()
                            : absl::FromUnixMillis(update.time_ms()) + enrolment_.clock_offset});
  }
  const std::vector<std::string> tags(batch.tags().begin(), batch.tags().end());
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<std::string> left_out,
                           UpdateConfig(store(), enrolment_, updates, tags, tracker_.activity()));
  for (const std::string& reason : left_out) faults.AddReason(reason);
  return absl::OkStatus();
}

absl::Status WriterConnection::RecordActivity() {
  touched_ = parts_.catalog.Now();
  return RecordHeartbeat(store(), enrolment_, touched_, tracker_.activity());
}

absl::StatusOr<WriterConnection::Standing> WriterConnection::ReviewStanding() {
  Standing standing;
  if (!may_be_told_ && !may_inherit_stop_) return standing;
  const absl::StatusOr<Lineage> lineage = parts_.catalog.ReadLineage(enrolment_.run_id);
  if (absl::IsNotFound(lineage.status())) return DeletedRunError(run_name_);
  OUTFEED_RETURN_IF_ERROR(lineage.status());
  OUTFEED_ASSIGN_OR_RETURN(standing.stop,
                           parts_.catalog.InheritStop(*lineage, watch_->attempt_id()));
  if (!may_be_told_) return standing;
  const std::optional<std::string> notice =
      NoticeFor(*lineage, enrolment_.slot, parts_.catalog.Now());
  if (notice.has_value() && std::exchange(last_notice_, *notice) != *notice)
    standing.notice = notice;
  return standing;
}

absl::StatusOr<v1::Tally> WriterConnection::FindMissing(const v1::Tally& logged,
                                                        const v1::Tally& in_gaps) {
  OUTFEED_ASSIGN_OR_RETURN(const v1::Tally stored, CountStored(parts_.sealer.blobs(), enrolment_,
                                                               greeting_.durable_number()));
  return Minus(Minus(Minus(logged, stored), prepared_), in_gaps);
}

absl::StatusOr<PreparedBatch> WriterConnection::PrepareSkip(const v1::Skip& skip) {
  OUTFEED_RETURN_IF_ERROR(CheckOrder(skip.first_number(), skip.last_number()));
  if (skip.last_number() <= taken_) return PreparedBatch{taken_};
  storage::GapRecord gap;
  gap.set_first_number(taken_ + 1);
  gap.set_last_number(skip.last_number());
  gap.set_reason(skip.reason());
  gap.set_unsized(!skip.has_logged());
  std::optional<std::string> notice;
  if (skip.has_logged()) {
    OUTFEED_ASSIGN_OR_RETURN(const WriterGaps known, ReadGapsOf(store(), enrolment_));
    OUTFEED_ASSIGN_OR_RETURN(const v1::Tally missing, FindMissing(skip.logged(), known.size));
    AddCounts(missing, gap);
    notice = absl::StrCat("the run ", Quoted(run_name_), " has lost ", SizeInWords(missing), ": ",
                          Truncated(skip.reason(), kMaxMessageBytes));
    static LogThrottle throttle;
    if (throttle.Allows()) LogWarning(*notice);
  }
  if (taken_ == 0 && (gap.unsized() || gap.points() + gap.tensors() > 0)) {
    tracker_.activity().set_lost_start(true);
    OUTFEED_RETURN_IF_ERROR(RecordActivity());
  }
  OUTFEED_RETURN_IF_ERROR(RecordGap(store(), enrolment_, gap));
  PreparedBatch prepared = Journal(skip.last_number(), "");
  prepared.notice = std::move(notice);
  return prepared;
}

absl::StatusOr<PreparedBatch> WriterConnection::PrepareRejection(uint64_t number,
                                                                 const std::string& reason) {
  v1::Skip skip;
  skip.set_first_number(number);
  skip.set_last_number(number);
  skip.set_reason(reason);
  OUTFEED_ASSIGN_OR_RETURN(PreparedBatch prepared, PrepareSkip(skip));
  if (prepared.entries.empty()) return prepared;
  prepared.rejection = reason;
  prepared.intake.rejected_batches = 1;
  return prepared;
}

PreparedBatch WriterConnection::Journal(uint64_t last, std::string_view batch) {
  PreparedBatch prepared{last};
  AppendToJournal(enrolment_.shard().partition(), enrolment_.slot.index, taken_ + 1, last, batch,
                  prepared.entries);
  prepared.intake.batches = 1;
  for (const Store::Entry& entry : prepared.entries) prepared.intake.bytes += entry.value.size();
  taken_ = last;
  return prepared;
}

absl::Status WriterConnection::Touch() {
  const absl::Time now = parts_.catalog.Now();
  watch_->Hear(now);
  if (watch_->regrouped()) {
    return absl::AbortedError("the writer has turned out to be of another attempt; connect again");
  }
  return now - touched_ < kHeartbeatInterval ? absl::OkStatus() : RecordActivity();
}

absl::Status WriterConnection::End(const v1::End& end) {
  parts_.sealer.scheduler().Wake(enrolment_.shard(), absl::ZeroDuration());
  if (end.has_logged()) {
    OUTFEED_ASSIGN_OR_RETURN(const WriterGaps gaps, ReadGapsOf(store(), enrolment_));
    if (!gaps.unsized_key.empty()) {
      OUTFEED_ASSIGN_OR_RETURN(const v1::Tally missing, FindMissing(end.logged(), gaps.size));
      OUTFEED_RETURN_IF_ERROR(SetGapSize(store(), enrolment_, gaps.unsized_key, missing));
    }
  }
  OUTFEED_RETURN_IF_ERROR(
      RecordEnd(store(), enrolment_, end, parts_.catalog.Now(), tracker_.activity()));
  has_ended_ = true;
  watch_->End();
  return absl::OkStatus();
}

std::function<void()> WriterConnection::RecorderOfClosing(absl::Time time) {
  if (has_ended_) return nullptr;
  return [&store = store(), writer = enrolment_, opened = opened_, time,
          activity = tracker_.activity()] {
    // Without it, the writer only counts as alive for a minute more.
    RecordClosing(store, writer, opened, time, activity).IgnoreError();
  };
}

}  // namespace outfeed
