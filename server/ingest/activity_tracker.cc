#include "server/ingest/activity_tracker.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "server/ingest/batch_records.h"
#include "server/runs/lifetime.h"
#include "server/series/snapshot.h"
#include "server/watchdog/rules/series_names.h"

namespace outfeed {
namespace {

using storage::SeriesStart;

// Each kind has room beyond the one before it, so that a thousand tensors or settings that come
// first leave some for the loss.
constexpr int kMaxWithTensors = 4;
constexpr int kMaxWithScalars = 16;
constexpr int kMaxWithLosses = 24;

}  // namespace

ActivityTracker::ActivityTracker(storage::Activity stored, absl::Duration clock_offset,
                                 bool is_side_job)
    : activity_(std::move(stored)),
      clock_offset_(clock_offset),
      is_side_job_(is_side_job),
      recorded_step_(activity_.last_step()),
      recorded_us_(activity_.last_logged_us()) {}

ActivityTracker::Change ActivityTracker::Add(const v1::Batch& batch) {
  const bool has_logged = activity_.first_logged_us() != 0;
  if (is_side_job_ && has_logged) return Change::kSlight;
  Extent extent;
  const auto note = [&](uint32_t name_index, int64_t step, int64_t time_ms) {
    if (!IsSystemName(batch.names(name_index))) extent.Add(Stamp{step, time_ms});
  };
  const v1::ScalarRows& rows = batch.scalars();
  for (int row = 0, first = 0; row < rows.steps_size(); first += rows.sizes(row++)) {
    if (rows.sizes(row) > 0) note(rows.name_indexes(first), rows.steps(row), rows.times_ms(row));
  }
  ForEachMessage(batch,
                 [&](const auto& each) { note(each.name_index(), each.step(), each.time_ms()); });
  if (extent.count == 0) return Change::kSlight;

  // 0 stands for never.
  const auto corrected = [&](int64_t time_ms) {
    return std::max<int64_t>(1, absl::ToUnixMicros(absl::FromUnixMillis(time_ms) + clock_offset_));
  };
  if (!has_logged) activity_.set_first_logged_us(corrected(extent.time_ms.low));
  activity_.set_last_logged_us(
      std::max(activity_.last_logged_us(), corrected(extent.time_ms.high)));
  activity_.set_last_step(std::max(activity_.last_step(), extent.step.high));
  const bool learnt = !is_side_job_ && AddStarts(batch);
  if (!learnt && has_logged && activity_.last_step() / 2 <= recorded_step_ &&
      absl::Microseconds(activity_.last_logged_us() - recorded_us_) < 2 * kHeartbeatInterval) {
    return Change::kSlight;
  }
  recorded_step_ = activity_.last_step();
  recorded_us_ = activity_.last_logged_us();
  return learnt ? Change::kSeries : Change::kProgress;
}

bool ActivityTracker::AddStarts(const v1::Batch& batch) {
  struct Name {
    bool matters = false;
    uint32_t checksum = 0;
    SeriesStart* start = nullptr;
  };
  auto& known = *activity_.mutable_series();
  std::vector<Name> names(batch.names_size());
  for (int i = 0; i < batch.names_size(); ++i) {
    if (IsSystemName(batch.names(i))) continue;
    Name& name = names[i];
    name.checksum = static_cast<uint32_t>(absl::ComputeCrc32c(batch.names(i)));
    for (SeriesStart& start : known) {
      if (start.name_checksum() == name.checksum) name.start = &start;
    }
    name.matters = name.start != nullptr ? !name.start->has_second_step()
                                         : known.size() < kMaxWithScalars ||
                                               (known.size() < kMaxWithLosses &&
                                                watchdog::LooksLikeLoss(batch.names(i)));
  }
  if (std::ranges::none_of(names, &Name::matters)) return false;

  bool learnt = false;
  const auto note = [&](uint32_t index, int64_t step, bool is_scalar) {
    Name& name = names[index];
    if (!name.matters) return;
    if (name.start != nullptr) {
      if (step <= name.start->first_step()) return;
      name.start->set_second_step(step);
      name.matters = false;
      learnt = true;
      return;
    }
    const bool is_loss = is_scalar && watchdog::LooksLikeLoss(batch.names(index));
    const int room = is_scalar ? kMaxWithScalars : kMaxWithTensors;
    name.matters = known.size() < (is_loss ? kMaxWithLosses : room);
    if (!name.matters) return;
    name.start = known.Add();
    name.start->set_name_checksum(name.checksum);
    name.start->set_first_step(step);
    name.start->set_is_loss(is_loss);
    name.start->set_is_evaluation(watchdog::LooksLikeEvaluation(batch.names(index)));
    learnt = true;
  };
  ForEachPoint(batch.scalars(), 0,
               [&](uint32_t name, uint32_t, const Point& point) { note(name, point.step, true); });
  ForEachMessage(batch, [&](const auto& each) { note(each.name_index(), each.step(), false); });
  return learnt;
}

}  // namespace outfeed
