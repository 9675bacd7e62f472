// What a series is to the watchdog, as its name and role tell.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_

#include <cstdint>
#include <string_view>

#include "outfeed/v1/watchdog.pb.h"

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

inline constexpr std::string_view kProbeSuffix = "/probe";

struct TensorMeaning {
  // Without kProbeSuffix.
  std::string_view name;
  // It holds only the least and the greatest value of the tensor that it stands for.
  bool probe = false;
  // A tensor of no stated role takes one from a name that ends in "/grad" or "/output".
  v1::TensorRole role = v1::TENSOR_ROLE_OTHER;
  v1::Phase phase = v1::PHASE_FORWARD;
  // The gradient of a module's output, whose size says little: it shrinks as batches grow.
  bool of_output = false;
};

TensorMeaning MeaningOfTensor(std::string_view name, int role);

enum class Harm {
  // All is finite, or it is an overflow that a loss scaler skipped.
  kNone,
  // -Inf alone in the forward pass: an attention mask, or else the logarithm of zero.
  kDoubtful,
  kCertain,
};

Harm HarmOf(const TensorMeaning& meaning, uint64_t nan_count, uint64_t pos_inf_count,
            uint64_t neg_inf_count, bool step_skipped);

// "forward pass".
std::string_view PhaseName(v1::Phase phase);

// How far `to` lies after `from`. Steps span all of int64, so it may not fit one.
inline double StepsBetween(int64_t from, int64_t to) {
  return from <= to ? static_cast<double>(static_cast<uint64_t>(to) - from)
                    : -static_cast<double>(static_cast<uint64_t>(from) - to);
}

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_SERIES_NAMES_H_
