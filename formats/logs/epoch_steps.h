#ifndef OUTFEED_FORMATS_LOGS_EPOCH_STEPS_H_
#define OUTFEED_FORMATS_LOGS_EPOCH_STEPS_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "formats/logs/row_source.h"

namespace outfeed::logs {

// Tells whether a log counts its steps within each epoch, and then restores global ones.
class EpochSteps {
 public:
  explicit EpochSteps(std::optional<int64_t> steps_per_epoch) : given_(steps_per_epoch) {}

  // To be called for every row of training, in order, before the methods below. Neither number
  // may be negative.
  void See(int64_t epoch, int64_t step, const Row& row) {
    if (rows_ == 0) first_step_ = step;
    if (rows_ > 0 && epoch == last_epoch_ && step > last_step_ && stride_ == 0) {
      stride_ = step - last_step_;
    }
    if (rows_ > 0 && epoch > last_epoch_) {
      if (goes_on_ + starts_over_ == 0) first_epochs_largest_ = largest_;
      ++(step > last_step_ ? goes_on_ : starts_over_);
      if (epoch - 1 == last_epoch_ && step != first_step_ && !drop_) drop_ = last_step_ - step;
    }
    ++rows_;
    last_epoch_ = epoch;
    last_step_ = step;
    largest_ = std::max(largest_, step);
    from_zero_ |= step == 0;
    lowest_epoch_ = std::min(lowest_epoch_, epoch);
    if (row.form != Row::Form::kPlain) form_ = row.form;
    stated_ = std::max(stated_, row.steps_in_epoch);
  }

  bool within_epoch() const {
    if (rows_ == 0 || given_) return rows_ > 0;
    // A count that begins anew in a later epoch is not the global one.
    if (starts_over_ + goes_on_ == 0 && stated_ > 0 && last_epoch_ > 1 && first_step_ <= stride_) {
      return true;
    }
    // Evaluations that are numbered apart from training go back too, but then steps keep growing.
    if (form_ == Row::Form::kPlain) {
      return starts_over_ > goes_on_ && largest_ / 2 < std::max<int64_t>(first_epochs_largest_, 1);
    }
    if (starts_over_ + goes_on_ > 0) return starts_over_ > 0;
    // mmcv's runners differ in this, and only the numbers tell.
    return form_ == Row::Form::kStepWithinEpoch || rows_ == 1 || first_step_ <= stride_;
  }

  // Unless it is known, this is the least that the log allows.
  int64_t steps_per_epoch() const {
    if (is_length_known()) return given_.value_or(stated_);
    int64_t least = largest_ + (from_zero_ && largest_ < INT64_MAX ? 1 : 0);
    // Where every tenth global step is logged, 10, 20, 5, 15 shows that an epoch has 25.
    if (int64_t length = 0; drop_ && !__builtin_add_overflow(*drop_, stride_, &length)) {
      least = std::max(least, length);
    }
    return least;
  }
  bool is_length_known() const { return given_ || (stated_ > 0 && stated_ >= largest_); }

  // Epochs count from 1, unless there is an epoch 0.
  int64_t first_epoch() const { return std::min<int64_t>(lowest_epoch_, 1); }
  bool has_first_epoch() const { return lowest_epoch_ <= 1; }

  // Nothing if it would pass 64 bits.
  std::optional<int64_t> Global(int64_t epoch, int64_t step) const {
    int64_t global = 0;
    if (__builtin_mul_overflow(epoch - first_epoch(), steps_per_epoch(), &global) ||
        __builtin_add_overflow(global, step, &global)) {
      return std::nullopt;
    }
    return global;
  }

 private:
  const std::optional<int64_t> given_;
  int64_t rows_ = 0;
  int64_t first_step_ = 0;
  int64_t stride_ = 0;
  // By how much the step fell at the first epoch that did not begin as the log does.
  std::optional<int64_t> drop_;
  int64_t last_epoch_ = 0;
  int64_t last_step_ = 0;
  int64_t largest_ = 0;
  int64_t first_epochs_largest_ = 0;
  int64_t stated_ = 0;
  bool from_zero_ = false;
  Row::Form form_ = Row::Form::kPlain;
  int64_t lowest_epoch_ = INT64_MAX;
  // How many epochs began so.
  int64_t goes_on_ = 0;
  int64_t starts_over_ = 0;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_EPOCH_STEPS_H_
