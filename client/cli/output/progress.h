// For commands that may take minutes.

#ifndef OUTFEED_CLIENT_CLI_OUTPUT_PROGRESS_H_
#define OUTFEED_CLIENT_CLI_OUTPUT_PROGRESS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace outfeed::cli {

// From now on the first SIGINT or SIGTERM only makes WasInterrupted true. A second ends the
// process.
void CatchInterruptions();
bool WasInterrupted();

// Shows progress on standard error: at a terminal as one line that is redrawn, and elsewhere as a
// line every ten seconds, if it has changed. A short task shows none.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine() { Clear(); }

  // Cheap to call often.
  void Show(absl::FunctionRef<std::string()> text);
  // Before anything else is printed.
  void Clear();

 private:
  const bool at_terminal_;
  absl::Time next_;
  std::string shown_;
};

// "1 point", "12,500 points".
std::string Counted(uint64_t count, std::string_view singular, std::string_view plural = "");

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_OUTPUT_PROGRESS_H_
