#ifndef OUTFEED_DECODER_EMISSIONS_H_
#define OUTFEED_DECODER_EMISSIONS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "tensor/dtype.h"
#include "tensor/tensor_view.h"

namespace outfeed::ctc {

// The numbers are those of outfeed.v1.EmissionKind.
enum class EmissionKind { kLogits = 1, kLogProbs = 2, kProbs = 3 };

// A model's output for one input: for each frame, a value for each class. It borrows the values,
// and does not look at them.
class Emissions {
 public:
  // Fails unless `tensor` is [frames, classes] in a float dtype, with at least one class.
  static absl::StatusOr<Emissions> Create(const TensorView& tensor, EmissionKind kind);

  DType dtype() const { return dtype_; }
  EmissionKind kind() const { return kind_; }
  int64_t frames() const { return frames_; }
  int64_t classes() const { return classes_; }

  std::span<const std::byte> FrameBytes(int64_t frame) const {
    return {data_ + frame * stride_bytes_, frame_bytes_};
  }

 private:
  friend class EmissionBatch;

  Emissions(const TensorView& tensor, EmissionKind kind);

  DType dtype_;
  EmissionKind kind_;
  int64_t frames_;
  int64_t classes_;
  const std::byte* data_;
  size_t frame_bytes_;
  size_t stride_bytes_;
};

enum class BatchLayout { kBatchMajor, kTimeMajor };

// The emissions of several inputs, padded to one length. It borrows the values.
class EmissionBatch {
 public:
  // Fails unless `tensor` has three dimensions, a float dtype and at least one class.
  static absl::StatusOr<EmissionBatch> Create(const TensorView& tensor, EmissionKind kind,
                                              BatchLayout layout);

  int64_t rows() const { return rows_; }
  int64_t frames() const { return first_row_.frames(); }
  int64_t classes() const { return first_row_.classes(); }

  // The first `length` frames of a row, in place. Fails if there are not so many.
  absl::StatusOr<Emissions> Row(int64_t row, int64_t length) const;

 private:
  EmissionBatch(const TensorView& tensor, EmissionKind kind, BatchLayout layout);

  Emissions first_row_;
  int64_t rows_;
  size_t row_stride_bytes_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_EMISSIONS_H_
