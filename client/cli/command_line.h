#ifndef OUTFEED_CLIENT_CLI_COMMAND_LINE_H_
#define OUTFEED_CLIENT_CLI_COMMAND_LINE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/command.h"

namespace outfeed::cli {

// Calls the setters of `program`, whose parameters may come before or after the command, and of the
// command that `arguments` name, and returns that command's index. Returns nothing after printing
// the help or the version. Every failure is a UsageError.
absl::StatusOr<std::optional<size_t>> ParseCommandLine(const Usage& program,
                                                       std::string_view version,
                                                       std::span<const Usage> commands,
                                                       std::span<const char* const> arguments);

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMMAND_LINE_H_
