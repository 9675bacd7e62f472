#ifndef OUTFEED_FORMATS_LOGS_IMPORT_REPORT_H_
#define OUTFEED_FORMATS_LOGS_IMPORT_REPORT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"

namespace outfeed::logs {

// What was left out of a log, and what was assumed about it. Its size is bounded.
class ImportReport {
 public:
  struct Skipped {
    // In the plural: "lines above the header".
    std::string what;
    uint64_t count = 0;
    // Where the first was, and why if `what` does not say.
    std::string first;
  };

  void Skip(std::string_view what, absl::FunctionRef<std::string()> where);
  // Keeps one of each.
  void Note(std::string_view text);

  // In the order in which they were first met.
  const std::vector<Skipped>& skipped() const { return skipped_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::vector<Skipped> skipped_;
  absl::flat_hash_map<std::string, size_t> places_;
  std::vector<std::string> notes_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_IMPORT_REPORT_H_
