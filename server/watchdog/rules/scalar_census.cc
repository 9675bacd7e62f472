#include "server/watchdog/rules/scalar_census.h"

#include "absl/hash/hash.h"

namespace outfeed::watchdog {
namespace {

// Twice what a run may store by default.
constexpr size_t kMaxScalars = 200'000;

}  // namespace

void ScalarCensus::BeginBatch() {
  if (series_.size() < kMaxScalars) return;
  // A job that puts the step into its names never logs the old ones again.
  std::vector<ScalarSeries> kept;
  absl::erase_if(entries_, [&](auto& entry) {
    const ScalarSeries& series = series_[entry.second.id];
    const bool goes = series.slot == ScalarSeries::kNoSlot;
    if (goes) --counts_[series.role];
    entry.second.id = kept.size();
    if (!goes) kept.push_back(series);
    return goes;
  });
  series_ = std::move(kept);
}

uint32_t ScalarCensus::IdOf(const Rules& rules, std::string_view name) {
  const auto [found, is_new] = entries_.try_emplace(absl::HashOf(name));
  Entry& entry = found->second;
  if (is_new) {
    entry.id = series_.size();
    series_.emplace_back();
  } else if (entry.loss_names_key == rules.loss_names_key()) {
    return entry.id;
  } else {
    --counts_[series_[entry.id].role];
  }
  entry.loss_names_key = rules.loss_names_key();
  ++counts_[series_[entry.id].role = rules.RoleOf(name)];
  return entry.id;
}

bool ScalarCensus::AddUnusual(ScalarSeries& series, int64_t step, double value) {
  if (!std::isfinite(value)) {
    if (series.bad_points == 0) {
      series.first_bad_step = step;
      series.first_bad_value = static_cast<float>(value);
    }
    series.bad_points += series.bad_points < std::numeric_limits<uint32_t>::max();
    return false;
  }
  series.most_bad_points = std::max(series.most_bad_points, std::exchange(series.bad_points, 0));
  if (series.role == ScalarRole::kLearningRate) {
    if (value > series.last_finite) warming_step_ = step;
    if (value >= 3 * series.last_finite && series.last_finite > 0) {
      rate_jump_ = {rate_step_, step, series.last_finite, value};
    }
    rate_step_ = step;
    has_restarted_ |= value > series.last_finite && series.last_finite < series.peak / 5;
    series.peak = static_cast<float>(std::clamp<double>(value, series.peak, 1e30));
    has_annealed_ |= value < series.peak / 5;
  }
  return true;
}

uint64_t ScalarCensus::SignsOfLife(ScalarRole role) const {
  using enum ScalarRole;
  if (role == kTotalLoss) return moves_[kGradientNorm] + moves_[kTotalLoss];
  const uint64_t signs =
      moves_[kGradientNorm] + points_[kTotalLoss] - zeros_[kTotalLoss] + moves_[kTrainingLoss];
  return role == kTrainingLoss ? signs : signs + moves_[kUnsteadyLoss];
}

uint64_t ScalarCensus::SignsOfFiniteWeights(const ScalarSeries& loss) const {
  using enum ScalarRole;
  // A norm that drops to 0 is that of batches with nothing to learn from.
  const uint64_t signs =
      moves_[kEvaluationLoss] + (moves_[kGradientNorm] > 0 ? zeros_[kGradientNorm] : 0);
  // One that has never been finite may be a placeholder, for a part of the job yet to begin.
  return signs + (loss.was_finite() ? SignsOfLife(loss.role)
                                    : SignsOfLife(kUnsteadyLoss) + moves_[kReward]);
}

void ScalarCensus::ForgetBadPoints() {
  for (ScalarSeries& series : series_) series.bad_points = 0;
}

bool ScalarCensus::LogsEpochs(ScalarRole role) const {
  return std::ranges::any_of(std::array{ScalarRole::kEvaluationLoss, ScalarRole::kEvaluationMetric},
                             [&](ScalarRole evaluation) {
                               return 2 * points_[evaluation] * count(role) >
                                      points_[role] * count(evaluation);
                             });
}

}  // namespace outfeed::watchdog
