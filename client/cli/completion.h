// Shell completion. The shells' scripts know nothing of the commands: they ask the program, which
// answers from the same Usages that parse the command line.

#ifndef OUTFEED_CLIENT_CLI_COMPLETION_H_
#define OUTFEED_CLIENT_CLI_COMPLETION_H_

#include <span>
#include <string_view>

#include "client/cli/command.h"
#include "client/cpp/reading/client.h"

namespace outfeed::cli {

// The first argument with which a script asks.
inline constexpr std::string_view kCompleteWord = "__complete";

// `words` follow the program's name, and the last is the one being typed. Prints "files" or
// "folders" if the shell should list those, and otherwise "words" and a line for each candidate,
// with a tab before any description. The setters of `program` must write to `options`.
void PrintCompletions(const Usage& program, std::span<const Usage> commands,
                      std::span<char* const> words, ClientOptions& options);

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMPLETION_H_
