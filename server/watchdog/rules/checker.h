#ifndef OUTFEED_SERVER_WATCHDOG_RULES_CHECKER_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_CHECKER_H_

#include <array>
#include <iterator>
#include <string_view>

#include "outfeed/v1/batch.pb.h"
#include "server/watchdog/rules/events.h"
#include "server/watchdog/rules/rules.h"

namespace outfeed::watchdog {

// Shows one writer's batches to the rules, whose findings collect in `episodes`. A series that
// `history` has no room for meets only the rules that need none. One thread at a time may call it.
class Checker {
 public:
  Checker(History& history, Episodes& episodes) : history_(history), episodes_(episodes) {}

  // The batch has been cleaned.
  void Check(const Rules& rules, const v1::Batch& batch);

  // For a point of an error rate, an AUC, or a norm that came in shares. One that is no news only
  // adds to what the rules know.
  void CheckDerived(const Rules& rules, const Event& event, bool is_news = true);

  // Shows the rules what has been judged before, so that they go on from there: first the curves
  // that the writer's attempt resumes, and then its own. It adds no finding.
  void Recall(const Rules& rules, const v1::Batch& resumed, const v1::Batch& own);

  void Publish(const Rules& rules, storage::RankProgress& progress);

  // Of the training losses.
  const Progress& progress() const { return progress_; }

 private:
  struct Plan;
  struct Plans;

  Context ContextOf(const Rule& rule, bool covered) {
    return {rule, history_, episodes_, states_[rule.index], covered};
  }
  void CheckScalars(const Rules& rules, const v1::Batch& batch);
  Plan PlanFor(const Rules& rules, std::string_view name, ScalarSeries& series, Plans& plans);
  void CheckPoint(const Plans& plans, Plan& plan, int64_t step, int64_t time_ms, double value);
  // Returns whether it is a spike.
  bool ShowPoint(const Plans& plans, Plan& plan, const Event& point, bool as_loss);
  void CheckTensors(const Rules& rules, const v1::Batch& batch);
  void CheckReport(const Rules& rules, const v1::Report& report);
  void CheckGradient(const Rules& rules, const TensorEvent& tensor);

  History& history_;
  Episodes& episodes_;
  std::array<RuleState, std::size(kRuleTypes)> states_;
  Progress progress_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_CHECKER_H_
