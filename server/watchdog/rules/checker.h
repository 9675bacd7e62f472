#ifndef OUTFEED_SERVER_WATCHDOG_RULES_CHECKER_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_CHECKER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "outfeed/v1/batch.pb.h"
#include "server/watchdog/rules/episodes.h"
#include "server/watchdog/rules/events.h"
#include "server/watchdog/rules/records.pb.h"
#include "server/watchdog/rules/rules.h"

namespace outfeed::watchdog {

// Ranks are compared by their means over blocks of so many steps.
inline constexpr int64_t kBlockSteps = 8;

// Applies the rules on scalars to one writer's batches. It remembers the course of its first 32
// losses and gradient norms; further ones meet only the rules that need no memory.
class ScalarJudge {
 public:
  // `starts` are the run's. With `has_peers`, it keeps tracks for comparing it with other ranks.
  ScalarJudge(Episodes& episodes, std::vector<storage::LossStart> starts, bool has_peers);
  ~ScalarJudge();

  // The batch has been cleaned.
  void Judge(const Rules& rules, const v1::Batch& batch);

  // For a point of an error rate or AUC, which only thresholds judge.
  void JudgeDerived(const Rules& rules, const Subject& subject, double value);

  // Whether some training loss has come down to this fraction of its start.
  bool LossHasFallenTo(double fraction) const;

  // Of the losses whose first points it has seen since the last call.
  std::vector<storage::LossStart> TakeStarts();

  // Of the training losses.
  const Progress& progress() const { return progress_; }

  void AddTracks(storage::Pulse& pulse) const;

 private:
  struct Memory;
  struct Plan;
  // Telling a loss by its name is dear, so it is done only where the answer matters.
  struct Needs {
    bool finiteness = false;
    bool trends = false;
  };

  Plan PlanFor(const Rules& rules, const std::string& name, int64_t step, Needs needs);
  void JudgePoint(const Rules& rules, const Plan& plan, const Subject& subject, double value);
  void JudgeLoss(const Rules& rules, const Plan& plan, const Subject& subject, double value);
  void JudgeGradientNorm(const Rules& rules, const Plan& plan, const Subject& subject, double norm);

  Episodes& episodes_;
  const std::vector<storage::LossStart> known_starts_;
  size_t tracks_left_;
  absl::flat_hash_map<std::string, std::unique_ptr<Memory>> memories_;
  Thresholds thresholds_;
  Progress progress_;
  bool has_total_loss_ = false;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_CHECKER_H_
