#include "server/watchdog/rules/series_names.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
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
                                             "evaluation", "test",  "dev"};
constexpr std::string_view kMayRise[] = {"kl",
                                         "kld",
                                         "aux",
                                         "reg",
                                         "z",
                                         "commit",
                                         "commitment",
                                         "vq",
                                         "balance",
                                         "policy",
                                         "actor",
                                         "critic",
                                         "value",
                                         "q",
                                         "qf",
                                         "td",
                                         "alpha",
                                         "pg",
                                         "vf",
                                         "d",
                                         "g",
                                         "disc",
                                         "discriminator",
                                         "gen",
                                         "generator",
                                         "adv",
                                         "gan",
                                         "dloss",
                                         "fm",
                                         "penalty",
                                         "adversarial",
                                         "router",
                                         "consistency",
                                         "unsup",
                                         "unsupervised",
                                         "distill"};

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

bool IsTotalLoss(std::string_view name) {
  return std::ranges::all_of(WordsOf(name), [](std::string_view word) {
    return absl::EqualsIgnoreCase(word, "loss") || IsQualifier(word);
  });
}

bool LooksLikeEvaluation(std::string_view name) {
  return std::ranges::any_of(WordsOf(name),
                             [](std::string_view word) { return IsAmong(word, kEvaluations); });
}

bool ShouldFall(std::string_view name) {
  if (LooksLikeEvaluation(name)) return false;
  const Words words = WordsOf(name);
  if (IsAmong("entropy", words) && !IsAmong("cross", words)) return false;
  return std::ranges::none_of(words, [](std::string_view word) { return IsAmong(word, kMayRise); });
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

TensorMeaning MeaningOfTensor(std::string_view name, int role) {
  TensorMeaning meaning = {.name = name, .role = static_cast<v1::TensorRole>(role)};
  meaning.probe = absl::ConsumeSuffix(&meaning.name, kProbeSuffix);
  const bool named_gradient = meaning.name.ends_with("/grad");
  if (role == v1::TENSOR_ROLE_OTHER) {
    if (named_gradient) meaning.role = v1::TENSOR_ROLE_GRADIENT;
    if (meaning.name.ends_with("/output")) meaning.role = v1::TENSOR_ROLE_ACTIVATION;
  }
  if (meaning.role == v1::TENSOR_ROLE_WEIGHT) meaning.phase = v1::PHASE_UPDATE;
  if (meaning.role != v1::TENSOR_ROLE_GRADIENT) return meaning;

  meaning.phase = v1::PHASE_BACKWARD;
  if (!named_gradient) return meaning;
  // "fc/output.0/grad" and "output/grad" are of outputs. "output.weight/grad" is a parameter's.
  const std::string_view owner = absl::StripSuffix(meaning.name, "/grad");
  meaning.of_output = absl::StrContains(owner, "/output") ||
                      (owner.starts_with("output") && !absl::StrContains(owner, "weight") &&
                       !absl::StrContains(owner, "bias"));
  if (!meaning.of_output) meaning.phase = v1::PHASE_REDUCED;
  return meaning;
}

Harm HarmOf(const TensorMeaning& meaning, uint64_t nan_count, uint64_t pos_inf_count,
            uint64_t neg_inf_count, bool step_skipped) {
  if (step_skipped && meaning.role == v1::TENSOR_ROLE_GRADIENT) return Harm::kNone;
  if (nan_count > 0 || pos_inf_count > 0) return Harm::kCertain;
  if (neg_inf_count == 0) return Harm::kNone;
  return meaning.phase == v1::PHASE_FORWARD ? Harm::kDoubtful : Harm::kCertain;
}

std::string_view PhaseName(v1::Phase phase) {
  switch (phase) {
    case v1::PHASE_LOSS:
      return "loss";
    case v1::PHASE_BACKWARD:
    case v1::PHASE_REDUCED:
      return "backward pass";
    case v1::PHASE_UPDATE:
      return "weight update";
    default:
      return "forward pass";
  }
}

}  // namespace outfeed::watchdog
