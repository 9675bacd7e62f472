// Standard output and standard error.

#ifndef OUTFEED_CLIENT_CLI_OUTPUT_TERMINAL_H_
#define OUTFEED_CLIENT_CLI_OUTPUT_TERMINAL_H_

#include <string_view>

#include "absl/status/status.h"

namespace outfeed::cli {

// Prints `line` as it is, so users' text in it must have been through Printable or Json.
void PrintLine(std::string_view line = "");

// Prints "outfeed: MESSAGE" to standard error, with control characters escaped.
void PrintNotice(std::string_view message);

// Fails if anything printed so far could not be written.
absl::Status FlushOutput();

// The width of the terminal, or 100 if the output goes elsewhere.
int TerminalColumns();

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_OUTPUT_TERMINAL_H_
