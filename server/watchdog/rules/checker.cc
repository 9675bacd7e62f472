#include "server/watchdog/rules/checker.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "server/watchdog/rules/series_names.h"

namespace outfeed::watchdog {
namespace {

bool IsAnyOn(std::span<const Rule* const> rules) { return std::ranges::any_of(rules, &Rule::on); }

}  // namespace

// Who is shown the points of one name. Names are looked at here, once a batch, and nowhere else.
struct Checker::Plan {
  // Where its contexts begin for on_scalar, on_loss and on_gradient_norm, and where they end.
  size_t scalar = 0;
  size_t loss = 0;
  size_t norm = 0;
  size_t end = 0;
  ScalarHistory* history = nullptr;
  bool is_total = false;
};

struct Checker::Plans {
  bool follows_trends = false;
  absl::InlinedVector<const Rule*, 8> on_scalar;
  absl::InlinedVector<Context, 16> contexts;
};

void Checker::Check(const Rules& rules, const v1::Batch& batch) {
  episodes_.BeginBatch(batch.number());
  if (!batch.scalars().values().empty()) CheckScalars(rules, batch);
  if (!batch.tensors().empty()) CheckTensors(rules, batch);
}

void Checker::CheckScalars(const Rules& rules, const v1::Batch& batch) {
  constexpr int kUnplanned = -1;
  constexpr int kIgnored = -2;
  const v1::ScalarRows& rows = batch.scalars();
  const bool all_finite =
      std::ranges::all_of(rows.values(), [](double value) { return std::isfinite(value); });
  Plans plans;
  plans.follows_trends = IsAnyOn(rules.on_loss) || IsAnyOn(rules.on_gradient_norm);
  for (const Rule* rule : rules.on_scalar) {
    const bool is_idle = rule->type->only_non_finite && all_finite && !episodes_.MayBeOpen(*rule);
    if (rule->on && !is_idle) plans.on_scalar.push_back(rule);
  }
  absl::InlinedVector<int, 32> plan_of_name(batch.names_size(), kUnplanned);
  absl::InlinedVector<Plan, 8> needed;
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
        const Plan plan = PlanFor(rules, name, rows.steps(row), plans);
        const bool ignored = plan.scalar == plan.end && plan.history == nullptr;
        place = ignored ? kIgnored : static_cast<int>(needed.size());
        if (ignored) continue;
        needed.push_back(plan);
      }
      CheckPoint(plans, needed[place], name, rows.steps(row), rows.times_ms(row),
                 rows.values(next));
    }
  }
}

void Checker::CheckDerived(const Rules& rules, const Event& event) {
  Plans plans = {LooksLikeGradientNorm(event.name)};
  for (const Rule* rule : rules.on_scalar) {
    if (!rule->type->only_non_finite) plans.on_scalar.push_back(rule);
  }
  const Plan plan = PlanFor(rules, event.name, event.step, plans);
  CheckPoint(plans, plan, event.name, event.step, event.time_ms, event.value);
}

Checker::Plan Checker::PlanFor(const Rules& rules, std::string_view name, int64_t step,
                               Plans& plans) {
  auto& contexts = plans.contexts;
  const auto is_loss = [&] { return rules.IsLoss(name); };
  ScalarSeries series = {name, is_loss};
  const auto covers = [&](const Rule& rule, bool usually) {
    const auto selects = rule.type->selects;
    return selects == nullptr ? rule.Covers(name, usually) : selects(ContextOf(rule, true), series);
  };
  // If one of these rules covers the series, all are shown it.
  const auto add_all = [&](std::span<const Rule* const> group, bool usually) {
    const auto is_covered = [&](const Rule* rule) { return rule->Covers(name, usually); };
    if (std::ranges::none_of(group, is_covered)) return;
    for (const Rule* rule : group) contexts.push_back(ContextOf(*rule, covers(*rule, usually)));
  };

  Plan plan = {.scalar = contexts.size()};
  for (const Rule* rule : plans.on_scalar) {
    if (covers(*rule, true)) contexts.push_back(ContextOf(*rule, true));
  }
  plan.loss = plan.norm = plan.end = contexts.size();
  if (!plans.follows_trends) return plan;
  plan.history = history_.FindScalar(name);
  series.slot = plan.history == nullptr ? history_.scalars().size() : plan.history->slot;
  if (series.slot == History::kMaxScalars) return plan;

  series.should_fall = is_loss() && ShouldFall(name);
  plan.is_total = series.should_fall && IsTotalLoss(name);
  has_total_loss_ |= plan.is_total;
  add_all(rules.on_loss, series.should_fall);
  plan.norm = contexts.size();
  if (LooksLikeGradientNorm(name)) add_all(rules.on_gradient_norm, true);
  plan.end = contexts.size();
  if (plan.history == nullptr && plan.end > plan.loss) {
    plan.history = &history_.FollowScalar(name, step);
  }
  return plan;
}

// The event is made anew for each handler, since copying one costs more than a rule does.
void Checker::CheckPoint(const Plans& plans, const Plan& plan, std::string_view name, int64_t step,
                         int64_t time_ms, double value) {
  const auto show = [&](size_t begin, size_t end, auto handler, const auto& shown) {
    for (const Context& context : std::span(plans.contexts).subspan(begin, end - begin)) {
      (context.rule.type->*handler)(context, shown);
    }
  };
  const size_t findings_before = episodes_.findings().size();
  if (plan.loss > plan.scalar)
    show(plan.scalar, plan.loss, &RuleType::on_scalar, Event{name, step, time_ms, value});
  if (plan.history == nullptr) return;

  ScalarHistory& history = *plan.history;
  history.lead_up.Add(step, value);
  if (plan.norm > plan.loss) progress_.Add(step);
  if (plan.norm > plan.loss && std::isfinite(value)) {
    // The job has gone back to a checkpoint, or counts its steps anew in each epoch.
    if (step < std::exchange(history.last_step, step)) {
      history.trend = {history.trend.start, history.trend.restarts + 1};
    }
    // Sums of larger values would overflow, and they are far past any bound all the same.
    const LossEvent loss = {{name, step, time_ms, value},
                            history,
                            std::clamp(value, -1e290, 1e290),
                            has_total_loss_ && !plan.is_total};
    show(plan.loss, plan.norm, &RuleType::on_loss, loss);
    history.trend.Add(loss.clamped);
  }
  if (plan.end > plan.norm && std::isfinite(value)) {
    show(plan.norm, plan.end, &RuleType::on_gradient_norm,
         GradientEvent{{name, step, time_ms, value}, history.slot, value});
  }
  for (Finding& found : std::span(episodes_.findings()).subspan(findings_before)) {
    history.lead_up.CopyTo(found);
  }
}

void Checker::CheckTensors(const Rules& rules, const v1::Batch& batch) {
  std::vector<TensorEvent> tensors;
  tensors.reserve(batch.tensors_size());
  for (const v1::TensorRecord& record : batch.tensors()) {
    TensorEvent& tensor = tensors.emplace_back();
    tensor.record = &record;
    tensor.info = InfoOf(batch.names(record.name_index()), record);
    static_cast<Event&>(tensor) = {tensor.info.name, record.step(), record.time_ms(), 0, true};
    tensor.is_finite_float =
        tensor.has_statistics() && IsFloat(tensor.dtype()) && tensor.non_finite() == 0;
  }
  // An alert should name the first, and with its counts rather than its probe.
  if (std::ranges::any_of(tensors,
                          [](const auto& one) { return one.info.harm == Harm::kCertain; })) {
    std::ranges::stable_sort(tensors, {}, [](const TensorEvent& one) {
      return std::tuple(one.step, one.record->microbatch(), one.info.phase, one.record->order(),
                        one.info.probe);
    });
  }
  for (const TensorEvent& tensor : tensors) {
    for (const Rule* rule : rules.on_tensor) {
      if (rule->on) rule->type->on_tensor(ContextOf(*rule, rule->Covers(tensor.name)), tensor);
    }
    if (tensor.info.role == v1::TENSOR_ROLE_GRADIENT) CheckGradient(rules, tensor);
  }
}

void Checker::CheckGradient(const Rules& rules, const TensorEvent& tensor) {
  const v1::TensorRecord& record = *tensor.record;
  if (!tensor.is_finite_float || tensor.info.of_output || record.step_skipped()) return;
  TensorHistory* history =
      IsAnyOn(rules.on_gradient) ? history_.FollowTensor(tensor.name) : nullptr;
  if (history == nullptr) return;
  const double scale = record.loss_scale() > 0 ? record.loss_scale() : 1;
  GradientEvent gradient = {static_cast<const Event&>(tensor), history->slot,
                            tensor.magnitude() / scale, tensor.is_small()};
  gradient.value = std::hypot(record.summary().mean(), record.summary().std()) / scale;
  history->lead_up.Add(gradient.step, gradient.value);
  const size_t findings_before = episodes_.findings().size();
  for (const Rule* rule : rules.on_gradient) {
    rule->type->on_gradient(ContextOf(*rule, rule->Covers(tensor.name)), gradient);
  }
  for (Finding& found : std::span(episodes_.findings()).subspan(findings_before)) {
    history->lead_up.CopyTo(found);
  }
}

void Checker::Publish(const Rules& rules, storage::RankProgress& progress) {
  for (const Rule& rule : rules.all()) {
    if (rule.type->publish != nullptr) rule.type->publish(ContextOf(rule, true), progress);
  }
}

}  // namespace outfeed::watchdog
