#include "server/ingest/unary_ingest.h"

#include <map>
#include <string>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/notification.h"
#include "openssl/sha.h"
#include "server/runs/copy_holds.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

std::string LogWriterId(uint64_t number) { return absl::StrFormat("log-%016x", number); }

template <typename Value>
std::map<std::string_view, const Value*> ByName(
    const google::protobuf::Map<std::string, Value>& values) {
  std::map<std::string_view, const Value*> sorted;
  for (const auto& [name, value] : values) sorted[name] = &value;
  return sorted;
}

v1::Batch BatchOf(const v1::LogRequest& request, absl::Time now) {
  const int64_t time_ms = request.has_time_ms() ? request.time_ms() : absl::ToUnixMillis(now);
  v1::Batch batch;
  v1::ScalarRows& rows = *batch.mutable_scalars();
  rows.add_steps(request.step());
  rows.add_times_ms(time_ms);
  rows.add_sizes(request.values_size());
  if (request.has_epoch()) rows.add_epochs(request.epoch());
  if (request.has_count()) rows.add_counts(request.count());
  for (const auto& [name, value] : ByName(request.values())) {
    rows.add_name_indexes(batch.names_size());
    rows.add_values(*value);
    batch.add_names(name);
  }
  for (const auto& [name, tensor] : ByName(request.tensors())) {
    v1::TensorRecord& record = *batch.add_tensors();
    record.set_name_index(batch.names_size());
    record.set_step(request.step());
    if (request.has_epoch()) record.set_epoch(request.epoch());
    record.set_time_ms(time_ms);
    *record.mutable_tensor() = *tensor;
    *record.mutable_mask() = request.mask();
    batch.add_names(name);
  }
  return batch;
}

// The same for a repeat of the call, and for no other. `run` tells the runs of a name apart.
std::string KeyOfCall(const v1::LogRequest& request, std::string_view run) {
  std::string call;
  PutSized(run, call);
  PutSized(request.request_id(), call);
  PutVarint(request.rank(), call);
  call += BatchOf(request, absl::UnixEpoch()).SerializeAsString();
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256(reinterpret_cast<const unsigned char*>(call.data()), call.size(), digest.data());
  return Key(kLoggedCallTag).append(digest.begin(), digest.begin() + 16);
}

// The batch that a call is stored as.
struct CallPlace {
  uint64_t number = 0;
  std::string writer_id;
};

// Gives the call `place`, unless an earlier try has given it one. Returns the one that it has.
absl::StatusOr<CallPlace> PlaceCall(Store& store, std::string_view run_id, const std::string& key,
                                    const CallPlace& place) {
  std::string value;
  PutVarint(place.number, value);
  value += place.writer_id;
  OUTFEED_ASSIGN_OR_RETURN(const bool set,
                           store.CompareAndSet(RunPartition(run_id), key, std::nullopt, value));
  if (set) return place;
  OUTFEED_ASSIGN_OR_RETURN(const auto earlier, store.Get(RunPartition(run_id), key));
  if (!earlier.has_value()) return absl::UnavailableError("the run has just been deleted");
  ByteReader in(*earlier);
  return CallPlace{in.Varint(), std::string(in.rest())};
}

}  // namespace

UnaryIngest::UnaryIngest(const IngestParts& parts)
    : parts_(parts), log_writer_(absl::Uniform<uint64_t>(absl::BitGen())) {}

absl::Status UnaryIngest::Commit(WriterConnection& connection, v1::Batch batch,
                                 v1::IngestResponse& state) {
  absl::Notification caught_up;
  if (parts_.sealer.PauseIfBehind(connection.enrolment().shard(), [&] { caught_up.Notify(); })) {
    caught_up.WaitForNotification();
  }
  OUTFEED_ASSIGN_OR_RETURN(const PreparedBatch prepared, connection.Prepare(std::move(batch)));
  OUTFEED_RETURN_IF_ERROR(parts_.catalog.store().Insert(prepared.entries));
  prepared.intake.Count();
  parts_.sealer.NoteBatches(connection.enrolment().shard(), 1, prepared.intake.bytes);
  if (prepared.stop.has_value() && !state.has_stop()) *state.mutable_stop() = *prepared.stop;
  state.set_durable_number(prepared.number);
  if (prepared.notice.has_value()) state.add_notices(*prepared.notice);
  if (!prepared.rejection.empty()) {
    v1::Rejection& rejection = *state.add_rejections();
    rejection.set_number(prepared.number);
    rejection.set_reason(prepared.rejection);
  }
  return absl::OkStatus();
}

absl::Status UnaryIngest::Write(const Call& call, const v1::WriteRequest& request,
                                v1::WriteResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(
      auto connection, WriterConnection::Open(parts_, call, request.hello(), parts_.catalog.Now()));
  v1::IngestResponse& state = *response.mutable_state() = connection.greeting();
  for (const v1::Batch& batch : request.batches()) {
    OUTFEED_RETURN_IF_ERROR(Commit(connection, batch, state));
  }
  if (!request.has_end()) return absl::OkStatus();
  state.set_ended(true);
  return connection.End(request.end());
}

absl::Status UnaryIngest::Log(const Call& call, const v1::LogRequest& request,
                              v1::LogResponse& response) {
  if (request.values().empty() && request.tensors().empty()) {
    return absl::InvalidArgumentError("there is nothing to log; give `values` or `tensors`");
  }
  v1::Batch batch = BatchOf(request, parts_.catalog.Now());
  const Faults faults = CleanBatch(batch, [](const auto&) { return absl::OkStatus(); });
  if (!faults.reasons.empty()) return absl::InvalidArgumentError(faults.reasons);

  v1::Hello hello;
  v1::Writer& writer = *hello.mutable_writer();
  writer.set_id(LogWriterId(log_writer_));
  writer.set_run(request.run());
  writer.set_kind(v1::WRITER_KIND_SIDE_JOB);
  writer.set_rank(request.rank());
  OUTFEED_RETURN_IF_ERROR(CheckNotHeld(parts_.catalog.store(), hello));
  // The lock goes by the run's id, since a run that is being renamed answers to two names.
  const auto admit = [&](std::string_view name) { return call.grant().CheckCovers(name); };
  OUTFEED_ASSIGN_OR_RETURN(const Enrolment enrolment,
                           parts_.catalog.Enrol(hello, parts_.catalog.Now(), admit));
  hello.set_run_id(enrolment.run_id);
  OUTFEED_ASSIGN_OR_RETURN(const SeriesLimit::Excess excess,
                           parts_.series_limit.Enforce(enrolment.run_id, batch));
  if (!excess.reason.empty()) return absl::InvalidArgumentError(excess.reason);
  absl::MutexLock lock(
      log_mutexes_[absl::HashOf(enrolment.run_id, request.rank()) % log_mutexes_.size()]);
  // The call that held the lock may have changed it. A side job is of one run, so each run of the
  // name has its own.
  writer.set_id(LogWriterId(log_writer_));
  OUTFEED_ASSIGN_OR_RETURN(const Lineage lineage, parts_.catalog.ReadLineage(enrolment.run_id));
  if (lineage.run_count() > 1 || !lineage.record().deletions().empty()) {
    const RunView run = lineage.Run(0);
    const int64_t started = run.attempts.empty() ? 0 : absl::ToUnixMicros(run.attempts[0].started);
    writer.set_id(absl::StrFormat("%s-%x", writer.id(), started));
  }
  return LogAsNextBatch(call, request, hello, std::move(batch), response);
}

absl::Status UnaryIngest::LogAsNextBatch(const Call& call, const v1::LogRequest& request,
                                         v1::Hello hello, v1::Batch batch,
                                         v1::LogResponse& response) {
  Store& store = parts_.catalog.store();
  const auto open = [&] {
    return WriterConnection::Open(parts_, call, hello, parts_.catalog.Now());
  };
  OUTFEED_ASSIGN_OR_RETURN(auto connection, open());
  v1::IngestResponse state = connection.greeting();
  if (state.has_stop()) *response.mutable_stop() = state.stop();
  batch.set_number(state.durable_number() + 1);
  const bool has_id = !request.request_id().empty();
  if (has_id) OUTFEED_RETURN_IF_ERROR(store.Health());

  const auto commit = [&]() -> absl::Status {
    if (!has_id) return Commit(connection, std::move(batch), state);
    const std::string own_id = hello.writer().id();
    const std::string key =
        KeyOfCall(request, std::string_view(own_id).substr(LogWriterId(0).size()));
    OUTFEED_ASSIGN_OR_RETURN(const CallPlace place,
                             PlaceCall(store, hello.run_id(), key, {batch.number(), own_id}));
    // A repeat is that batch of that writer again, which is ignored if it is durable.
    batch.set_number(place.number);
    if (place.writer_id == own_id) return Commit(connection, std::move(batch), state);
    hello.mutable_writer()->set_id(place.writer_id);
    OUTFEED_ASSIGN_OR_RETURN(auto earlier, open());
    return Commit(earlier, std::move(batch), state);
  };
  absl::Status committed = commit();
  // The batch may yet arrive, or be repeated, so no other call may have its number.
  if (!committed.ok() && (has_id || store.shared())) ++log_writer_;
  return committed;
}

}  // namespace outfeed
