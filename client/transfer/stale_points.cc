#include "client/transfer/stale_points.h"

#include <algorithm>
#include <array>
#include <utility>

#include "client/transfer/point_identity.h"
#include "client/transfer/run_records.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr std::array kSeriesKinds = {v1::SERIES_KIND_SCALAR, v1::SERIES_KIND_TENSOR};

}  // namespace

StalePoints::StalePoints(ServerCalls& calls, std::string run, std::vector<std::string> log_ids,
                         std::function<absl::Status()> on_reading)
    : calls_(calls),
      run_(std::move(run)),
      imported_{.log_ids = std::move(log_ids)},
      on_reading_(std::move(on_reading)) {}

absl::StatusOr<bool> StalePoints::ListSeries() {
  v1::ListSeriesRequest request;
  request.set_run(run_);
  ToProto(imported_, *request.mutable_selection());
  for (const v1::SeriesKind kind : kSeriesKinds) {
    request.set_kind(kind);
    v1::ListSeriesResponse listed;
    OUTFEED_RETURN_IF_ERROR(calls_.Call("/outfeed.v1.QueryService/ListSeries", request, listed));
    for (const v1::Series& series : listed.series()) {
      if (series.count() > 0) NamesOf(kind).try_emplace(series.name());
    }
  }
  return !scalars_.empty() || !tensors_.empty();
}

absl::Status StalePoints::Read(v1::SeriesKind kind, std::string_view name, Streams& streams) {
  if (!streams.empty()) return absl::OkStatus();
  return calls_.Retry([&] {
    streams.clear();
    std::map<uint32_t, std::vector<ExistingPoints::Key>> pages;
    size_t gathered = 0;
    const auto add_pages = [&] {
      for (auto& [rank, keys] : std::exchange(pages, {})) {
        OUTFEED_RETURN_IF_ERROR(points_.Add(streams[rank].points, std::move(keys)));
      }
      return on_reading_();
    };
    const auto add = [&](const logs::Stamp& stamp, std::string_view /*attempt_id*/,
                         const auto& content) {
      Stream& stream = streams[stamp.rank];
      ++stream.count;
      const uint64_t fingerprint = FingerprintOf(stamp, ContentOf(content));
      if (stamp.step < stream.first_step) {
        stream.first_step = stamp.step;
        stream.first_fingerprint = fingerprint;
      }
      values_vary_ |= fingerprint != stream.first_fingerprint;
      pages[stamp.rank].push_back({stamp.step, fingerprint});
      return ++gathered % ExistingPoints::kKeysPerPage == 0 ? add_pages() : absl::OkStatus();
    };
    OUTFEED_RETURN_IF_ERROR(kind == v1::SERIES_KIND_SCALAR
                                ? VisitPoints(calls_.client(), run_, name, imported_, add)
                                : VisitTensors(calls_.client(), run_, name, imported_, add));
    return add_pages();
  });
}

absl::Status StalePoints::CrossOff(v1::SeriesKind kind, std::string_view name,
                                   const logs::Stamp& stamp, uint64_t content) {
  bool held = false;
  if (const auto named = NamesOf(kind).find(name); named != NamesOf(kind).end()) {
    Streams& streams = named->second;
    OUTFEED_RETURN_IF_ERROR(Read(kind, name, streams));
    if (const auto found = streams.find(stamp.rank); found != streams.end()) {
      Stream& stream = found->second;
      const uint64_t fingerprint = FingerprintOf(stamp, content);
      if (!stream.first_step_in_log) begins_alike_ &= fingerprint == stream.first_fingerprint;
      stream.first_step_in_log = std::min(stamp.step, stream.first_step_in_log.value_or(INT64_MAX));
      if (longest_ == nullptr || stream.count > longest_->count) longest_ = &stream;
      OUTFEED_ASSIGN_OR_RETURN(held, points_.CrossOff(stream.points, {stamp.step, fingerprint}));
    }
  }
  has_news_ |= !held;
  return absl::OkStatus();
}

absl::Status StalePoints::Scalars(const logs::Stamp& stamp,
                                  std::span<const logs::NamedValue> values) {
  for (const auto& [name, value] : values) {
    OUTFEED_RETURN_IF_ERROR(CrossOff(v1::SERIES_KIND_SCALAR, name, stamp, ContentOf(value)));
  }
  return absl::OkStatus();
}

absl::Status StalePoints::Tensor(const logs::Stamp& stamp, std::string_view name,
                                 const logs::LoggedTensor& tensor) {
  return CrossOff(v1::SERIES_KIND_TENSOR, name, WithoutCount(stamp), ContentOf(tensor));
}

absl::StatusOr<StalePoints::Found> StalePoints::Finish() {
  Found found;
  if (longest_ == nullptr) return found;
  const bool is_renumbered = begins_alike_ && values_vary_;
  const bool is_rotated = !is_renumbered && longest_->first_step_in_log > longest_->first_step;
  for (const v1::SeriesKind kind : kSeriesKinds) {
    for (auto& [name, streams] : NamesOf(kind)) {
      if (!is_rotated) OUTFEED_RETURN_IF_ERROR(Read(kind, name, streams));
      for (const auto& [rank, stream] : streams) {
        const std::optional<int64_t> from = is_rotated ? stream.first_step_in_log : INT64_MIN;
        if (!from.has_value()) continue;
        OUTFEED_ASSIGN_OR_RETURN(const auto stale, points_.RemainderOf(stream.points, *from));
        if (stale.count == 0) continue;
        (kind == v1::SERIES_KIND_SCALAR ? found.stale.points : found.stale.tensors) += stale.count;
        v1::SeriesCut& cut = found.cuts.emplace_back();
        cut.set_kind(kind);
        cut.set_name(name);
        cut.set_rank(rank);
        cut.set_first_step(stale.lowest_step);
      }
    }
  }
  return found;
}

}  // namespace outfeed
