// The largest input that is taken. outfeed.v1.DecodeLimits describes each.

#ifndef OUTFEED_DECODER_SERVICE_LIMITS_H_
#define OUTFEED_DECODER_SERVICE_LIMITS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace outfeed::ctc {

struct Limit {
  int64_t most;
  std::string_view what;
  std::string_view way_out;

  // A double, so that a product of sizes cannot overflow.
  absl::Status Check(double amount) const;
};

inline constexpr Limit kFramesLimit = {1'000'000, "the number of frames", "split the input"};
inline constexpr Limit kClassesLimit = {1 << 18, "the number of classes",
                                        "check that classes are the last dimension"};
inline constexpr Limit kBeamWidthLimit = {10'000, "beam_width", "use a narrower beam"};
inline constexpr Limit kRowsLimit = {1 << 16, "the number of rows", "split the batch"};
inline constexpr Limit kSearchLimit = {20'000'000'000, "frames times classes times beam_width",
                                       "use a narrower beam, or split the input"};
inline constexpr Limit kResultLimit = {10'000'000, "frames times top_paths",
                                       "ask for fewer paths, or split the input"};
inline constexpr Limit kAlignmentLimit = {250'000'000, "frames times labels", "split the input"};
inline constexpr Limit kTranscriptLimit = {kFramesLimit.most, "the length of a transcript",
                                           "split the input"};
inline constexpr Limit kHotwordBytesLimit = {1 << 18, "the size of the hotwords in bytes",
                                             "send fewer, or give the model a lexicon"};

// This one is reached during the search, at about a gigabyte. Most inputs of the same size stay far
// below it.
inline constexpr Limit kSearchNodesLimit = {
    40'000'000, "the number of entries that the beam holds",
    "set settle_frames, use a narrower beam, or split the input"};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_LIMITS_H_
