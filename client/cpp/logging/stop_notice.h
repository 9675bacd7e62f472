#ifndef OUTFEED_CLIENT_CPP_LOGGING_STOP_NOTICE_H_
#define OUTFEED_CLIENT_CPP_LOGGING_STOP_NOTICE_H_

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "outfeed/v1/writer.pb.h"

namespace outfeed {

inline std::string ShellWord(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("/_-.", c);
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

// What a writer tells its user of a request to stop, with a command that undoes it. Rank 0 speaks
// for all. So does the one at fault, since it may be the only one that logs.
inline std::optional<std::string> StopNotice(const v1::Writer& writer, const v1::Stop& stop) {
  if (writer.rank() != 0 && writer.rank() != stop.rank()) return std::nullopt;
  const std::string run = ShellWord(writer.run());
  std::string way_out = absl::StrCat("`outfeed stop ", run, " --clear` withdraws the request.");
  if (stop.rule() == "threshold") {  // A run may have several, so the name alone turns none off.
    way_out = absl::StrCat("`outfeed rules ", run, "` lists the thresholds that are set for it.");
  } else if (!stop.rule().empty()) {
    way_out = absl::StrCat("To turn the rule off, use `outfeed rules ", run, " ", stop.rule(),
                           " --action off`.");
  }
  return absl::StrCat(writer.run(), " is asked to stop", stop.reason().empty() ? "" : ": ",
                      absl::StripSuffix(stop.reason(), "."), ". ", way_out);
}

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_STOP_NOTICE_H_
