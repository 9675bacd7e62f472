#ifndef OUTFEED_FORMATS_LOGS_EPOCH_STEPS_H_
#define OUTFEED_FORMATS_LOGS_EPOCH_STEPS_H_

#include <algorithm>
#include <cstdint>
#include <optional>

namespace outfeed::logs {

// Restores global steps in a log that counts steps from 1 in each epoch.
class EpochSteps {
 public:
  explicit EpochSteps(std::optional<int64_t> steps_per_epoch) : given_(steps_per_epoch) {}

  // To be called for every row, in order, before the methods below.
  void See(int64_t epoch, int64_t step) {
    if (rows_ == 0) first_step_ = step;
    if (rows_ == 1 && step > first_step_) first_stride_ = step - first_step_;
    if (rows_ > 0 && epoch > last_epoch_) (step > last_step_ ? goes_on_ : starts_over_) = true;
    ++rows_;
    last_epoch_ = epoch;
    last_step_ = step;
    largest_ = std::max(largest_, step);
    first_epoch_ = std::min(first_epoch_, epoch);
  }

  // mmcv's runners differ in this, and only the numbers tell. A log that lies within one epoch is
  // told by whether its steps begin at the beginning.
  bool looks_global() const {
    if (starts_over_ || goes_on_) return !starts_over_;
    return rows_ > 1 && first_step_ > first_stride_;
  }

  bool empty() const { return rows_ == 0; }
  int64_t first_epoch() const { return first_epoch_; }
  int64_t steps_per_epoch() const { return given_.value_or(largest_); }

  // Nothing if it would pass 64 bits.
  std::optional<int64_t> Global(int64_t epoch, int64_t step) const {
    int64_t global = 0;
    if (__builtin_mul_overflow(epoch - first_epoch_, steps_per_epoch(), &global) ||
        __builtin_add_overflow(global, step, &global)) {
      return std::nullopt;
    }
    return global;
  }

 private:
  const std::optional<int64_t> given_;
  int64_t rows_ = 0;
  int64_t first_step_ = 0;
  int64_t first_stride_ = 0;
  int64_t last_epoch_ = 0;
  int64_t last_step_ = 0;
  int64_t largest_ = 0;
  // Epochs count from 1, unless there is an epoch 0.
  int64_t first_epoch_ = 1;
  bool goes_on_ = false;
  bool starts_over_ = false;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_EPOCH_STEPS_H_
