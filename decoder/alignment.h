// Scores and aligns label sequences that are already known. In each of these, the labels and
// `blank` must be classes of the emissions, and no label may be the blank.

#ifndef OUTFEED_DECODER_ALIGNMENT_H_
#define OUTFEED_DECODER_ALIGNMENT_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "decoder/emissions.h"
#include "decoder/frame.h"
#include "decoder/path.h"

namespace outfeed::ctc {

// The log-probability of `labels`, summed over all their alignments; kImpossible if there is none.
absl::StatusOr<double> ScoreLabels(const Emissions& emissions, std::span<const int32_t> labels,
                                   int32_t blank, const CancelCheck& cancelled = {});

// Gives each path that exact log-probability, moves its score by as much, and ranks them again.
absl::Status Rescore(const Emissions& emissions, int32_t blank, std::vector<Path>& paths,
                     const CancelCheck& cancelled = {});

// The most probable alignment of `labels`. Fails if there is none. It takes a byte of memory for
// each pair of a frame and a label.
absl::StatusOr<Path> AlignLabels(const Emissions& emissions, std::span<const int32_t> labels,
                                 int32_t blank, const CancelCheck& cancelled = {});

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_ALIGNMENT_H_
