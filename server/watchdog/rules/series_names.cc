#include "server/watchdog/rules/series_names.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "absl/strings/match.h"
#include "formats/text/words.h"

namespace outfeed::watchdog {
namespace {

// These say which of a loss's values a series holds, and no more.
constexpr std::string_view kQualifiers[] = {
    "train", "training", "val",  "valid", "validation", "eval", "test", "dev",    "step",
    "batch", "epoch",    "iter", "total", "avg",        "mean", "ema",  "running"};
// A name that ends in one of these is of a number about a loss, or merely filed with the losses.
constexpr std::string_view kOtherEndings[] = {
    "min",   "max",      "std",  "var",      "variance", "norm",   "gradnorm",   "grad",
    "ratio", "rate",     "lr",   "time",     "count",    "delta",  "perplexity", "ppl",
    "acc",   "accuracy", "frac", "fraction", "clipfrac", "values", "sps"};
// So is one with any of these right after "loss".
constexpr std::string_view kFactors[] = {"scale", "scaler", "scaling",     "weight", "weights",
                                         "coef",  "coeff",  "coefficient", "factor"};
// And these, anywhere, name a record, which often starts at infinity.
constexpr std::string_view kRecords[] = {"best", "lowest", "prev", "previous"};
constexpr std::string_view kEvaluations[] = {"val",        "valid", "validation", "eval",
                                             "evaluation", "test",  "dev",        "holdout",
                                             "heldout",    "ood",   "vloss",      "valloss"};
// The losses of these may rightly rise.
constexpr std::string_view kRegularisers[] = {
    "kl",      "kld",     "aux",    "reg",         "z",     "commit",       "commitment", "vq",
    "balance", "penalty", "router", "consistency", "unsup", "unsupervised", "distill"};
constexpr std::string_view kPolicies[] = {"policy", "actor", "critic", "value", "q",
                                          "qf",     "td",    "alpha",  "pg",    "vf"};
constexpr std::string_view kAdversaries[] = {"d",     "g",         "disc",       "discriminator",
                                             "gen",   "generator", "adv",        "gan",
                                             "dloss", "fm",        "adversarial"};
constexpr std::string_view kRewards[] = {"reward", "rewards", "rew", "return", "returns"};
// Preference tuning and reward models log these beside a loss that does fall.
constexpr std::string_view kNoRewards[] = {"chosen", "rejected", "accuracy", "accuracies",
                                           "acc",    "margin",   "margins",  "code"};
constexpr std::string_view kWholes[] = {"loss", "losses", "main", "all", "overall", "sum"};

bool IsLossWord(std::string_view word) {
  return absl::EndsWithIgnoreCase(word, "loss") ? !absl::EqualsIgnoreCase(word, "gloss")
                                                : absl::EqualsIgnoreCase(word, "losses");
}

bool IsQualifier(std::string_view word) { return IsAmong(word, kQualifiers); }

}  // namespace

bool LooksLikeLoss(std::string_view name) {
  // Every name of every batch comes here, and few get further.
  if (!absl::StrContains(name, "oss") && !absl::StrContains(name, "OSS")) return false;
  if (name.starts_with("system/") || name.starts_with("watch/")) return false;
  const Words words = WordsOf(name);
  const auto loss = std::ranges::find_if(words, IsLossWord);
  if (loss == words.end()) return false;
  if (std::ranges::any_of(words, [](std::string_view word) { return IsAmong(word, kRecords); })) {
    return false;
  }
  // "min_val_loss" is a record, and "min_snr_loss" a loss.
  const auto before = std::find_if_not(std::make_reverse_iterator(loss), words.rend(), IsQualifier);
  if (before != words.rend() && absl::EqualsIgnoreCase(*before, "min")) return false;
  const std::string_view last = *std::find_if_not(words.rbegin(), words.rend(), IsQualifier);
  if (IsAmong(last, kOtherEndings) || IsAmong(last, kFactors)) return false;
  return loss + 1 == words.end() || !IsAmong(loss[1], kFactors);
}

bool LooksLikeEvaluation(std::string_view name) {
  return std::ranges::any_of(WordsOf(name),
                             [](std::string_view word) { return IsAmong(word, kEvaluations); });
}

ScalarRole RoleByName(std::string_view name, bool is_loss) {
  const Words words = WordsOf(name);
  const auto has = [&](std::span<const std::string_view> some) {
    return std::ranges::any_of(words, [&](std::string_view word) { return IsAmong(word, some); });
  };
  if (!is_loss) {
    if (LooksLikeGradientNorm(name)) return ScalarRole::kGradientNorm;
    if (IsAmong("lr", words) || (IsAmong("learning", words) && IsAmong("rate", words))) {
      return ScalarRole::kLearningRate;
    }
    if (has(kRewards) && !has(kNoRewards)) return ScalarRole::kReward;
    return has(kEvaluations) ? ScalarRole::kEvaluationMetric : ScalarRole::kOther;
  }
  if (has(kEvaluations)) return ScalarRole::kEvaluationLoss;
  if (has(kRegularisers) || has(kPolicies) || has(kAdversaries) ||
      (IsAmong("entropy", words) && !IsAmong("cross", words))) {
    return ScalarRole::kUnsteadyLoss;
  }
  const bool is_total = std::ranges::all_of(
      words, [](std::string_view word) { return IsAmong(word, kWholes) || IsQualifier(word); });
  return is_total ? ScalarRole::kTotalLoss : ScalarRole::kTrainingLoss;
}

bool LooksLikeGradientNorm(std::string_view name) {
  if (!absl::StrContains(name, "orm") || !absl::StrContains(name, "rad")) return false;
  const Words words = WordsOf(name);
  if (words.empty()) return false;
  if (absl::EqualsIgnoreCase(words.back(), "gradnorm")) return true;
  constexpr std::string_view kGradient[] = {"grad", "grads", "gradient", "gradients"};
  return words.size() >= 2 && absl::EqualsIgnoreCase(words.back(), "norm") &&
         IsAmong(words[words.size() - 2], kGradient);
}

}  // namespace outfeed::watchdog
