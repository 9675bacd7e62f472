#include "server/watchdog/rules/events.h"

#include <algorithm>
#include <cmath>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "server/watchdog/rules/series_names.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

constexpr double kLeastSpan = 20;
constexpr double kHugeGradient = 1e6;
constexpr uint32_t kGradientMemory = 100;
constexpr size_t kMaxStreaks = 1024;

}  // namespace

Verdict Streak::Add(int64_t step, bool holds, uint32_t patience) {
  if (!holds) {
    steps_ = 0;
    return {Verdict::kFine};
  }
  if (steps_ == 0 || step < last_step_) {
    first_step_ = step;
    steps_ = 1;
  } else if (step != last_step_ && steps_ < patience) {
    ++steps_;
  }
  last_step_ = step;
  const double span = StepsBetween(first_step_, step);
  if (steps_ < patience || (patience > 1 && span < kLeastSpan)) return {};
  return {.kind = Verdict::kFault, .length = span};
}

Verdict GradientSize::Explodes(double size, double least, double limit) {
  if (size <= 0) return {Verdict::kFine};
  const double usual = samples_ == 0 ? 0 : std::exp(mean_log_);
  const double bar =
      samples_ == 0 ? least * kHugeGradient : std::max(least, limit * std::max(first_, usual));
  if (size > bar) return {Verdict::kFault, size, bar, usual};
  if (samples_ == 0) first_ = size;
  samples_ = std::min(samples_ + 1, kGradientMemory);
  mean_log_ += (std::log(size) - mean_log_) / samples_;
  return {Verdict::kFine};
}

Finding* ReportFault(Episodes& episodes, const Rule& rule, const Subject& subject,
                     const Verdict& verdict, std::string_view measure) {
  Finding* finding = episodes.Fault(rule, subject);
  if (finding == nullptr) return nullptr;
  v1::Evidence& evidence = *finding->alert.mutable_evidence();
  evidence.set_measure(measure);
  evidence.set_value(verdict.value);
  if (verdict.limit != 0) evidence.set_limit(verdict.limit);
  if (verdict.baseline != 0) evidence.set_baseline(verdict.baseline);
  return finding;
}

Finding* Thresholds::Judge(Episodes& episodes, const Rule& rule, const Subject& subject,
                           double value) {
  if (std::isnan(value)) return nullptr;
  const v1::Rule& settings = rule.settings;
  const bool above = settings.has_above() && value > settings.above();
  const bool past = above || (settings.has_below() && value < settings.below());
  if (rule.patience() > 1 && (past || !streaks_.empty())) {
    const uint64_t key = absl::HashOf(rule.key, subject.name);
    if (!past) {
      streaks_.erase(key);
    } else {
      if (streaks_.size() >= kMaxStreaks && !streaks_.contains(key)) return nullptr;
      uint32_t& streak = streaks_[key];
      if (streak < rule.patience()) ++streak;
      if (streak < rule.patience()) return nullptr;
    }
  }
  const std::string& statistic = settings.statistic();
  Finding* finding =
      Report(episodes, rule, subject, {past ? Verdict::kFault : Verdict::kFine, value},
             statistic.empty() ? std::string_view("value") : statistic);
  if (finding == nullptr) return nullptr;
  const double bound = above ? settings.above() : settings.below();
  finding->alert.mutable_evidence()->set_limit(bound);
  finding->alert.set_message(absl::StrCat(
      statistic.empty() ? "" : absl::StrCat("The ", statistic, " of "), Shown(subject.name), " is ",
      value, " ", Place(subject.step, finding->alert.rank()), above ? ", above" : ", below",
      " the threshold of ", bound,
      rule.patience() > 1 ? absl::StrCat(" for ", Counted(rule.patience(), "point")) : "", "."));
  return finding;
}

}  // namespace outfeed::watchdog
