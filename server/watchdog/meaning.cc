#include "server/watchdog/meaning.h"

#include <algorithm>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace outfeed::watchdog {
namespace {

using Words = absl::InlinedVector<std::string_view, 8>;

// Right after "loss", these name something about a loss instead.
constexpr std::string_view kAfterLoss[] = {
    "scale", "scaler", "scaling", "weight", "weights", "coef",  "coeff", "coefficient", "factor",
    "std",   "var",    "time",    "count",  "ratio",   "delta", "best",  "min",         "grad"};
// Anywhere before it, these name a record, which often starts at infinity.
constexpr std::string_view kBeforeLoss[] = {"best", "min", "lowest", "prev", "previous"};
constexpr std::string_view kMayRise[] = {
    "val",     "valid",       "validation", "eval",    "evaluation", "test",
    "dev",     "kl",          "kld",        "aux",     "reg",        "z",
    "commit",  "commitment",  "vq",         "balance", "policy",     "actor",
    "critic",  "value",       "q",          "qf",      "td",         "alpha",
    "pg",      "vf",          "d",          "g",       "disc",       "discriminator",
    "gen",     "generator",   "adv",        "gan",     "dloss",      "fm",
    "penalty", "adversarial", "router"};

Words WordsOf(std::string_view name) {
  Words words;
  size_t begin = 0;
  for (size_t i = 0; i <= name.size(); ++i) {
    const bool letter = i < name.size() && absl::ascii_isalpha(name[i]);
    if (letter && !(i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1]))) {
      continue;
    }
    if (i > begin) words.push_back(name.substr(begin, i - begin));
    begin = letter ? i : i + 1;
  }
  return words;
}

bool IsAmong(std::string_view word, std::span<const std::string_view> choices) {
  return std::ranges::any_of(
      choices, [&](std::string_view choice) { return absl::EqualsIgnoreCase(word, choice); });
}

}  // namespace

bool HasWord(std::string_view name, std::string_view word) { return IsAmong(word, WordsOf(name)); }

bool LooksLikeLoss(std::string_view name) {
  // Every name of every batch comes here, and few get further.
  if (!absl::StrContains(name, "oss") && !absl::StrContains(name, "OSS")) return false;
  if (name.starts_with("system/") || name.starts_with("watch/")) return false;
  const Words words = WordsOf(name);
  for (size_t i = 0; i < words.size(); ++i) {
    if (IsAmong(words[i], kBeforeLoss)) return false;
    const bool loss = absl::EndsWithIgnoreCase(words[i], "loss")
                          ? !absl::EqualsIgnoreCase(words[i], "gloss")
                          : absl::EqualsIgnoreCase(words[i], "losses");
    if (loss) return i + 1 == words.size() || !IsAmong(words[i + 1], kAfterLoss);
  }
  return false;
}

bool ShouldFall(std::string_view name) {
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
