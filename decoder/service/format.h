#ifndef OUTFEED_DECODER_SERVICE_FORMAT_H_
#define OUTFEED_DECODER_SERVICE_FORMAT_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "decoder/emissions.h"
#include "decoder/path.h"
#include "decoder/service/model_set.h"
#include "decoder/text/vocabulary.h"
#include "outfeed/v1/ctc.pb.h"

namespace outfeed::ctc {

// Makes the checks on a format that need no emissions, and returns their kind.
absl::StatusOr<EmissionKind> ResolveKind(const ModelSet& models, const v1::EmissionFormat& message);

// What the classes of a request's emissions mean: an EmissionFormat, checked and completed from its
// model. Immutable.
class Format {
 public:
  // `message` must have passed ResolveKind. Borrows from `models`.
  static absl::StatusOr<Format> Create(const ModelSet& models, const v1::EmissionFormat& message,
                                       int64_t classes);

  int32_t classes() const { return classes_; }
  // From 0.
  int32_t blank() const { return blank_; }
  // Either may be null.
  const Model* model() const { return model_; }
  const Vocabulary* vocabulary() const { return vocabulary_.get(); }

  // What one frame counts as in the limits on text: more than 1 only if tokens are very long.
  double FrameWeight() const {
    return vocabulary_ == nullptr ? 1 : std::max<size_t>(1, vocabulary_->max_piece_bytes() / 16);
  }

  // Checks a transcript, short of spelling its text.
  absl::Status Check(const v1::Transcript& transcript) const;
  absl::StatusOr<std::vector<int32_t>> LabelsOf(const v1::Transcript& transcript) const;

  void ToProto(const Path& path, v1::Hypothesis& hypothesis) const;
  void ToProto(std::span<const Path> paths,
               google::protobuf::RepeatedPtrField<v1::Hypothesis>& hypotheses) const;

 private:
  Format() = default;

  absl::Status ChooseVocabulary(const v1::Vocabulary& given);

  int32_t classes_ = 0;
  int32_t blank_ = 0;
  const Model* model_ = nullptr;
  std::shared_ptr<const Vocabulary> vocabulary_;
};

// One input with its format. It borrows the values from `tensor`.
struct Input {
  Emissions emissions;
  Format format;

  static absl::StatusOr<Input> Create(const ModelSet& models, const v1::Tensor& tensor,
                                      const v1::EmissionFormat& format);
};

// The view of a request's emissions, with an error that says when they were left out.
absl::StatusOr<TensorView> ViewOfEmissions(const v1::Tensor& tensor);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_FORMAT_H_
