// What a scalar is, as its name tells.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_

#include <string_view>

namespace outfeed::watchdog {

// "val/acc", "test_loss".
bool LooksLikeEvaluation(std::string_view name);

// "loss", "train/ctc_loss" and "MSELoss", but not "loss_scale" or "best_loss".
bool LooksLikeLoss(std::string_view name);

// Of a loss: whether healthy training brings it down. Not so for those of evaluations, adversaries,
// policies and regularisers.
bool ShouldFall(std::string_view name);

// Of a loss: "loss" or "train/total_loss", but not "ctc_loss", which may be a part.
bool IsTotalLoss(std::string_view name);

// "grad_norm", "train/GradientNorm".
bool LooksLikeGradientNorm(std::string_view name);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_
