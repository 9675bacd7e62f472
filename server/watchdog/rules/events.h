// What a rule is shown of one writer's batches, and the context in which it answers.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_EVENTS_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_EVENTS_H_

#include <algorithm>
#include <any>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "outfeed/v1/batch.pb.h"
#include "server/watchdog/rules/diagnosis.h"
#include "server/watchdog/rules/episodes.h"
#include "server/watchdog/rules/history.h"
#include "server/watchdog/rules/rule.h"
#include "server/watchdog/rules/tensor_info.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {

struct ScalarEvent : Event {
  // It has this point already.
  const ScalarSeries& series;
};

// Its value is within what can be summed.
struct LossEvent : Event {
  size_t slot = 0;
  ScalarRole role = ScalarRole::kOther;
  // It has moved to this point's step, and does not have its value yet.
  const LossTrend& trend;
  // A rule sets this to keep the point out of the trend.
  mutable bool is_spike = false;

  // Most points are near the level, and tell a rule nothing. So from here to the next window's end,
  // the rules are shown only one that is a seventh of the level away, or that one of them asks for.
  void ShowNextAbove(double bar) const { unseen_up_to = std::min(unseen_up_to, bar); }
  void ShowNext() const { unseen_up_to = -std::numeric_limits<double>::infinity(); }
  mutable double unseen_up_to = trend.level() + std::abs(trend.level()) / 7;
};

// A norm, or a parameter's gradient. Its value is the norm or the root mean square, unscaled.
struct GradientEvent : Event {
  size_t slot = 0;
  double largest = 0;
  bool is_small = false;

  std::string_view measure() const { return tensor ? "root mean square" : "norm"; }
};

struct TensorEvent : Event {
  const v1::TensorRecord* record = nullptr;
  TensorInfo info;
  // It has statistics, and all its values are finite floats.
  bool is_finite_float = false;

  const v1::TensorSummary& summary() const { return record->summary(); }
  DType dtype() const { return static_cast<DType>(record->tensor().dtype()); }
  // Probes come only after a failure, and tell of steps long judged.
  bool has_statistics() const { return !info.probe && summary().count() > 0; }
  // In so few values, anything happens by chance.
  bool is_small() const { return summary().count() < 16; }
  uint64_t non_finite() const {
    return summary().nan_count() + summary().pos_inf_count() + summary().neg_inf_count();
  }
  double magnitude() const {
    return std::max(std::abs(summary().min()), std::abs(summary().max()));
  }
  double zero_fraction() const {
    return static_cast<double>(summary().zero_count()) / summary().count();
  }
};

// It has no name.
struct ReportEvent : Event {
  const v1::Report& report;
};

// What a rule remembers of a writer. It lasts through changes of the settings.
struct RuleState {
  std::any of_writer;
  // Of scalars, and of tensors.
  std::array<std::any, 2> of_series;
  // The reports in a row that have had the same kind of cause.
  std::string suspected;
  uint32_t suspicions = 0;
};

// One rule's hold on one writer. An event that it neither passes nor fails is undecided: that
// begins no episode, and does not help to end one.
class Context {
 public:
  const Rule& rule;
  History& history;
  Episodes& episodes;
  RuleState& state;
  // Whether the rule judges the event's series. If not, passing and failing do nothing.
  bool covered = false;

  double limit() const { return rule.settings.limit(); }
  uint32_t patience() const { return rule.settings.patience(); }
  // Whether the user has chosen its series, so that none is left alone for its own reasons.
  bool is_named() const { return !rule.names.empty(); }
  bool Covers(bool usually) const { return covered && (usually || is_named()); }

  void Pass(const Event& event) const {
    if (covered) episodes.Pass(rule, event);
  }
  void Pass(const LossEvent& loss) const {
    if (covered && episodes.Pass(rule, loss)) loss.ShowNext();
  }
  // If that is news, returns the finding for the rule to describe at once. Without `may_stop` it
  // only alerts, whatever the rule's action.
  Finding* Fail(const Event& event, const Evidence& evidence, bool may_stop = true) const {
    return covered ? episodes.Fail(rule, event, evidence, may_stop && rule.stops) : nullptr;
  }

  void Pass(const ReportEvent& report) const {
    state.suspicions = 0;
    if (covered) episodes.Pass(rule, report);
  }
  // Fails once `patience` reports in a row have shown this kind of cause.
  void Suspect(const ReportEvent& report, const Evidence& evidence, const Diagnosis& cause) const {
    if (std::exchange(state.suspected, cause.kind) != cause.kind) state.suspicions = 0;
    state.suspicions += state.suspicions < patience();
    if (state.suspicions < patience()) return;
    if (Finding* found = Fail(report, evidence)) found->Blame(cause.ToCause());
  }
  // Has it kept with the attempt, whether or not the rule is on.
  void Keep(const Event& event, storage::Note note) const {
    if (Finding* found = episodes.AddAside(rule, event)) found->note = std::move(note);
  }

  // A rule has one type of each.
  template <typename State>
  State& WriterState() const {
    return Get<State>(state.of_writer);
  }
  template <typename State>
  State& SeriesState(const Event& event, size_t slot) const {
    auto& all = Get<std::vector<State>>(state.of_series[event.tensor]);
    if (slot >= all.size()) all.resize(slot + 1);
    return all[slot];
  }

 private:
  template <typename State>
  static State& Get(std::any& any) {
    State* known = std::any_cast<State>(&any);
    return known == nullptr ? any.emplace<State>() : *known;
  }
};

inline std::string Place(const Finding& found) {
  return Place(found.alert.step(), found.alert.rank());
}

// For how long something has held at every step seen.
class Streak {
 public:
  // Returns the span of the steps, once there are `patience` of them and they span at least 20.
  // Freshly initialised layers do odd things for a step or two.
  std::optional<double> Extend(int64_t step, uint32_t patience) {
    if (steps_ == 0 || step < last_step_) {
      first_step_ = step;
      steps_ = 1;
    } else if (step != last_step_ && steps_ < patience) {
      ++steps_;
    }
    last_step_ = step;
    const double span = StepsBetween(first_step_, step);
    if (steps_ < patience || (patience > 1 && span < 20)) return std::nullopt;
    return span;
  }

  int64_t first_step() const { return first_step_; }

 private:
  int64_t first_step_ = 0;
  int64_t last_step_ = 0;
  uint32_t steps_ = 0;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_EVENTS_H_
