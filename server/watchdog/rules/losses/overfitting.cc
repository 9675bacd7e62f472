// An evaluation's loss has been `limit` times its best for `patience` points, and for a third of
// its steps, while the training loss has gone on falling.

#include "absl/hash/hash.h"
#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::overfitting {

constexpr size_t kMaxSeries = 64;
constexpr double kLeastFall = 0.75;

struct Best {
  double first = 0;
  int64_t first_step = 0;
  double value = 0;
  int64_t step = 0;
  double training_loss = 0;
  uint32_t worse_points = 0;
  int64_t last_step = 0;
};

bool Selects(const Rule& rule, std::string_view name, ScalarRole role) {
  return rule.Covers(name, role == ScalarRole::kEvaluationLoss);
}

// Or 0.
double TrainingLoss(const History& history) {
  const auto found = std::ranges::find_if(history.scalars(), [&](const ScalarHistory& one) {
    return history.census.ShouldFall(one.role) && one.trend.points() > 0;
  });
  return found == history.scalars().end() ? 0 : found->trend.level();
}

void OnScalar(const Context& context, const ScalarEvent& loss) {
  auto& all = context.WriterState<absl::flat_hash_map<uint64_t, Best>>();
  const uint64_t key = absl::HashOf(loss.name);
  if (!(loss.value > 0) || !std::isfinite(loss.value) ||
      (all.size() == kMaxSeries && !all.contains(key)))
    return;
  const double training = TrainingLoss(context.history);
  Best& best = all[key];
  if (best.first == 0 || loss.step < best.last_step)
    best = {loss.value, loss.step, loss.value, loss.step, training};
  if (std::exchange(best.last_step, loss.step) == loss.step) return;
  if (loss.value <= best.value || best.training_loss <= 0) {
    best = {best.first, best.first_step, loss.value, loss.step, training, 0, loss.step};
  }
  // Of a loss that has come down far, a small share is noise.
  const double bar =
      std::max(context.limit() * best.value, best.value + (best.first - best.value) / 5);
  best.worse_points = loss.value > bar ? best.worse_points + 1 : 0;
  if (best.worse_points == 0 || context.history.reports.has_one_batch()) return context.Pass(loss);
  const bool has_lasted =
      best.worse_points >= context.patience() &&
      StepsBetween(best.step, loss.step) >= StepsBetween(best.first_step, loss.step) / 3;
  if (!has_lasted || training > kLeastFall * best.training_loss) return;
  if (Finding* found = context.Fail(loss, {"value", loss.value, bar, best.value})) {
    found->Blame(
        Diagnosis{"overfitting",
                  "The model is overfitting: evaluation worsens while training improves.",
                  {absl::StrCat(Shown(loss.name), " rose from ", Brief(best.value), " at step ",
                                Grouped(best.step), " to ", Brief(loss.value), "."),
                   absl::StrCat("Meanwhile the training loss fell from ", Brief(best.training_loss),
                                " to ", Brief(training), ".")},
                  absl::StrCat("Keep the checkpoint of step ", Grouped(best.step),
                               ". To go further, add data or regularise more.")}
            .ToCause());
  }
}

const RuleType kRule = {.name = "overfitting",
                        .tells = Tells::kCause,
                        .limit = 1.2,
                        .least_limit = 1,
                        .patience = 5,
                        .selects = Selects,
                        .on_scalar = OnScalar};

}  // namespace outfeed::watchdog::overfitting
