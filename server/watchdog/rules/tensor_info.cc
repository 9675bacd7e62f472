#include "server/watchdog/rules/tensor_info.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace outfeed::watchdog {
namespace {

// For a tensor that was logged with no phase: by hand, or by an earlier release.
TensorInfo InferFromName(std::string_view name, v1::TensorRole role) {
  TensorInfo info = {.name = name, .role = role, .phase = v1::PHASE_FORWARD};
  info.probe = absl::ConsumeSuffix(&info.name, kProbeSuffix);
  const bool named_gradient = info.name.ends_with("/grad");
  if (role == v1::TENSOR_ROLE_OTHER) {
    if (named_gradient) info.role = v1::TENSOR_ROLE_GRADIENT;
    if (info.name.ends_with("/output")) info.role = v1::TENSOR_ROLE_ACTIVATION;
  }
  if (info.role == v1::TENSOR_ROLE_WEIGHT) info.phase = v1::PHASE_UPDATE;
  if (info.role != v1::TENSOR_ROLE_GRADIENT) return info;

  info.phase = v1::PHASE_BACKWARD;
  if (!named_gradient) return info;
  // "fc/output.0/grad" and "output/grad" are of outputs. "output.weight/grad" is a parameter's.
  const std::string_view owner = absl::StripSuffix(info.name, "/grad");
  info.of_output = absl::StrContains(owner, "/output") ||
                   (owner.starts_with("output") && !absl::StrContains(owner, "weight") &&
                    !absl::StrContains(owner, "bias"));
  if (!info.of_output) info.phase = v1::PHASE_REDUCED;
  return info;
}

}  // namespace

TensorInfo InfoOf(TensorInfo logged, NonFinite non_finite) {
  TensorInfo info = logged;
  if (logged.phase == v1::PHASE_UNSPECIFIED) {
    info = InferFromName(logged.name, logged.role);
  } else if (logged.probe) {
    absl::ConsumeSuffix(&info.name, kProbeSuffix);
  }
  if (non_finite.step_skipped && info.role == v1::TENSOR_ROLE_GRADIENT) return info;
  if (non_finite.neg_inf) {
    info.harm = info.phase == v1::PHASE_FORWARD ? Harm::kDoubtful : Harm::kCertain;
  }
  if (non_finite.nan_or_pos_inf) info.harm = Harm::kCertain;
  return info;
}

TensorInfo InfoOf(std::string_view series, const v1::TensorRecord& record) {
  const v1::TensorSummary& summary = record.summary();
  return InfoOf({series, record.role(), record.phase(), record.probe(), record.of_output()},
                {summary.nan_count() > 0 || summary.pos_inf_count() > 0,
                 summary.neg_inf_count() > 0, record.step_skipped()});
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
