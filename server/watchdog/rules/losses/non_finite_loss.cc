// A loss is NaN or infinite. That alerts at once, but stops only a run that cannot recover: its
// training loss stays so for `patience` points with no sign of life beside it, or a weight turns
// so.

#include "absl/hash/hash.h"
#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::non_finite_loss {

constexpr size_t kMaxStreaks = 1024;

// A loss's bad points since the last sign of life. Those of one step, as of its microbatches, count
// as one.
struct Lifeless {
  uint64_t signs_of_life = 0;
  uint32_t points = 0;
  int64_t step = 0;
};

struct State {
  // By a hash of the name.
  absl::flat_hash_map<uint64_t, Lifeless> streaks;
  // A training loss whose last point was bad, or else the first bad weight. One alert is enough.
  std::string loss;
  std::string weight;
};

enum class Weight : uint8_t { kUnseen, kWasFinite, kNeverFinite };

bool Selects(const Rule& rule, std::string_view name, ScalarRole role) {
  return rule.Covers(name, IsLoss(role));
}

// Of a bad point. What a run reports while it lives, such as a mean that one bad batch has spoilt,
// a part with no samples or an evaluation, never gets past 1.
uint32_t LifelessPoints(const Context& context, const ScalarEvent& loss, State& state) {
  const ScalarRole role = loss.series.role;
  if (context.is_named() && !IsTrainedOn(role)) return loss.series.bad_points;
  const uint64_t key = absl::HashOf(loss.name);
  const bool has_room = state.streaks.size() < kMaxStreaks || role == ScalarRole::kTotalLoss;
  if (!IsTrainedOn(role) || !(has_room || state.streaks.contains(key))) return 1;
  const uint64_t signs =
      context.is_named() ? 0 : context.history.census.SignsOfFiniteWeights(loss.series);
  Lifeless& streak = state.streaks[key];
  if (loss.series.bad_points == 1 || streak.signs_of_life != signs) streak = {signs};
  const bool is_new_step = std::exchange(streak.step, loss.step) != loss.step || streak.points == 0;
  return streak.points += is_new_step && streak.points < context.patience();
}

void OnScalar(const Context& context, const ScalarEvent& loss) {
  State& state = context.WriterState<State>();
  if (std::isfinite(loss.value)) {
    if (loss.name == state.loss) state.loss.clear();
    return context.Pass(loss);
  }
  if (IsTrainedOn(loss.series.role) && state.loss.empty()) state.loss = loss.name;
  const bool is_dead = LifelessPoints(context, loss, state) >= context.patience();
  Finding* found = context.Fail(loss, {"value", loss.value}, is_dead);
  if (found == nullptr) return;
  found->phase = v1::PHASE_LOSS;
  const uint32_t points = loss.series.bad_points;
  const bool has_lasted = is_dead && context.patience() > 1;
  if (has_lasted) found->alert.set_step(loss.series.first_bad_step);
  found->Say(Shown(loss.name), " became ",
             Brief(has_lasted ? loss.series.first_bad_value : loss.value), " ", Place(*found),
             has_lasted ? absl::StrCat(", and has stayed so for ", Counted(points, "point")) : "",
             ".");
}

void OnTensor(const Context& context, const TensorEvent& tensor) {
  if (tensor.info.role != v1::TENSOR_ROLE_WEIGHT || !context.covered) return;
  const TensorHistory* history = context.history.FollowTensor(tensor.name);
  if (history == nullptr) return;
  State& state = context.WriterState<State>();
  Weight& weight = context.SeriesState<Weight>(tensor, history->slot);
  if (tensor.non_finite() == 0) {
    weight = Weight::kWasFinite;
    if (tensor.name == state.weight && !context.episodes.Pass(context.rule, tensor))
      state.weight.clear();
    return;
  }
  // A mask is a parameter in some models, and pruning may make one.
  if (tensor.summary().neg_inf_count() == tensor.non_finite()) return;
  // A watcher shows them all, even one that was never initialised because it is never used.
  if (weight == Weight::kUnseen && tensor.record->phase() != v1::PHASE_UNSPECIFIED) {
    weight = Weight::kNeverFinite;
  }
  if (weight == Weight::kNeverFinite) return;
  if (state.weight.empty() && state.loss.empty()) state.weight = tensor.name;
  const bool joins_loss = state.weight.empty();
  if (!joins_loss && tensor.name != state.weight) return;
  Finding* found =
      context.Fail(joins_loss ? Event{state.loss, tensor.step, tensor.time_ms} : Event(tensor),
                   {"non-finite values", static_cast<double>(tensor.non_finite())});
  if (found == nullptr) return;
  found->phase = v1::PHASE_UPDATE;
  found->Say("The weight ", Shown(tensor.name), " is not finite ", Place(*found),
             ", so the loss cannot recover.");
}

const RuleType kRule = {.name = "non_finite_loss",
                        .per_series = true,
                        .priority = 3,
                        .troubles = kNonFinite | kUnsteady,
                        .tells = Tells::kFailure,
                        .action = "stop",
                        .patience = 20,
                        .only_non_finite = true,
                        .selects = Selects,
                        .on_scalar = OnScalar,
                        .on_tensor = OnTensor};

}  // namespace outfeed::watchdog::non_finite_loss
