// Shell completion. The shells' scripts know nothing of the commands: they ask the program, which
// answers from the same Usages that parse the command line.

#ifndef OUTFEED_CLIENT_CLI_COMPLETION_H_
#define OUTFEED_CLIENT_CLI_COMPLETION_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cli/command.h"

namespace outfeed::cli {

// The first argument with which a script asks.
inline constexpr std::string_view kCompleteWord = "__complete";

// The names that match a pattern: of the series of `run`, or of the runs if that is empty.
using NameLister =
    absl::FunctionRef<std::vector<std::string>(const std::string& run, const std::string& pattern)>;

// `words` follow the program's name, and the last is the one being typed. Gives the line "files" or
// "folders" if the shell should list those, and otherwise "words" and a line for each candidate,
// with a tab before any description. The options of `program` are set before `list_names` is
// called.
std::vector<std::string> Completions(const Usage& program, std::span<const Usage> commands,
                                     std::span<const std::string> words, NameLister list_names);

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMPLETION_H_
