#include "server/watchdog/rules/series_names.h"

#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace outfeed::watchdog {
namespace {

TEST(SeriesNamesTest, LossIsToldFromNumbersAboutOne) {
  for (const char* name : {"loss", "train/loss", "val_loss", "Loss/train", "MSELoss", "ctcLoss",
                           "losses/policy", "loss3", "min_snr_loss", "loss/time_domain",
                           "loss/count_head", "weighted_loss", "loss_epoch"}) {
    EXPECT_TRUE(LooksLikeLoss(name)) << name;
  }
  for (const char* name :
       {"loss_scale", "amp/loss_scale", "kl_loss_weight", "best_loss", "loss/std", "lossless",
        "gloss", "auc", "losses/explained_variance", "loss/val_best", "val_loss_ema_best",
        "loss/train_std", "min_val_loss", "loss/train/grad_norm", "loss/perplexity",
        "loss_scale/train", "system/packet_loss"}) {
    EXPECT_FALSE(LooksLikeLoss(name)) << name;
  }
}

TEST(SeriesNamesTest, EachNameHasItsRole) {
  using enum ScalarRole;
  const std::pair<ScalarRole, std::vector<const char*>> cases[] = {
      {kTotalLoss, {"loss", "train/total_loss", "losses/all", "main_loss", "train_loss_epoch"}},
      {kTrainingLoss, {"train/ctc_loss", "cross_entropy_loss", "reward_loss"}},
      {kUnsteadyLoss, {"kl_loss", "d_loss", "policy_loss", "entropy_loss"}},
      {kEvaluationLoss, {"val/loss", "eval_kl_loss", "holdout_loss", "vloss"}},
      {kEvaluationMetric, {"val_acc"}},
      {kGradientNorm, {"optim/grad_norm"}},
      {kReward, {"reward", "rewards/mean", "rollout/ep_rew_mean", "charts/episodic_return"}},
      {kLearningRate, {"lr/pg0", "train/learning_rate"}},
      {kOther, {"rewards/chosen", "reward_accuracy", "mse", "loss_scale"}}};
  for (const auto& [role, names] : cases) {
    for (const char* name : names) EXPECT_EQ(RoleByName(name, LooksLikeLoss(name)), role) << name;
  }
}

TEST(SeriesNamesTest, GradientNormEndsInThoseWords) {
  for (const char* name : {"grad_norm", "train/GradientNorm", "gradnorm"})
    EXPECT_TRUE(LooksLikeGradientNorm(name)) << name;
  for (const char* name : {"grad_norm_clip", "weight_norm", "upgrade_norm"})
    EXPECT_FALSE(LooksLikeGradientNorm(name)) << name;
}

}  // namespace
}  // namespace outfeed::watchdog
