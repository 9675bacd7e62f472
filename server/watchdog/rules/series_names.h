// What a scalar is, as its name tells.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_

#include <cstdint>
#include <string_view>

namespace outfeed::watchdog {

// "val/acc", "test_loss".
bool LooksLikeEvaluation(std::string_view name);

// "loss", "train/ctc_loss" and "MSELoss", but not "loss_scale" or "best_loss".
bool LooksLikeLoss(std::string_view name);

enum class ScalarRole : uint8_t {
  kOther,
  // "loss", "train/total_loss".
  kTotalLoss,
  // "ctc_loss", which may be a part.
  kTrainingLoss,
  // Of an adversary, a policy or a regulariser. It is trained on, and may rightly rise.
  kUnsteadyLoss,
  kEvaluationLoss,
  kEvaluationMetric,
  kGradientNorm,
  kReward,
  kLearningRate,
};

inline bool IsTrainedOn(ScalarRole role) {
  return role >= ScalarRole::kTotalLoss && role <= ScalarRole::kUnsteadyLoss;
}
inline bool IsLoss(ScalarRole role) {
  return IsTrainedOn(role) || role == ScalarRole::kEvaluationLoss;
}

ScalarRole RoleByName(std::string_view name, bool is_loss);

// "grad_norm", "train/GradientNorm".
bool LooksLikeGradientNorm(std::string_view name);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_
