#include "server/watchdog/rules/tensor_judge.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/watchdog/rules/wording.h"
#include "tensor/dtype.h"

namespace outfeed::watchdog {
namespace {

// At about 200 bytes each.
constexpr int64_t kMaxRememberedInAll = 200'000;
constexpr size_t kMaxRememberedOfOneWriter = 16'384;
// In smaller tensors, anything happens by chance.
constexpr uint64_t kLeastValues = 16;
constexpr double kLeastExplodingRms = 1;
// A smaller gradient may rightly leave a weight as it is, by rounding.
constexpr double kLeastMovingGradient = 1e-4;

double Magnitude(const v1::TensorSummary& summary) {
  return std::max(std::abs(summary.min()), std::abs(summary.max()));
}

double ZeroFraction(const v1::TensorSummary& summary) {
  return static_cast<double>(summary.zero_count()) / summary.count();
}

double Statistic(std::string_view name, const v1::TensorSummary& summary) {
  if (name == "mean") return summary.mean();
  if (name == "std") return summary.std();
  if (name == "min") return summary.min();
  if (name == "max") return summary.max();
  return name == "abs_max" ? Magnitude(summary) : ZeroFraction(summary);
}

}  // namespace

struct TensorJudge::Memory {
  LeadUp<4> lead_up;
  Streak streak;
  int64_t first_step = 0;
  int64_t last_step = 0;
  // Of a gradient.
  GradientSize size;
  bool should_move_weight = false;
  // Of a weight: a hash of its summary, and how many in a row came with a gradient.
  uint32_t pushes = 0;
  uint64_t fingerprint = 0;
};

struct TensorJudge::Seen {
  const v1::TensorRecord* record;
  TensorMeaning meaning;
  Harm harm;

  const v1::TensorSummary& summary() const { return record->summary(); }
  DType dtype() const { return static_cast<DType>(record->tensor().dtype()); }
  Subject subject() const { return {meaning.name, record->step(), record->time_ms(), true}; }
  std::string name() const { return Shown(meaning.name); }
  std::string place(const Finding& found) const {
    return Place(record->step(), found.alert.rank());
  }
};

Harm HarmOf(const TensorMeaning& meaning, const v1::TensorRecord& record) {
  const v1::TensorSummary& summary = record.summary();
  return HarmOf(meaning, summary.nan_count(), summary.pos_inf_count(), summary.neg_inf_count(),
                record.step_skipped());
}

TensorJudge::TensorJudge(Episodes& episodes, std::atomic<int64_t>& remembered, bool is_rank_zero)
    : episodes_(episodes),
      remembered_(remembered),
      most_remembered_(kMaxRememberedInAll / (is_rank_zero ? 1 : 2)) {}

TensorJudge::~TensorJudge() { remembered_ -= memories_.size(); }

void TensorJudge::Judge(const Rules& rules, const v1::Batch& batch, Training training) {
  std::vector<Seen> all;
  all.reserve(batch.tensors_size());
  for (const v1::TensorRecord& record : batch.tensors()) {
    const TensorMeaning meaning = MeaningOfTensor(batch.names(record.name_index()), record.role());
    all.push_back({&record, meaning, HarmOf(meaning, record)});
  }
  // The alert should name the first, and with its counts rather than its probe.
  if (std::ranges::find(all, Harm::kCertain, &Seen::harm) != all.end()) {
    std::ranges::stable_sort(all, {}, [](const Seen& seen) {
      return std::tuple(seen.record->step(), seen.record->microbatch(), seen.meaning.phase,
                        seen.record->order(), seen.meaning.probe);
    });
  }
  for (const Seen& seen : all) JudgeRecord(rules, seen, training);
}

TensorJudge::Memory* TensorJudge::Remember(std::string_view name) {
  const uint64_t key = absl::HashOf(name);
  if (const auto known = memories_.find(key); known != memories_.end()) return known->second.get();
  if (memories_.size() == kMaxRememberedOfOneWriter || remembered_ >= most_remembered_) {
    return nullptr;
  }
  ++remembered_;
  return (memories_[key] = std::make_unique<Memory>()).get();
}

void TensorJudge::JudgeRecord(const Rules& rules, const Seen& seen, Training training) {
  const std::string_view name = seen.meaning.name;
  const v1::TensorSummary& summary = seen.summary();
  if (const Rule& rule = rules[RuleKind::kNonFiniteTensor]; rule.Covers(name)) {
    JudgeFiniteness(rule, seen);
  }
  // Probes come only after a failure, and tell of steps long judged.
  if (seen.meaning.probe || summary.count() == 0) return;
  for (const Rule& rule : rules.thresholds()) {
    const std::string& statistic = rule.settings.statistic();
    if (statistic.empty() || !rule.Covers(name)) continue;
    thresholds_.Judge(episodes_, rule, seen.subject(), Statistic(statistic, summary));
  }
  if (!IsFloat(seen.dtype()) || summary.nan_count() > 0 || summary.pos_inf_count() > 0 ||
      summary.neg_inf_count() > 0) {
    return;
  }
  if (const Rule& rule = rules[RuleKind::kNearOverflow]; rule.Covers(name)) JudgeRange(rule, seen);
  if (seen.meaning.role == v1::TENSOR_ROLE_ACTIVATION) {
    JudgeActivation(rules[RuleKind::kDeadActivations], seen);
  } else if (seen.meaning.role == v1::TENSOR_ROLE_GRADIENT) {
    JudgeGradient(rules, seen, training);
  } else if (seen.meaning.role == v1::TENSOR_ROLE_WEIGHT) {
    JudgeWeight(rules[RuleKind::kUnchangingWeights], seen, training);
  }
}

void TensorJudge::JudgeFiniteness(const Rule& rule, const Seen& seen) {
  if (seen.harm != Harm::kCertain) {
    if (!seen.meaning.probe) episodes_.Fine(rule, seen.subject());
    return;
  }
  const v1::TensorSummary& summary = seen.summary();
  const auto bad =
      static_cast<double>(summary.nan_count() + summary.pos_inf_count() + summary.neg_inf_count());
  Finding* found = Report(episodes_, rule, seen.subject(), {Verdict::kFault, bad},
                          seen.meaning.probe ? "non-finite extremes" : "non-finite values");
  if (found == nullptr) return;
  found->phase = seen.meaning.phase;
  const std::string_view what = summary.nan_count() > 0       ? "NaN"
                                : summary.pos_inf_count() > 0 ? "Inf"
                                                              : "-Inf";
  found->alert.set_message(absl::StrCat(
      seen.name(), " (", PhaseName(seen.meaning.phase), ") holds ", what, " ", seen.place(*found),
      seen.meaning.probe ? ""
                         : absl::StrCat(": ", Grouped(static_cast<int64_t>(bad)), " of ",
                                        Counted(summary.count(), "value")),
      "."));
}

void TensorJudge::JudgeRange(const Rule& rule, const Seen& seen) {
  // Scalers, for gradients and for float8, fill the range on purpose.
  const bool scaled = seen.record->loss_scale() != 0 || seen.record->step_skipped() ||
                      seen.meaning.of_output || ElementBytes(seen.dtype()) == 1;
  if (scaled) return;
  // Masks stand in for -Inf with the lowest finite value.
  const double size =
      seen.meaning.phase == v1::PHASE_FORWARD ? seen.summary().max() : Magnitude(seen.summary());
  const double largest = LargestValue(seen.dtype());
  const double bar = rule.limit() * largest;
  Finding* found =
      Report(episodes_, rule, seen.subject(),
             {size >= bar ? Verdict::kFault : Verdict::kFine, size, bar}, "largest magnitude");
  if (found == nullptr) return;
  found->alert.set_message(absl::StrCat(seen.name(), " reached ", Brief(size), " ",
                                        seen.place(*found),
                                        ", near overflow: ", EndOfRange(seen.dtype()), "."));
}

void TensorJudge::JudgeActivation(const Rule& rule, const Seen& seen) {
  const std::string_view name = seen.meaning.name;
  if (seen.summary().count() < kLeastValues ||
      !rule.Covers(name, !absl::StrContains(name, "mask"))) {
    return;
  }
  Memory* memory = Remember(name);
  if (memory == nullptr) return;
  const double zeros = ZeroFraction(seen.summary());
  memory->lead_up.Add(seen.record->step(), zeros);
  Verdict verdict = memory->streak.Add(seen.record->step(), zeros >= rule.limit(), rule.patience());
  verdict.value = zeros;
  verdict.limit = rule.limit();
  Finding* found = Report(episodes_, rule, seen.subject(), verdict, "fraction of zeros");
  if (found == nullptr) return;
  memory->lead_up.CopyTo(*found->alert.mutable_evidence());
  found->alert.set_message(absl::StrCat(
      seen.name(), " is dead: ", std::floor(1000 * zeros) / 10, "% of its values are zero ",
      seen.place(*found), ", as for the last ", Counted(verdict.length, "step"), "."));
}

void TensorJudge::JudgeGradient(const Rules& rules, const Seen& seen, Training training) {
  const Rule& exploding = rules[RuleKind::kExplodingGradients];
  const Rule& vanishing = rules[RuleKind::kVanishingGradients];
  if (seen.meaning.of_output || seen.record->step_skipped()) return;
  if (!exploding.on && !vanishing.on && !rules[RuleKind::kUnchangingWeights].on) return;
  const std::string_view name = seen.meaning.name;
  Memory* memory = Remember(name);
  if (memory == nullptr) return;
  const int64_t step = seen.record->step();
  const double scale = seen.record->loss_scale() > 0 ? seen.record->loss_scale() : 1;
  const double largest = Magnitude(seen.summary()) / scale;
  const double rms = std::hypot(seen.summary().mean(), seen.summary().std()) / scale;
  memory->last_step = step;
  memory->should_move_weight = largest >= kLeastMovingGradient;
  memory->lead_up.Add(step, rms);
  if (seen.summary().count() < kLeastValues) return;

  const Verdict large = memory->size.Explodes(rms, kLeastExplodingRms, exploding.limit());
  if (Finding* found = exploding.Covers(name)
                           ? Report(episodes_, exploding, seen.subject(), large, "root mean square")
                           : nullptr) {
    memory->lead_up.CopyTo(*found->alert.mutable_evidence());
    found->alert.set_message(absl::StrCat(
        "Gradients are exploding: the root mean square of ", seen.name(), " is ", Brief(rms), " ",
        seen.place(*found),
        large.baseline == 0 ? "" : absl::StrCat(", up from about ", Brief(large.baseline)), "."));
  }

  // A bias before a normalisation or a softmax has no gradient by rights, nor has an unused branch.
  if (!vanishing.Covers(name, !absl::StrContains(name, "bias"))) return;
  const bool tiny =
      largest < vanishing.limit() && memory->size.was_ever_nonzero() && !training.has_converged;
  Verdict small = memory->streak.Add(step, tiny, vanishing.patience());
  small.value = rms;
  small.limit = vanishing.limit();
  if (Finding* found = Report(episodes_, vanishing, seen.subject(), small, "root mean square")) {
    memory->lead_up.CopyTo(*found->alert.mutable_evidence());
    found->alert.set_message(
        absl::StrCat("Gradients are vanishing: the largest value of ", seen.name(), " is ",
                     Brief(largest), " ", seen.place(*found), ", and has been under ",
                     Brief(small.limit), " for ", Counted(small.length, "step"), "."));
  }
}

void TensorJudge::JudgeWeight(const Rule& rule, const Seen& seen, Training training) {
  Memory* memory = rule.on ? Remember(seen.meaning.name) : nullptr;
  if (memory == nullptr) return;
  const int64_t step = seen.record->step();
  const v1::TensorSummary& summary = seen.summary();
  const uint64_t fingerprint = absl::HashOf(summary.mean(), summary.std(), summary.min(),
                                            summary.max(), summary.zero_count());
  const bool is_first = memory->fingerprint == 0;
  const bool changed = std::exchange(memory->fingerprint, fingerprint) != fingerprint;
  if (is_first) memory->first_step = memory->last_step = step;
  if (changed) {
    if (!is_first) weights_changed_ = step;
    memory->streak = {};
    memory->pushes = 0;
  }
  const std::string gradient_name = absl::StrCat(seen.meaning.name, "/grad");
  const auto gradient = memories_.find(absl::HashOf(std::string_view(gradient_name)));
  const bool pushed = gradient != memories_.end() && gradient->second->should_move_weight &&
                      gradient->second->last_step >= memory->last_step;
  memory->pushes = pushed ? memory->pushes + 1 : 0;
  memory->last_step = step;
  memory->lead_up.Add(step, summary.std());
  if (!rule.Covers(seen.meaning.name)) return;

  // A frozen layer has no gradient, and other weights move beside it.
  Verdict verdict = memory->streak.Add(step, true, rule.patience());
  const bool ignores_gradient = memory->pushes >= rule.patience();
  const bool all_stand = weights_changed_ <= memory->streak.first_step() && !training.is_learning;
  // A schedule's last steps are too small to change anything.
  const bool for_long = verdict.length >= StepsBetween(memory->first_step, step) / 5;
  if (!for_long || !(ignores_gradient || all_stand)) verdict.kind = Verdict::kUndecided;
  if (changed) verdict.kind = Verdict::kFine;
  verdict.value = summary.std();
  Finding* found = Report(episodes_, rule, seen.subject(), verdict, "standard deviation");
  if (found == nullptr) return;
  memory->lead_up.CopyTo(*found->alert.mutable_evidence());
  found->alert.set_message(absl::StrCat(
      seen.name(), " has not changed in ", Counted(verdict.length, "step"), " ", seen.place(*found),
      ignores_gradient ? ", although it has a gradient." : ", nor has any other weight."));
}

}  // namespace outfeed::watchdog
