#include "server/watchdog/rules/checker.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace outfeed::watchdog {
namespace {

bool IsAnyOn(std::span<const Rule* const> rules) { return std::ranges::any_of(rules, &Rule::on); }

}  // namespace

// Who is shown the points of one name. That is settled once a batch.
struct Checker::Plan {
  std::string_view name;
  ScalarSeries* series = nullptr;
  ScalarHistory* history = nullptr;
  // Where its contexts begin for on_scalar, on_loss and on_gradient_norm, and where they end.
  size_t scalar = 0;
  size_t loss = 0;
  size_t norm = 0;
  size_t end = 0;
  // The values that on_loss need not be shown.
  double unseen_above = 0;
  double unseen_up_to = 0;
};

struct Checker::Plans {
  absl::InlinedVector<const Rule*, 8> on_scalar;
  std::vector<Context> contexts;
};

[[gnu::always_inline]] inline void Checker::CheckPoint(const Plans& plans, Plan& plan, int64_t step,
                                                       int64_t time_ms, double value) {
  history_.census.Add(*plan.series, step, value);
  const bool is_finite_loss = plan.norm > plan.loss && std::isfinite(value);
  if (plan.history != nullptr) plan.history->lead_up.Add(step, value);
  if (plan.norm > plan.loss) progress_.Add(step);
  if (!is_finite_loss) {
    ShowPoint(plans, plan, {plan.name, step, time_ms, value}, /*as_loss=*/false);
    return;
  }
  LossTrend& trend = plan.history->trend;
  const bool has_moved_on = trend.MoveTo(step);
  const bool as_loss = has_moved_on || value <= plan.unseen_above || value > plan.unseen_up_to;
  const bool is_shown = as_loss || plan.loss > plan.scalar || plan.end > plan.norm;
  const bool is_spike =
      is_shown && ShowPoint(plans, plan, {plan.name, step, time_ms, value}, as_loss);
  trend.Add(LossTrend::Clamped(value), is_spike);
}

void Checker::Check(const Rules& rules, const v1::Batch& batch) {
  episodes_.BeginBatch(batch.number());
  if (!batch.reports().empty()) history_.reports.Add(batch);
  const bool judges_scalars =
      IsAnyOn(rules.on_scalar) || IsAnyOn(rules.on_loss) || IsAnyOn(rules.on_gradient_norm);
  if (judges_scalars && !batch.scalars().values().empty()) CheckScalars(rules, batch);
  if (!batch.tensors().empty()) CheckTensors(rules, batch);
  for (const v1::Report& report : batch.reports()) CheckReport(rules, report);
}

void Checker::CheckReport(const Rules& rules, const v1::Report& report) {
  const ReportEvent event = {{"", report.step(), report.time_ms()}, report};
  for (const Rule* rule : rules.on_report) rule->type->on_report(ContextOf(*rule, rule->on), event);
  if (!report.has_audit()) return;
  for (const Rule* rule : rules.on_audit) {
    rule->type->on_audit(ContextOf(*rule, rule->on), event, report.audit());
  }
}

void Checker::Recall(const Rules& rules, const v1::Batch& resumed, const v1::Batch& own) {
  const Progress progress = progress_;
  // What went on in an earlier attempt is no episode of this one, nor to be compared between ranks.
  const Episodes episodes = episodes_;
  Check(rules, resumed);
  episodes_ = episodes;
  history_.census.ForgetBadPoints();
  if (!resumed.scalars().steps().empty()) {
    history_.resumed_after = std::ranges::max(resumed.scalars().steps());
  }
  for (const Rule& rule : rules.all()) {
    if (rule.type->publish != nullptr) states_[rule.index] = {};
  }
  Check(rules, own);
  episodes_.findings() = episodes.findings();
  episodes_.ReportAgain();
  progress_ = progress;
}

void Checker::CheckScalars(const Rules& rules, const v1::Batch& batch) {
  constexpr int kUnseen = -1;
  constexpr int kUnplanned = -2;
  constexpr int kIgnored = -3;
  const v1::ScalarRows& rows = batch.scalars();
  const bool all_finite =
      std::ranges::all_of(rows.values(), [](double value) { return std::isfinite(value); });
  Plans plans;
  for (const Rule* rule : rules.on_scalar) {
    const bool is_idle = rule->type->only_non_finite && all_finite && !episodes_.MayBeOpen(*rule);
    if (rule->on && !is_idle) plans.on_scalar.push_back(rule);
  }
  // All names are counted first, since how a loss is judged depends on what is beside it.
  ScalarCensus& census = history_.census;
  census.BeginBatch();
  absl::InlinedVector<uint32_t, 32> ids(batch.names_size());
  absl::InlinedVector<int, 32> plan_of_name(batch.names_size(), kUnseen);
  int unseen = batch.names_size();
  for (const uint32_t index : rows.name_indexes()) {
    if (plan_of_name[index] != kUnseen) continue;
    plan_of_name[index] = kUnplanned;
    ids[index] = census.IdOf(rules, batch.names(index));
    if (--unseen == 0) break;
  }

  absl::InlinedVector<Plan, 8> needed;
  const uint32_t* name_indexes = rows.name_indexes().data();
  int next = 0;
  for (int row = 0; row < rows.steps_size(); ++row) {
    const int end = next + rows.sizes(row);
    // The mean of no samples is often NaN, and carries no weight.
    if (!rows.counts().empty() && rows.counts(row) == 0) next = end;
    for (; next < end; ++next) {
      const uint32_t index = name_indexes[next];
      int& place = plan_of_name[index];
      if (place == kIgnored) continue;
      if (place == kUnplanned) {
        ScalarSeries& series = census[ids[index]];
        const Plan plan = PlanFor(rules, batch.names(index), series, plans);
        const bool tells_of_the_loss =
            series.role != ScalarRole::kOther && !IsTrainedOn(series.role);
        if (all_finite && plan.scalar == plan.end && !tells_of_the_loss) {
          census.Add(series, rows.steps(row), rows.values(next));
          place = kIgnored;
          continue;
        }
        place = static_cast<int>(needed.size());
        needed.push_back(plan);
      }
      CheckPoint(plans, needed[place], rows.steps(row), rows.times_ms(row), rows.values(next));
    }
  }
}

void Checker::CheckDerived(const Rules& rules, const Event& event, bool is_news) {
  Plans plans;
  Plan plan = {.name = event.name};
  ScalarCensus& census = history_.census;
  ScalarSeries rate;
  if (LooksLikeGradientNorm(event.name)) {
    plans.on_scalar.assign(rules.on_scalar.begin(), rules.on_scalar.end());
    plan = PlanFor(rules, event.name, census[census.IdOf(rules, event.name)], plans);
  } else {
    // A rate is no loss, whatever its name, and is NaN when there was nothing to score.
    for (const Rule* rule : rules.on_scalar) {
      if (rule->type->only_non_finite || !rule->type->selects(*rule, event.name, rate.role))
        continue;
      plans.contexts.push_back(ContextOf(*rule, true));
    }
    plan.series = &rate;
    plan.loss = plan.norm = plan.end = plans.contexts.size();
  }
  for (Context& context : plans.contexts) context.covered &= is_news;
  CheckPoint(plans, plan, event.step, event.time_ms, event.value);
}

Checker::Plan Checker::PlanFor(const Rules& rules, std::string_view name, ScalarSeries& series,
                               Plans& plans) {
  std::vector<Context>& contexts = plans.contexts;
  Plan plan = {.name = name, .series = &series, .scalar = contexts.size()};
  for (const Rule* rule : plans.on_scalar) {
    if (rule->type->selects(*rule, name, series.role)) contexts.push_back(ContextOf(*rule, true));
  }
  // If the series is followed for these rules, all are shown it.
  const auto add_all = [&](std::span<const Rule* const> group, bool followed, bool usually) {
    const bool is_named = Rules::Names(group, name);
    if (!is_named && !followed) return;
    plan.history = history_.FollowScalar(series, is_named);
    if (plan.history == nullptr) return;
    for (const Rule* rule : group) {
      const bool covers = rule->Covers(name, usually || (followed && rule->type->judges_any_loss));
      contexts.push_back(ContextOf(*rule, covers));
    }
  };
  const ScalarCensus& census = history_.census;
  plan.loss = contexts.size();
  const bool is_unsteady =
      series.role == ScalarRole::kUnsteadyLoss && census.count(ScalarRole::kTotalLoss) == 0;
  add_all(rules.on_loss, census.IsObjective(series.role) || is_unsteady,
          census.ShouldFall(series.role));
  plan.norm = contexts.size();
  if (series.role == ScalarRole::kGradientNorm) add_all(rules.on_gradient_norm, true, true);
  plan.end = contexts.size();
  return plan;
}

bool Checker::ShowPoint(const Plans& plans, Plan& plan, const Event& point, bool as_loss) {
  const auto show = [&](size_t begin, size_t end, auto handler, const auto& shown) {
    for (const Context& context : std::span(plans.contexts).subspan(begin, end - begin)) {
      (context.rule.type->*handler)(context, shown);
    }
  };
  const size_t findings_before = episodes_.findings().size();
  show(plan.scalar, plan.loss, &RuleType::on_scalar, ScalarEvent{point, *plan.series});
  if (plan.history == nullptr) return false;

  const ScalarHistory& history = *plan.history;
  LossEvent loss = {point, history.slot, history.role, history.trend};
  if (as_loss) {
    loss.value = LossTrend::Clamped(point.value);
    show(plan.loss, plan.norm, &RuleType::on_loss, loss);
    plan.unseen_above = history.trend.level() - std::abs(history.trend.level()) / 7;
    plan.unseen_up_to = loss.unseen_up_to;
  }
  if (std::isfinite(point.value)) {
    show(plan.norm, plan.end, &RuleType::on_gradient_norm,
         GradientEvent{point, history.slot, point.value});
  }
  for (Finding& found : std::span(episodes_.findings()).subspan(findings_before)) {
    history.lead_up.CopyTo(found);
  }
  return loss.is_spike;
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
  history_.reports.Publish(history_.census.count(ScalarRole::kReward) > 0, progress);
  for (const Rule& rule : rules.all()) {
    if (rule.type->publish != nullptr) rule.type->publish(ContextOf(rule, true), progress);
  }
}

}  // namespace outfeed::watchdog
