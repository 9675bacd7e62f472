#include "server/watchdog/rules/checker.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "server/watchdog/rules/loss_trend.h"
#include "server/watchdog/rules/series_names.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

constexpr size_t kMaxMemories = 32;
constexpr size_t kMaxTracks = 4;
constexpr size_t kTrackBlocks = 48;
// Below this, a whole model's gradient is not exploding, however small it once was.
constexpr double kLeastExplodingNorm = 10;
constexpr RuleKind kTrendRules[] = {
    RuleKind::kLossSpike,   RuleKind::kDivergence,         RuleKind::kPlateau,
    RuleKind::kRankOutlier, RuleKind::kExplodingGradients, RuleKind::kVanishingGradients};

class TrackBuilder {
 public:
  void Add(int64_t step, double value) {
    const int64_t first_step = step & ~(kBlockSteps - 1);
    if (points_ > 0 && first_step != first_step_) {
      if (first_step < first_step_) blocks_.clear();
      if (blocks_.size() == kTrackBlocks) blocks_.erase(blocks_.begin());
      constexpr double kMost = std::numeric_limits<float>::max();
      if (first_step > first_step_)
        blocks_.emplace_back(first_step_, std::clamp(mean_, -kMost, kMost));
      points_ = 0;
    }
    first_step_ = first_step;
    ++points_;
    mean_ = points_ == 1 ? value : mean_ + (value - mean_) / points_;
    noise_ += (std::abs(value - previous_.value_or(value)) - noise_) / 32;
    previous_ = value;
  }

  void CopyTo(storage::Track& track) const {
    track.set_noise(noise_);
    for (const auto& [first_step, mean] : blocks_) {
      track.add_first_steps(first_step);
      track.add_means(mean);
    }
  }

 private:
  std::vector<std::pair<int64_t, float>> blocks_;
  int64_t first_step_ = 0;
  uint64_t points_ = 0;
  double mean_ = 0;
  double noise_ = 0;
  std::optional<double> previous_;
};

}  // namespace

struct ScalarJudge::Memory {
  LeadUp<32> lead_up;
  int64_t first_step = 0;
  int64_t last_step = 0;
  LossTrend trend;
  bool start_is_known = false;
  std::optional<TrackBuilder> track;
  GradientSize size;
  Streak tiny;
};

// Which rules judge one name of a batch.
struct ScalarJudge::Plan {
  bool non_finite = false;
  bool spike = false;
  bool divergence = false;
  bool plateau = false;
  bool exploding = false;
  bool vanishing = false;
  bool falls = false;
  bool is_part = false;
  Memory* memory = nullptr;
  absl::InlinedVector<const Rule*, 2> thresholds;
};

ScalarJudge::ScalarJudge(Episodes& episodes, std::vector<storage::LossStart> starts, bool has_peers)
    : episodes_(episodes),
      known_starts_(std::move(starts)),
      tracks_left_(has_peers ? kMaxTracks : 0) {}

ScalarJudge::~ScalarJudge() = default;

void ScalarJudge::Judge(const Rules& rules, const v1::Batch& batch) {
  constexpr int kUnplanned = -1;
  constexpr int kIgnored = -2;
  const v1::ScalarRows& rows = batch.scalars();
  if (rows.values().empty()) return;
  const Rule& non_finite = rules[RuleKind::kNonFiniteLoss];
  const auto is_finite = [](double value) { return std::isfinite(value); };
  const Needs needs = {
      .finiteness = non_finite.on && (episodes_.MayBeOpen(non_finite) ||
                                      !std::ranges::all_of(rows.values(), is_finite)),
      .trends = std::ranges::any_of(kTrendRules, [&](RuleKind kind) { return rules[kind].on; })};
  std::vector<int> plan_of_name(batch.names_size(), kUnplanned);
  std::vector<Plan> plans;
  const uint32_t* name_indexes = rows.name_indexes().data();
  int next = 0;
  for (int row = 0; row < rows.steps_size(); ++row) {
    const int end = next + rows.sizes(row);
    // The mean of no samples is often NaN, and carries no weight.
    if (!rows.counts().empty() && rows.counts(row) == 0) next = end;
    for (; next < end; ++next) {
      int& place = plan_of_name[name_indexes[next]];
      if (place == kIgnored) continue;
      const std::string& name = batch.names(name_indexes[next]);
      if (place == kUnplanned) {
        Plan plan = PlanFor(rules, name, rows.steps(row), needs);
        const bool needed = plan.non_finite || plan.memory != nullptr || !plan.thresholds.empty();
        place = needed ? static_cast<int>(plans.size()) : kIgnored;
        if (!needed) continue;
        plans.push_back(std::move(plan));
      }
      JudgePoint(rules, plans[place], {name, rows.steps(row), rows.times_ms(row)},
                 rows.values(next));
    }
  }
}

ScalarJudge::Plan ScalarJudge::PlanFor(const Rules& rules, const std::string& name, int64_t step,
                                       Needs needs) {
  Plan plan;
  for (const Rule& rule : rules.thresholds()) {
    if (rule.settings.statistic().empty() && rule.Covers(name)) plan.thresholds.push_back(&rule);
  }
  const auto known = memories_.find(name);
  const bool followed =
      needs.trends && (known != memories_.end() || memories_.size() < kMaxMemories);
  const bool loss = (needs.finiteness || followed) && rules.IsLoss(name);
  plan.non_finite = needs.finiteness && rules[RuleKind::kNonFiniteLoss].Covers(name, loss);
  if (!followed) return plan;

  const bool falls = loss && ShouldFall(name);
  plan.spike = rules[RuleKind::kLossSpike].Covers(name, falls);
  plan.divergence = rules[RuleKind::kDivergence].Covers(name, falls);
  plan.plateau = rules[RuleKind::kPlateau].Covers(name, falls);
  if (falls && IsTotalLoss(name)) {
    has_total_loss_ = true;
  } else {
    plan.is_part = true;
  }
  const bool compared = rules[RuleKind::kRankOutlier].Covers(name, falls);
  plan.falls = plan.spike || plan.divergence || plan.plateau || compared;
  if (LooksLikeGradientNorm(name)) {
    plan.exploding = rules[RuleKind::kExplodingGradients].Covers(name);
    plan.vanishing = rules[RuleKind::kVanishingGradients].Covers(name);
  }
  if (known != memories_.end()) {
    plan.memory = known->second.get();
  } else if (plan.falls || plan.exploding || plan.vanishing) {
    plan.memory = (memories_[name] = std::make_unique<Memory>()).get();
    plan.memory->first_step = plan.memory->last_step = step;
    for (const storage::LossStart& start : known_starts_) {
      if (start.name() != name || start.step() >= step) continue;
      plan.memory->trend = LossTrend(start.value());
      plan.memory->start_is_known = true;
    }
  }
  if (compared && tracks_left_ > 0 && !plan.memory->track.has_value()) {
    --tracks_left_;
    plan.memory->track.emplace();
  }
  return plan;
}

void ScalarJudge::JudgePoint(const Rules& rules, const Plan& plan, const Subject& subject,
                             double value) {
  const size_t findings_before = episodes_.findings().size();
  const bool finite = std::isfinite(value);
  if (plan.non_finite) {
    const Rule& rule = rules[RuleKind::kNonFiniteLoss];
    if (finite) {
      episodes_.Fine(rule, subject);
    } else if (Finding* found =
                   Report(episodes_, rule, subject, {Verdict::kFault, value}, "value")) {
      found->phase = v1::PHASE_LOSS;
      found->alert.set_message(absl::StrCat(Shown(subject.name), " became ", Brief(value), " ",
                                            Place(subject.step, found->alert.rank()), "."));
    }
  }
  for (const Rule* rule : plan.thresholds) thresholds_.Judge(episodes_, *rule, subject, value);
  if (plan.memory == nullptr) return;

  plan.memory->lead_up.Add(subject.step, value);
  if (plan.falls) progress_.Add(subject.step);
  if (finite && plan.falls) JudgeLoss(rules, plan, subject, value);
  if (finite && (plan.exploding || plan.vanishing)) JudgeGradientNorm(rules, plan, subject, value);
  for (Finding& found : std::span(episodes_.findings()).subspan(findings_before)) {
    plan.memory->lead_up.CopyTo(*found.alert.mutable_evidence());
  }
}

void ScalarJudge::JudgeLoss(const Rules& rules, const Plan& plan, const Subject& subject,
                            double value) {
  Memory& memory = *plan.memory;
  LossTrend& trend = memory.trend;
  // The job has gone back to a checkpoint, or counts its steps anew in each epoch.
  if (subject.step < std::exchange(memory.last_step, subject.step))
    trend = LossTrend(trend.start());
  if (memory.track.has_value()) memory.track->Add(subject.step, value);
  // Sums of such values would overflow, and they are far past any bound all the same.
  value = std::clamp(value, -1e290, 1e290);

  // A part may rise while the total falls, as one that is ramped up does.
  const auto applies = [&](bool planned, RuleKind kind) {
    return planned && !(plan.is_part && has_total_loss_ && rules[kind].settings.names().empty());
  };
  const Rule& spiking = rules[RuleKind::kLossSpike];
  const Verdict spike = trend.Spike(value, spiking.limit());
  if (Finding* found = applies(plan.spike, RuleKind::kLossSpike)
                           ? Report(episodes_, spiking, subject, spike, "value")
                           : nullptr) {
    found->alert.set_message(absl::StrCat(Shown(subject.name), " jumped to ", Brief(value), " ",
                                          Place(subject.step, found->alert.rank()), ", from about ",
                                          Brief(spike.baseline), "."));
  }
  if (applies(plan.divergence, RuleKind::kDivergence)) {
    const Rule& rule = rules[RuleKind::kDivergence];
    const Verdict verdict = trend.Divergence(value, rule.limit(), rule.patience());
    if (Finding* found = Report(episodes_, rule, subject, verdict, "value")) {
      found->alert.set_message(absl::StrCat(
          Shown(subject.name), " is diverging: it is ", Brief(value), " ",
          Place(subject.step, found->alert.rank()), ", far above its earlier ",
          Brief(verdict.baseline), " for ", Counted(verdict.length, "point"), " in a row."));
    }
  }
  trend.Add(value, spike.kind == Verdict::kFault);
  if (applies(plan.plateau, RuleKind::kPlateau)) {
    const Rule& rule = rules[RuleKind::kPlateau];
    const Verdict verdict = trend.Plateau(subject.step, value, rule.limit(), rule.patience());
    if (Finding* found = Report(episodes_, rule, subject, verdict, "mean value")) {
      found->alert.set_message(absl::StrCat(
          Shown(subject.name), " has not improved on ", Brief(verdict.baseline), " by ",
          Brief(100 * rule.limit()), "% in ", Counted(verdict.length, "point"), ": it is about ",
          Brief(verdict.value), " ", Place(subject.step, found->alert.rank()), "."));
    }
  }
}

void ScalarJudge::JudgeGradientNorm(const Rules& rules, const Plan& plan, const Subject& subject,
                                    double norm) {
  Memory& memory = *plan.memory;
  const Rule& exploding = rules[RuleKind::kExplodingGradients];
  const Verdict large = memory.size.Explodes(norm, kLeastExplodingNorm, exploding.limit());
  if (Finding* found =
          plan.exploding ? Report(episodes_, exploding, subject, large, "norm") : nullptr) {
    found->alert.set_message(absl::StrCat(
        "Gradients are exploding: ", Shown(subject.name), " is ", Brief(norm), " ",
        Place(subject.step, found->alert.rank()),
        large.baseline == 0 ? "" : absl::StrCat(", up from about ", Brief(large.baseline)), "."));
  }
  if (!plan.vanishing) return;
  const Rule& vanishing = rules[RuleKind::kVanishingGradients];
  // Trainers that do not clip may log a norm of 0 throughout.
  const bool tiny =
      norm < vanishing.limit() && memory.size.was_ever_nonzero() && !LossHasFallenTo(0.01);
  Verdict small = memory.tiny.Add(subject.step, tiny, vanishing.patience());
  small.value = norm;
  small.limit = vanishing.limit();
  if (Finding* found = Report(episodes_, vanishing, subject, small, "norm")) {
    found->alert.set_message(
        absl::StrCat("Gradients are vanishing: ", Shown(subject.name), " is ", Brief(norm), " ",
                     Place(subject.step, found->alert.rank()), ", and has been under ",
                     Brief(small.limit), " for ", Counted(small.length, "step"), "."));
  }
}

void ScalarJudge::JudgeDerived(const Rules& rules, const Subject& subject, double value) {
  const Needs needs = {.finiteness = false, .trends = LooksLikeGradientNorm(subject.name)};
  JudgePoint(rules, PlanFor(rules, std::string(subject.name), subject.step, needs), subject, value);
}

bool ScalarJudge::LossHasFallenTo(double fraction) const {
  return std::ranges::any_of(
      memories_, [&](const auto& entry) { return entry.second->trend.HasFallenTo(fraction); });
}

std::vector<storage::LossStart> ScalarJudge::TakeStarts() {
  std::vector<storage::LossStart> starts;
  for (const auto& [name, memory] : memories_) {
    if (!memory->trend.start().has_value() || std::exchange(memory->start_is_known, true)) continue;
    storage::LossStart& start = starts.emplace_back();
    start.set_name(name);
    start.set_step(memory->first_step);
    start.set_value(*memory->trend.start());
  }
  return starts;
}

void ScalarJudge::AddTracks(storage::Pulse& pulse) const {
  for (const auto& [name, memory] : memories_) {
    if (!memory->track.has_value()) continue;
    storage::Track& track = *pulse.add_tracks();
    track.set_name(name);
    track.set_start(memory->trend.start().value_or(0));
    memory->track->CopyTo(track);
  }
}

}  // namespace outfeed::watchdog
