#include "server/runs/launch_summary.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "server/runs/lifetime.h"

namespace outfeed {
namespace {

using storage::SeriesStart;

void Merge(const SeriesStart& start, SeriesStarts& all) {
  SeriesStart& known = all.try_emplace(start.name_checksum(), start).first->second;
  known.set_first_step(std::min(known.first_step(), start.first_step()));
  if (start.has_second_step() && !known.has_second_step()) {
    known.set_second_step(start.second_step());
  }
}

int Significance(const SeriesStart& series) {
  if (series.is_evaluation()) return 0;
  return series.is_loss() || series.has_second_step() ? 2 : 1;
}

// 0 if unknown.
double Stride(const SeriesStart& series) {
  if (!series.has_second_step()) return 0;
  return static_cast<double>(series.second_step()) - static_cast<double>(series.first_step());
}

int64_t FirstStep(const SeriesStarts& curves) {
  int64_t first = std::numeric_limits<int64_t>::max();
  for (const auto& [name, series] : curves) first = std::min(first, series.first_step());
  return first;
}

// A resume begins at least a stride later than the start. A job that has been edited to log less
// often begins later too, though no later than its own stride; and a count of tokens never repeats.
bool BeginsWith(const SeriesStart& series, const SeriesStart& earlier) {
  const auto first = static_cast<double>(series.first_step());
  return series.first_step() <= earlier.first_step() ||
         first < static_cast<double>(earlier.first_step()) + Stride(earlier) / 2 ||
         (Stride(earlier) > 0 && Stride(series) > 1.5 * Stride(earlier) && first <= Stride(series));
}

}  // namespace

LaunchSummary LaunchSummary::Of(const Launch& launch, std::span<const WriterRecord> writers,
                                absl::Time now) {
  LaunchSummary summary{.resume_step = launch.info.resume_step};
  uint32_t config_rank = kMaxRank + 1;
  for (const size_t index : launch.writers) {
    const WriterRecord& record = writers[index];
    const storage::Activity& activity = record.status->activity();
    if (activity.first_logged_us() != 0) {
      summary.first_logged =
          std::min(summary.first_logged, absl::FromUnixMicros(activity.first_logged_us()));
      summary.last_logged =
          std::max(summary.last_logged, absl::FromUnixMicros(activity.last_logged_us()));
      summary.last_step = std::max(summary.last_step, activity.last_step());
    }
    summary.lost_start |= activity.lost_start();
    if (!activity.lost_start()) {
      for (const SeriesStart& series : activity.series()) Merge(series, summary.curves);
    }
    if (record.writer().kind() != v1::WRITER_KIND_RANK) continue;
    if (activity.gave_config() && record.writer().rank() < config_rank) {
      config_rank = record.writer().rank();
      summary.config_digest = activity.config_digest();
    }
    const Lifetime life = LifetimeOf(record.Describe(), now);
    summary.opened_number = std::max(summary.opened_number, record.member.opened_number());
    summary.is_named |=
        !record.writer().launch_id().empty() && record.writer().process_nonce() == 0;
    summary.untracked |= !record.member.tracked();
    summary.lives |= life.lives();
    summary.failed |= record.status->end().outcome() == v1::OUTCOME_FAILED;
    summary.finished &= life.finished;
    summary.replaced &= record.status->end().outcome() == v1::OUTCOME_REPLACED;
  }
  int most = 0;
  for (const auto& [name, series] : summary.curves) {
    most = std::max(most, Significance(series));
    if (series.is_evaluation()) summary.evaluations[name] = series;
  }
  std::erase_if(summary.curves, [&](const auto& each) { return Significance(each.second) < most; });
  summary.has_only_evaluated = !summary.evaluations.empty() && most == 0;
  summary.lost_start &= summary.curves.empty();
  return summary;
}

// No one sign is enough. A test score may be called "loss", have a training curve's name, be logged
// for a row of checkpoints, or come with the job's config.
bool LaunchSummary::Trains(const SeriesStarts& earlier) const {
  if (untracked || lost_start) return true;
  return std::ranges::any_of(curves | std::views::values, [&](const SeriesStart& series) {
    const auto before = earlier.find(series.name_checksum());
    const bool repeats = before != earlier.end();
    if (series.is_evaluation()) return repeats;
    const bool is_curve =
        series.has_second_step() || (repeats && !before->second.has_second_step());
    const bool signs[] = {series.is_loss(), repeats, is_curve, config_digest != 0};
    return (series.is_loss() || is_curve) && std::ranges::count(signs, true) >= 2;
  });
}

bool LaunchSummary::BeginsAgain(const SeriesStarts& earlier) const {
  if (untracked) return false;
  if (resume_step.has_value()) {
    return *resume_step <= 0 || (*resume_step == 1 && !earlier.empty() && FirstStep(earlier) >= 1);
  }
  // To show a resumed run in two parts is the lesser harm.
  if (lost_start) return true;
  // Of the series that both have, a loss speaks first.
  for (const bool losses : {true, false}) {
    bool compared = false;
    for (const auto& [name, series] : curves) {
      const auto before = earlier.find(name);
      if (before == earlier.end() || series.is_loss() != losses) continue;
      if (BeginsWith(series, before->second)) return true;
      compared = true;
    }
    if (compared) return false;
  }
  // The job has renamed its series.
  return BeginsAt() <= (earlier.empty() ? 1 : std::max<int64_t>(1, FirstStep(earlier))) ||
         std::ranges::any_of(curves | std::views::values, [](const SeriesStart& series) {
           return static_cast<double>(series.first_step()) <= Stride(series);
         });
}

bool LaunchSummary::FailedAtBaseline(const LaunchSummary& earlier) const {
  if (!failed || config_digest == 0 || config_digest == earlier.config_digest) return false;
  return std::ranges::any_of(evaluations, [&](const auto& own) {
    const auto before = earlier.evaluations.find(own.first);
    return before != earlier.evaluations.end() && own.second.first_step() <= 0 &&
           own.second.first_step() <= before->second.first_step();
  });
}

int64_t LaunchSummary::BeginsAt() const { return resume_step.value_or(FirstStep(curves)); }

// Only roughly, since a job logs now and then, and its last step is recorded now and then.
bool LaunchSummary::Approaches(const LaunchSummary& later) const {
  return untracked || last_step >= later.BeginsAt() / 4;
}

}  // namespace outfeed
