#include "server/watchdog/rules/report_history.h"

#include <algorithm>
#include <cmath>

#include "server/watchdog/rules/diagnosis.h"
#include "server/watchdog/rules/loss_trend.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

constexpr size_t kStepsKept = 64;
constexpr size_t kAuditsKept = 8;
constexpr int kMaxSketch = 64;
constexpr uint32_t kLooksKept = 200;
// The first steps are slow for reasons of their own.
constexpr uint64_t kUntimedSteps = 4;
constexpr size_t kLeastTimedSteps = 16;

}  // namespace

std::string Told(const RateRise& rise) {
  return absl::StrCat("The learning rate rose from ", Brief(rise.from), " at step ",
                      Grouped(rise.first_step), " to ", Brief(rise.to), " at step ",
                      Grouped(rise.last_step), ".");
}

void ReportHistory::Add(const v1::Batch& batch) {
  while (steps_.size() > kStepsKept) steps_.pop_front();
  for (const v1::Report& report : batch.reports()) {
    if (report.has_of_step()) AddStep(report);
    if (report.has_audit()) AddAudit(report);
    if (report.has_standstill()) {
      standstill_ = report;
      *standstill_.mutable_standstill()->mutable_stack() = Bounded(report.standstill().stack());
    }
  }
}

void ReportHistory::AddStep(const v1::Report& report) {
  v1::StepReport& kept = *steps_.emplace_back(report).mutable_of_step();
  kept.clear_batches();
  if (kept.has_jump()) kept.mutable_jump()->set_name(Shown(kept.jump().name()));
  for (const uint64_t hash : report.of_step().batches()) {
    const int size = opening_.hashes_size();
    if (size == kOpeningBatches) break;
    if (size == 0 || opening_.hashes(size - 1) != hash) opening_.add_hashes(hash);
  }
}

void ReportHistory::AddAudit(const v1::Report& report) {
  const v1::Audit& audit = report.audit();
  const v1::Waiting& waiting = audit.waiting();
  const uint32_t fading = waiting_.looks() > kLooksKept ? 2 : 1;
  waiting_.set_looks(waiting_.looks() / fading + waiting.looks());
  waiting_.set_for_data(waiting_.for_data() / fading + waiting.for_data());
  waiting_.set_workers(waiting.workers());
  if (waiting.has_at()) *waiting_.mutable_at() = Bounded(waiting.at());

  if (!audit.has_replica() || audit.replica().sketch_size() > kMaxSketch) return;
  if (audits_.size() == kAuditsKept) audits_.erase(audits_.begin() + 1);
  storage::RankAudit& kept = audits_.emplace_back();
  kept.set_index(report.index());
  kept.set_step(report.step());
  *kept.mutable_replica() = audit.replica();
  if (audit.has_backward_norm()) kept.set_backward_norm(audit.backward_norm());
  if (audit.has_update_norm()) kept.set_update_norm(audit.update_norm());
  if (!steps_.empty() && steps_.back().index() == report.index() &&
      steps_.back().of_step().has_learning_rate()) {
    kept.set_learning_rate(steps_.back().of_step().learning_rate());
  }
  if (audits_.size() > 1) audits_[audits_.size() - 2].clear_forward_at();
  *kept.mutable_forward_at() = Bounded(audit.forward_at());
}

std::optional<RateRise> ReportHistory::FindRise(int64_t step, double steps, double factor) const {
  std::optional<RateRise> rise;
  for (const v1::Report& report : steps_) {
    const double rate = report.of_step().learning_rate();
    if (report.step() > step || StepsBetween(report.step(), step) > steps || !(rate > 0)) continue;
    if (!rise.has_value() || (rate <= rise->from && rise->to < factor * rise->from)) {
      rise = {report.step(), report.step(), rate, rate};
    } else if (rate > rise->to) {
      rise->last_step = report.step();
      rise->to = rate;
    }
  }
  return rise.has_value() && rise->to >= factor * rise->from ? rise : std::nullopt;
}

void ReportHistory::Publish(bool is_agent, storage::RankProgress& progress) const {
  if (standstill_.standstill().seconds() > 0) *progress.mutable_standstill() = standstill_;
  if (steps_.empty() && !progress.has_standstill()) return;
  progress.mutable_audits()->Add(audits_.begin(), audits_.end());
  *progress.mutable_opening() = opening_;

  std::vector<const v1::StepReport*> timed;
  for (size_t i = steps_.size() - std::min(steps_.size(), kStepsKept); i < steps_.size(); ++i) {
    if (steps_[i].index() > kUntimedSteps) timed.push_back(&steps_[i].of_step());
  }
  if (timed.size() < kLeastTimedSteps) return;
  const auto usual = [&](float (v1::StepReport::*phase)() const) {
    std::vector<double> seconds;
    seconds.reserve(timed.size());
    for (const v1::StepReport* step : timed) {
      seconds.push_back(std::isfinite((step->*phase)()) ? (step->*phase)() : 0);
    }
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 4];
  };
  storage::Timing& timing = *progress.mutable_timing();
  const double for_data =
      std::min(1.0, waiting_.for_data() / std::max<double>(waiting_.looks(), 4));
  timing.set_data_seconds(for_data * usual(&v1::StepReport::data_seconds));
  timing.set_forward_seconds(usual(&v1::StepReport::forward_seconds));
  timing.set_backward_seconds(usual(&v1::StepReport::backward_seconds));
  timing.set_update_seconds(usual(&v1::StepReport::update_seconds));
  *timing.mutable_waits_at() = waiting_.at();
  timing.set_step(steps_.back().step());
  timing.set_is_agent(is_agent);
}

}  // namespace outfeed::watchdog
