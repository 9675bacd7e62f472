#ifndef OUTFEED_DECODER_FRAME_H_
#define OUTFEED_DECODER_FRAME_H_

#include <cmath>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "decoder/emissions.h"
#include "decoder/frame_kernels.h"

namespace outfeed::ctc {

// The log-probabilities of one frame, whatever the kind and dtype of the emissions. A search needs
// few of them, so they are worked out on demand from the values, which stay where they are.
// One thread at a time may use it.
class Frame {
 public:
  // Moves to a frame of `emissions`, and checks its values. Errors call it frame `number`.
  absl::Status Load(const Emissions& emissions, int64_t index, int64_t number);

  double LogProb(int32_t label) const {
    return ToLogProb(floats_.empty() ? doubles_[label] : floats_[label]);
  }

  double best_log_prob() const { return best_log_prob_; }

  // The first of the most probable classes.
  int32_t BestClass() const;

  // The classes whose log-probability is at least `floor`, in order, perhaps with some that miss it
  // by a rounding error. The next call overwrites them.
  std::span<const int32_t> ClassesAbove(double floor) const;

 private:
  double ToLogProb(double value) const {
    return kind_ == EmissionKind::kProbs ? std::log(value) : (value - offset_) - log_sum_;
  }

  bool Allows(double value) const;
  absl::Status DescribeFault(int64_t number) const;

  const FrameKernels& kernels_ = BestFrameKernels();
  EmissionKind kind_ = EmissionKind::kLogits;
  // The values are `floats_`, or `doubles_` if that is empty.
  std::span<const float> floats_;
  std::span<const double> doubles_;
  double max_ = 0;
  // Subtracted one after the other: a large offset would swallow the sum's digits.
  double offset_ = 0;
  double log_sum_ = 0;
  double best_log_prob_ = 0;

  // For values that must be widened or aligned.
  std::vector<float> float_copy_;
  std::vector<double> double_copy_;
  mutable std::vector<int32_t> selected_;
};

// Says whether to give up. An empty one never does.
using CancelCheck = std::function<bool()>;

// CANCELLED if it says so.
inline absl::Status CheckLive(const CancelCheck& cancelled) {
  return cancelled && cancelled() ? absl::CancelledError("decoding was cancelled")
                                  : absl::OkStatus();
}

// Calls `visit` with each frame in turn, up to the first bad one or until cancelled. Errors number
// the frames from `first_number`.
absl::Status ForEachFrame(const Emissions& emissions, const CancelCheck& cancelled,
                          absl::FunctionRef<void(const Frame&)> visit, int64_t first_number = 0);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_FRAME_H_
