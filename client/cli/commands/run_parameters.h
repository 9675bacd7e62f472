// Parameters that several commands share.

#ifndef OUTFEED_CLIENT_CLI_COMMANDS_RUN_PARAMETERS_H_
#define OUTFEED_CLIENT_CLI_COMMANDS_RUN_PARAMETERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/command.h"
#include "client/cpp/reading/query_options.h"

namespace outfeed::cli {

inline Parameter RunArgument(std::string& run) {
  return Argument("RUN", "The run, as project/name; an earlier one of a name has ~N", Into(run));
}

// `parameters`, followed by the options that choose among points.
inline std::vector<Parameter> WithSelection(std::vector<Parameter> parameters,
                                            PointSelection& selection) {
  const Setter one_step = [&selection](std::string_view word) {
    absl::Status status = Into(selection.first_step)(word);
    selection.last_step = selection.first_step;
    return status;
  };
  parameters.insert(
      parameters.end(),
      {
          Option("--rank", "R", "Only this rank", Into(selection.rank)),
          Option("--attempt", "ID", "Only this attempt, even where a later one supersedes it",
                 Into(selection.attempt_id)),
          Option("--epoch", "E", "Only this epoch", Into(selection.epoch, int64_t{0})),
          Option("--first-step", "S", "Only from this step on", Into(selection.first_step)),
          Option("--last-step", "S", "Only up to this step", Into(selection.last_step)),
          Option("--step", "S", "Only this step", one_step)
              .Excludes("--epoch")
              .Excludes("--first-step")
              .Excludes("--last-step"),
          Option(
              "--since", "TIME",
              "Only from this time on, such as 2026-01-31T14:05 (UTC unless it has a zone) or 15m "
              "(ago)",
              Into(selection.first_time)),
          Option("--until", "TIME", "Only up to this time", Into(selection.last_time)),
      });
  return parameters;
}

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMMANDS_RUN_PARAMETERS_H_
