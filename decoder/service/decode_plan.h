#ifndef OUTFEED_DECODER_SERVICE_DECODE_PLAN_H_
#define OUTFEED_DECODER_SERVICE_DECODE_PLAN_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "decoder/emissions.h"
#include "decoder/frame.h"
#include "decoder/language/text_scorer.h"
#include "decoder/path.h"
#include "decoder/search.h"
#include "decoder/service/format.h"
#include "outfeed/v1/ctc.pb.h"

namespace outfeed::ctc {

// How one request is to be decoded: its DecodeOptions, checked and completed from its model.
// Immutable, so the rows of a batch share it.
class DecodePlan {
 public:
  static absl::StatusOr<DecodePlan> Create(Format format, const v1::DecodeOptions& options);

  const Format& format() const { return format_; }
  int32_t top_paths() const { return top_paths_; }

  // Whether a search of so many frames, and results that span so many, are within the limits.
  absl::Status CheckSize(int64_t searched_frames, int64_t result_frames) const;

  // It borrows from the plan, which may move meanwhile.
  std::unique_ptr<Search> NewSearch() const;

  // Decodes one whole input.
  absl::StatusOr<std::vector<Path>> Run(const Emissions& emissions,
                                        const CancelCheck& cancelled) const;

 private:
  explicit DecodePlan(Format format) : format_(std::move(format)) {}

  absl::Status PrepareBeamSearch(const v1::DecodeOptions& options);

  Format format_;
  v1::DecodeMethod method_ = v1::DECODE_METHOD_BEAM;
  int32_t beam_width_ = 16;
  int32_t top_paths_ = 1;
  bool rescore_ = false;
  Pruning pruning_;
  // Null if only the emissions count.
  std::unique_ptr<const TextScorer> scorer_;
};

// Steps `search` through the frames, which errors number from `first_number`. Fails at a bad frame,
// if cancelled, or if the search comes to hold too much memory.
absl::Status FeedFrames(Search& search, const Emissions& emissions, const CancelCheck& cancelled,
                        int64_t first_number = 0);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_DECODE_PLAN_H_
