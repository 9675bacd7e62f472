#include "client/transfer/backfiller.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cpp/base/process.h"
#include "client/transfer/point_identity.h"
#include "client/transfer/run_records.h"
#include "client/transfer/stale_points.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/message_differencer.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// As SupersedeImportsRequest allows.
constexpr int kCutsPerCall = 2000;

std::string ChecksumOf(std::string_view text) {
  return absl::StrFormat("%08x", static_cast<uint32_t>(absl::ComputeCrc32c(text)));
}

bool HasMembersOf(std::string_view whole_json, std::string_view part_json) {
  namespace util = google::protobuf::util;
  google::protobuf::Struct whole, part;
  return util::JsonStringToMessage(whole_json, &whole).ok() &&
         util::JsonStringToMessage(part_json, &part).ok() &&
         std::ranges::all_of(part.fields(), [&](const auto& member) {
           const auto found = whole.fields().find(member.first);
           return found != whole.fields().end() &&
                  util::MessageDifferencer::Equals(found->second, member.second);
         });
}

}  // namespace

Backfiller::Backfiller(ServerCalls& calls, const ImportOptions& options, Source& source,
                       ImportListener& listener, ImportResult& result)
    : calls_(calls),
      options_(options),
      source_(source),
      listener_(listener),
      result_(result),
      writers_(calls, options.run,
               {[this] { return source_.CheckIntact(); }, [this] { return claim_->Confirm(); },
                [this] { listener_.OnNotice("the server is away, busy or full; still trying"); }},
               result) {}

Backfiller::~Backfiller() {
  writers_.Settle().IgnoreError();
  if (claim_ && !writers_.in_doubt()) claim_->Release();
}

v1::ImportSource Backfiller::NextPart(std::string_view first_row, bool row_has_time) {
  v1::ImportSource origin;
  if (result_.id.empty()) result_.id = NewImportId();
  origin.set_import_id(++result_.parts == 1 ? result_.id
                                            : absl::StrCat(result_.id, ".", result_.parts));
  // One file may be imported under several names or ranks.
  const logs::LogOptions& log = options_.log;
  const std::string naming =
      absl::StrCat("\n", log.prefix, "\n", log.rank, "\n", absl::StrJoin(log.names, "\n"));
  const std::string location = source_.location();
  if (!location.empty()) origin.add_log_ids(ChecksumOf(location + naming));
  // Logs of different jobs often begin with the same numbers, but not at the same time.
  if (row_has_time || location.empty()) {
    origin.add_log_ids(ChecksumOf(absl::StrCat(first_row, naming)));
  }
  return origin;
}

absl::Status Backfiller::SupersedeStalePoints() {
  // Looking costs another reading of the log, which one that is unchanged or has grown is spared.
  if (!claim_ || std::exchange(staleness_, Staleness::kSettled) != Staleness::kUnknown ||
      unmatched_ == 0) {
    return absl::OkStatus();
  }
  const auto imported_with = [&](std::vector<std::string> log_ids) {
    return StalePoints(calls_, options_.run, std::move(log_ids),
                       [this] { return source_.OnComparing(); });
  };
  StalePoints points = imported_with({origin_.log_ids().begin(), origin_.log_ids().end()});
  OUTFEED_ASSIGN_OR_RETURN(const bool any, points.ListSeries());
  if (!any) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(source_.ReadAside(points));
  OUTFEED_ASSIGN_OR_RETURN(const StalePoints::Found found, points.Finish());
  if (found.cuts.empty()) return absl::OkStatus();
  // An old copy of a log, or a part of it, is no rewriting.
  if (!points.has_news()) {
    if (source_.location().empty()) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const bool from_here,
                             imported_with({origin_.log_ids(0)}).ListSeries());
    if (!from_here) return absl::OkStatus();
  }

  OUTFEED_RETURN_IF_ERROR(source_.CheckIntact());
  OUTFEED_RETURN_IF_ERROR(writers_.Enrol(first_rank_));
  result_.began = true;
  v1::SupersedeImportsRequest request;
  request.set_run(options_.run);
  request.set_import_id(origin_.import_id());
  for (const v1::SeriesCut& cut : found.cuts) {
    *request.add_cuts() = cut;
    if (request.cuts_size() < kCutsPerCall && &cut != &found.cuts.back()) continue;
    OUTFEED_RETURN_IF_ERROR(calls_.Retry([&] {
      OUTFEED_RETURN_IF_ERROR(claim_->Confirm());
      v1::SupersedeImportsResponse response;
      return calls_.client().Call("/outfeed.v1.TransferService/SupersedeImports", request,
                                  response);
    }));
    request.clear_cuts();
  }
  result_.superseded.points += found.stale.points;
  result_.superseded.tensors += found.stale.tensors;
  listener_.OnSuperseded(found.stale, origin_.import_id());
  staleness_ = Staleness::kSuperseded;
  return absl::AbortedError("the log must be read anew");
}

absl::Status Backfiller::Begin(const logs::Stamp& stamp,
                               std::span<const logs::NamedValue> first_row) {
  v1::ClaimImportRequest request;
  request.set_run(options_.run);
  std::string first = absl::StrCat(stamp.rank, " ", stamp.step, " ", stamp.time_ms.value_or(0));
  for (const auto& [name, value] : first_row)
    absl::StrAppend(&first, " ", name, " ", ContentOf(value));
  request.set_log_id(ChecksumOf(first));
  origin_ = NextPart(first, stamp.time_ms.has_value());
  first_rank_ = stamp.rank;
  writers_.set_source(origin_);
  v1::Importer& importer = *request.mutable_importer();
  importer.set_id(origin_.import_id());
  importer.set_description(absl::StrCat("process ", getpid(), " on ", HostName()));
  importer.set_follows(options_.log.growing);

  absl::Status claimed = claim_.emplace(calls_, std::move(request)).Acquire(listener_);
  if (absl::IsNotFound(claimed) && result_.run_id.empty()) {
    OUTFEED_RETURN_IF_ERROR(writers_.Enrol(stamp.rank));
    claimed = claim_->Acquire(listener_);
  }
  OUTFEED_RETURN_IF_ERROR(claimed);
  if (result_.run_id.empty()) result_.run_id = claim_->run_id();
  if (result_.run_id != claim_->run_id()) return RunReplacedError();
  writers_.HoldTo(result_.run_id);
  return ListHeld();
}

absl::Status Backfiller::ListHeld() {
  for (const v1::SeriesKind kind : {v1::SERIES_KIND_SCALAR, v1::SERIES_KIND_TENSOR}) {
    OUTFEED_RETURN_IF_ERROR(calls_.Retry([&] {
      OUTFEED_ASSIGN_OR_RETURN(const auto listed,
                               calls_.client().Series(options_.run, {.kind = kind}));
      for (const v1::Series& series : listed) {
        (kind == v1::SERIES_KIND_SCALAR ? scalars_ : tensors_)[series.name()].unread = true;
      }
      return absl::OkStatus();
    }));
  }
  unmatched_ = scalars_.size() + tensors_.size();
  return absl::OkStatus();
}

absl::Status Backfiller::StartOver() {
  staleness_ = Staleness::kSettled;
  scalars_.clear();
  tensors_.clear();
  seen_ = {};
  series_ = 0;
  overlaps_ = steps_differ_ = false;
  return ListHeld();
}

absl::Status Backfiller::ReadHeld(bool tensors, std::string_view name, Series& series) {
  series = {.seen = true,
            .last_fixed_epoch = source_.last_epoch_of_fixed_steps().value_or(INT64_MAX)};
  std::vector<ExistingPoints::Key> keys, epoch_keys;
  const auto add_page = [&] {
    OUTFEED_RETURN_IF_ERROR(held_.Add(series.by_step, std::exchange(keys, {})));
    return held_.Add(series.by_epoch, std::exchange(epoch_keys, {}));
  };
  const auto add = [&](const logs::Stamp& stamp, std::string_view /*attempt_id*/,
                       const auto& content) {
    const uint64_t fingerprint = FingerprintOf(stamp, ContentOf(content));
    keys.push_back({stamp.step, fingerprint});
    ++unmatched_;
    if (stamp.epoch > series.last_fixed_epoch) epoch_keys.push_back({stamp.epoch, fingerprint});
    if (keys.size() < ExistingPoints::kKeysPerPage) return absl::OkStatus();
    OUTFEED_RETURN_IF_ERROR(source_.OnComparing());
    return add_page();
  };
  OUTFEED_RETURN_IF_ERROR(source_.OnComparing());
  OUTFEED_RETURN_IF_ERROR(tensors ? VisitTensors(calls_.client(), options_.run, name, {}, add)
                                  : VisitPoints(calls_.client(), options_.run, name, {}, add));
  return add_page();
}

absl::StatusOr<bool> Backfiller::IsHeld(SeriesByName& kind, std::string_view name,
                                        const logs::Stamp& stamp, uint64_t content) {
  Series& series = kind.try_emplace(name).first->second;
  if (!std::exchange(series.seen, true)) ++series_;
  // Before any of its points are sent, so that the import never meets its own.
  if (std::exchange(series.unread, false)) {
    OUTFEED_RETURN_IF_ERROR(
        calls_.Retry([&] { return ReadHeld(&kind == &tensors_, name, series); }));
    --unmatched_;
  }
  const uint64_t fingerprint = FingerprintOf(stamp, content);
  OUTFEED_ASSIGN_OR_RETURN(bool held, held_.CrossOff(series.by_step, {stamp.step, fingerprint}));
  if (held) --unmatched_;
  if (stamp.epoch > series.last_fixed_epoch) {
    OUTFEED_ASSIGN_OR_RETURN(const bool in_epoch,
                             held_.CrossOff(series.by_epoch, {stamp.epoch, fingerprint}));
    steps_differ_ |= in_epoch && !held;
    held = in_epoch;
  }
  if (!held && !overlaps_) {
    OUTFEED_ASSIGN_OR_RETURN(overlaps_, held_.HasStep(series.by_step, stamp.step));
  }
  return held;
}

logs::Stamp Backfiller::WithTime(logs::Stamp stamp) const {
  if (!stamp.time_ms) stamp.time_ms = source_.time_ms();
  return stamp;
}

absl::Status Backfiller::Scalars(const logs::Stamp& stamp,
                                 std::span<const logs::NamedValue> values) {
  if (!claim_) OUTFEED_RETURN_IF_ERROR(Begin(stamp, values));
  lacking_.clear();
  for (const auto& [name, value] : values) {
    OUTFEED_ASSIGN_OR_RETURN(const bool held, IsHeld(scalars_, name, stamp, ContentOf(value)));
    if (!held) lacking_.push_back({name, value});
  }
  seen_.points += values.size();
  if (lacking_.empty()) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(SupersedeStalePoints());
  return writers_.Add(WithTime(stamp), lacking_);
}

absl::Status Backfiller::Tensor(const logs::Stamp& stamp, std::string_view name,
                                const logs::LoggedTensor& tensor) {
  if (!claim_)
    OUTFEED_RETURN_IF_ERROR(Begin(stamp, std::array{logs::NamedValue{name, tensor.summary.mean}}));
  const logs::Stamp plain = WithoutCount(stamp);
  OUTFEED_ASSIGN_OR_RETURN(const bool held, IsHeld(tensors_, name, plain, ContentOf(tensor)));
  ++seen_.tensors;
  if (held) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(SupersedeStalePoints());
  return writers_.Add(WithTime(plain), name, tensor);
}

absl::Status Backfiller::Flush() {
  OUTFEED_RETURN_IF_ERROR(SupersedeStalePoints());
  return writers_.Flush();
}

absl::Status Backfiller::Config(std::string_view json) {
  if (!claim_) {
    OUTFEED_RETURN_IF_ERROR(Begin({.rank = options_.log.rank}, std::array{logs::NamedValue{json}}));
  }
  result_.has_config = true;
  return calls_.Retry([&] {
    OUTFEED_ASSIGN_OR_RETURN(const v1::GetRunResponse run, calls_.client().Details(options_.run));
    if (!HasMembersOf(run.run().config_json(), json)) writers_.AddConfig(options_.log.rank, json);
    return absl::OkStatus();
  });
}

}  // namespace outfeed
