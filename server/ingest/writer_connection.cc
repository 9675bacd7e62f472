#include "server/ingest/writer_connection.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/metrics/metrics.h"
#include "server/runs/run_config.h"
#include "server/runs/writer_status.h"
#include "server/series/journal.h"
#include "server/series/manifest.h"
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
  gap.set_points(faults.points + dropped.points());
  gap.set_tensors(faults.tensors + dropped.tensors());
  gap.set_evaluations(faults.evaluations + dropped.evaluations());
  gap.set_reason(faults.reasons);
  return gap;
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
                                                        const v1::Hello& hello,
                                                        absl::Time received) {
  const auto admit = [&](std::string_view name) { return call.grant().CheckCovers(name); };
  OUTFEED_ASSIGN_OR_RETURN(const Enrolment enrolment, parts.catalog.Enrol(hello, received, admit));
  WriterConnection connection(parts, enrolment);
  Store& store = connection.store();
  OUTFEED_ASSIGN_OR_RETURN(connection.lease_, parts.sealer.scheduler().Hold(enrolment.shard()));
  OUTFEED_ASSIGN_OR_RETURN(const bool ended, RecordSighting(store, enrolment, received));
  OUTFEED_ASSIGN_OR_RETURN(const Watermarks durable,
                           ReadDurable(store, enrolment.shard().partition(), enrolment.seat.slot));
  OUTFEED_ASSIGN_OR_RETURN(const auto attempt,
                           parts.catalog.AttemptIdOf(hello.writer(), enrolment));
  OUTFEED_ASSIGN_OR_RETURN(const auto run, ReadRunRecord(store, enrolment.run_id));
  if (run.deleted_us() != 0) return DeletedRunError(run.name());

  connection.touched_ = received;
  connection.taken_ = durable[enrolment.seat.slot];
  OUTFEED_ASSIGN_OR_RETURN(connection.watch_, parts.watchdog.Watch(hello.writer(), enrolment,
                                                                   attempt, connection.taken_));
  v1::IngestResponse& greeting = connection.greeting_;
  greeting.set_durable_number(connection.taken_);
  greeting.set_ended(ended);
  greeting.set_run_id(enrolment.run_id);
  greeting.set_attempt_id(attempt);
  if (const auto reason = StopReasonFor(run, attempt)) greeting.mutable_stop()->set_reason(*reason);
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

  const bool scalars_alone = batch.tensors().empty() && batch.evaluations().empty();
  Faults faults =
      CleanBatch(batch, [&](const auto& record) { return parts_.evaluator.Check(record); });

  // All this is durable before the batch is, and harmless if it is done again.
  OUTFEED_ASSIGN_OR_RETURN(const SeriesLimit::Excess excess,
                           parts_.series_limit.Enforce(enrolment_.run_id, batch));
  if (!excess.reason.empty()) faults.AddReason(excess.reason);
  faults.points += excess.points;
  faults.tensors += excess.tensors;
  faults.evaluations += excess.evaluations;
  OUTFEED_RETURN_IF_ERROR(ApplyConfig(batch, faults));
  if (!batch.evaluations().empty()) {
    OUTFEED_RETURN_IF_ERROR(parts_.evaluator.Take(enrolment_.shard(), enrolment_.seat.slot, batch));
  }
  if (!faults.reasons.empty() || batch.dropped().ByteSizeLong() > 0) {
    OUTFEED_RETURN_IF_ERROR(RecordGap(store(), enrolment_, GapOf(batch, faults)));
  }
  OUTFEED_ASSIGN_OR_RETURN(auto stop_reason, watch_->Judge(batch, TakeElements(batch)));

  std::string cleaned;
  if (encoded.empty() || !scalars_alone || !faults.reasons.empty()) {
    batch.clear_evaluations();
    batch.clear_config_updates();
    batch.clear_rules_json();
    encoded = cleaned = batch.SerializeAsString();
  }
  PreparedBatch prepared = Journal(batch.number(), encoded);
  prepared.rejection = std::move(faults.reasons);
  prepared.stop_reason = std::move(stop_reason);
  prepared.intake.rejected_batches = prepared.rejection.empty() ? 0 : 1;
  prepared.intake.points = batch.scalars().values_size();
  prepared.intake.tensors = batch.tensors_size();
  return prepared;
}

absl::Status WriterConnection::ApplyConfig(const v1::Batch& batch, Faults& faults) {
  const auto unless_at_fault = [&](absl::Status status) {
    if (!absl::IsInvalidArgument(status)) return status;
    faults.AddReason(status.message());
    return absl::OkStatus();
  };
  for (const v1::ConfigUpdate& update : batch.config_updates()) {
    const absl::Time time = update.time_ms() == 0
                                ? parts_.catalog.Now()
                                : absl::FromUnixMillis(update.time_ms()) + enrolment_.clock_offset;
    OUTFEED_RETURN_IF_ERROR(
        unless_at_fault(UpdateConfig(store(), enrolment_.run_id, update.json(), time)));
  }
  if (!batch.rules_json().empty()) {
    OUTFEED_RETURN_IF_ERROR(unless_at_fault(watch_->SetRules(batch.rules_json())));
  }
  if (batch.tags().empty()) return absl::OkStatus();
  const std::vector<std::string> tags(batch.tags().begin(), batch.tags().end());
  return unless_at_fault(AddTags(store(), enrolment_.run_id, tags));
}

absl::StatusOr<PreparedBatch> WriterConnection::PrepareSkip(const v1::Skip& skip) {
  OUTFEED_RETURN_IF_ERROR(CheckOrder(skip.first_number(), skip.last_number()));
  if (skip.last_number() <= taken_) return PreparedBatch{taken_};
  storage::GapRecord gap;
  gap.set_first_number(taken_ + 1);
  gap.set_last_number(skip.last_number());
  gap.set_reason(skip.reason());
  OUTFEED_RETURN_IF_ERROR(RecordGap(store(), enrolment_, gap));
  return Journal(skip.last_number(), "");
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
  AppendToJournal(enrolment_.shard().partition(), enrolment_.seat.slot, taken_ + 1, last, batch,
                  prepared.entries);
  prepared.intake.batches = 1;
  for (const Store::Entry& entry : prepared.entries) prepared.intake.bytes += entry.value.size();
  taken_ = last;
  return prepared;
}

absl::Status WriterConnection::Touch() {
  const absl::Time now = parts_.catalog.Now();
  watch_->Hear(now);
  if (now - touched_ < kSightingInterval) return absl::OkStatus();
  touched_ = now;
  return RecordSighting(store(), enrolment_, now).status();
}

absl::Status WriterConnection::End(const v1::End& end) {
  parts_.sealer.scheduler().Wake(enrolment_.shard(), absl::ZeroDuration());
  OUTFEED_RETURN_IF_ERROR(RecordEnd(store(), enrolment_, end, parts_.catalog.Now()));
  watch_->End();
  return absl::OkStatus();
}

}  // namespace outfeed
