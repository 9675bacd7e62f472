// Hypotheses for people and for programs. The JSON has the field names of ctc.proto.

#ifndef OUTFEED_CLIENT_CLI_COMMANDS_DECODE_OUTPUT_H_
#define OUTFEED_CLIENT_CLI_COMMANDS_DECODE_OUTPUT_H_

#include <optional>
#include <span>
#include <string>

#include "absl/time/time.h"
#include "client/cli/command.h"
#include "client/cli/output/table.h"
#include "client/cpp/base/json.h"
#include "outfeed/v1/decode.pb.h"

namespace outfeed::cli {

struct HypothesisPrinter {
  // With it, times are also given in seconds.
  std::optional<absl::Duration> frame_duration;

  Parameter FrameDurationOption();

  Table Words(const v1::Hypothesis& hypothesis) const;
  Table Tokens(const v1::Hypothesis& hypothesis) const;
  Json ToJson(const v1::Hypothesis& hypothesis) const;
  Json ToJson(std::span<const v1::Hypothesis> hypotheses) const;
};

// The text, or the labels if there is no vocabulary. Control characters are still to be escaped.
std::string TextOrLabels(const v1::Hypothesis& hypothesis);

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMMANDS_DECODE_OUTPUT_H_
