// What a command that changes a run prints.

#ifndef OUTFEED_CLIENT_CLI_COMMANDS_CONFIRMATION_H_
#define OUTFEED_CLIENT_CLI_COMMANDS_CONFIRMATION_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/command.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/base/json.h"
#include "formats/text/quote.h"

namespace outfeed::cli {

inline absl::Status Confirm(const Context& context, std::string_view sentence,
                            const Json::Members& json) {
  PrintLine(context.json ? Json::Object(json).text() : Printable(sentence));
  return absl::OkStatus();
}

// Another command for the same server, as a shell takes it.
inline std::string CommandFor(const Context& context, std::vector<std::string> words) {
  if (!context.server.empty()) words.insert(words.end(), {"--server", context.server});
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("/_-.:,~+@").find(c) != std::string_view::npos;
  };
  std::string line = "outfeed";
  for (const std::string& word : words) {
    if (std::ranges::all_of(word, is_plain) && !word.starts_with('~')) {
      absl::StrAppend(&line, " ", word);
    } else {
      absl::StrAppend(&line, " '", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
    }
  }
  return line;
}

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMMANDS_CONFIRMATION_H_
