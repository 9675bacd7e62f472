#include "client/transfer/backfiller.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cpp/base/process.h"
#include "client/transfer/run_records.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/message_differencer.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kKeysPerPage = 100'000;

// Programs that save a file again keep neither a NaN's bits nor the sign of a zero.
uint64_t ContentOf(double value) {
  return std::isnan(value) ? UINT64_MAX : std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
}

// For a given `seed` no two words give the same, so points that differ only in their value never
// pass for each other. It is the last step of SplitMix64.
uint64_t Mix(uint64_t seed, uint64_t word) {
  word += seed * 0x9e3779b97f4a7c15 + 1;
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

uint64_t ContentOf(const logs::LoggedTensor& tensor) {
  uint64_t content = tensor.summary.count;
  for (const double part : {tensor.summary.mean, tensor.summary.min, tensor.summary.max}) {
    content = Mix(content, ContentOf(part));
  }
  return content;
}

uint64_t FingerprintOf(const logs::Stamp& stamp, uint64_t content) {
  return Mix(Mix(Mix(Mix(0, stamp.rank), stamp.epoch), stamp.count), content);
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
      run_id_(result.run_id),
      has_config_(result.has_config),
      writers_(calls, options.run,
               {[this] { return source_.CheckIntact(); }, [this] { return claim_->Confirm(); },
                [this] { listener_.OnNotice("the server is away, busy or full; still trying"); }},
               result) {}

Backfiller::~Backfiller() {
  writers_.Settle().IgnoreError();
  if (claim_ && !writers_.in_doubt()) claim_->Release();
}

absl::Status Backfiller::Begin(const logs::Stamp& stamp,
                               std::span<const logs::NamedValue> first_row) {
  v1::ClaimImportRequest request;
  request.set_run(options_.run);
  std::string first = absl::StrCat(stamp.rank, " ", stamp.step, " ", stamp.time_ms.value_or(0));
  for (const auto& [name, value] : first_row)
    absl::StrAppend(&first, " ", name, " ", ContentOf(value));
  request.set_log_id(absl::StrFormat("%08x", static_cast<uint32_t>(absl::ComputeCrc32c(first))));
  v1::Importer& importer = *request.mutable_importer();
  importer.set_id(NewImportId());
  importer.set_description(absl::StrCat("process ", getpid(), " on ", HostName()));
  importer.set_follows(options_.log.growing);

  absl::Status claimed = claim_.emplace(calls_, std::move(request)).Acquire(listener_);
  if (absl::IsNotFound(claimed) && run_id_.empty()) {
    OUTFEED_RETURN_IF_ERROR(writers_.CreateRun(stamp.rank));
    claimed = claim_->Acquire(listener_);
  }
  OUTFEED_RETURN_IF_ERROR(claimed);
  if (run_id_.empty()) run_id_ = claim_->run_id();
  if (run_id_ != claim_->run_id()) return RunReplacedError();
  writers_.HoldTo(run_id_);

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
  return absl::OkStatus();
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
    if (stamp.epoch > series.last_fixed_epoch) epoch_keys.push_back({stamp.epoch, fingerprint});
    if (keys.size() < kKeysPerPage) return absl::OkStatus();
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
  }
  const uint64_t fingerprint = FingerprintOf(stamp, content);
  OUTFEED_ASSIGN_OR_RETURN(bool held, held_.CrossOff(series.by_step, {stamp.step, fingerprint}));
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
  return lacking_.empty() ? absl::OkStatus() : writers_.Add(WithTime(stamp), lacking_);
}

absl::Status Backfiller::Tensor(const logs::Stamp& stamp, std::string_view name,
                                const logs::LoggedTensor& tensor) {
  if (!claim_)
    OUTFEED_RETURN_IF_ERROR(Begin(stamp, std::array{logs::NamedValue{name, tensor.summary.mean}}));
  // A tensor record has no count.
  const logs::Stamp plain = {stamp.step, stamp.epoch, stamp.time_ms, 1, stamp.rank};
  OUTFEED_ASSIGN_OR_RETURN(const bool held, IsHeld(tensors_, name, plain, ContentOf(tensor)));
  ++seen_.tensors;
  return held ? absl::OkStatus() : writers_.Add(WithTime(plain), name, tensor);
}

absl::Status Backfiller::Config(std::string_view json) {
  if (!claim_) {
    OUTFEED_RETURN_IF_ERROR(Begin({.rank = options_.log.rank}, std::array{logs::NamedValue{json}}));
  }
  has_config_ = true;
  return calls_.Retry([&] {
    OUTFEED_ASSIGN_OR_RETURN(const v1::GetRunResponse run, calls_.client().Details(options_.run));
    if (!HasMembersOf(run.run().config_json(), json)) writers_.AddConfig(options_.log.rank, json);
    return absl::OkStatus();
  });
}

}  // namespace outfeed
