// An import of a log that has been rewritten hides what earlier imports took from it, as a resume
// does. The cuts are kept with one of its writers, so they count only while that is shown.

#ifndef OUTFEED_SERVER_RUNS_IMPORT_CUTS_H_
#define OUTFEED_SERVER_RUNS_IMPORT_CUTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/runs/records.pb.h"
#include "server/runs/run_view.h"
#include "server/store/store.h"

namespace outfeed {

// Whether `id` is that of the import `whole`, or of a part of it.
inline bool IsOfImport(std::string_view id, std::string_view whole) {
  return !id.empty() && id.starts_with(whole) && (id == whole || id[whole.size()] == '.');
}

// It fills in the writers that are cut. Repeating it is harmless.
absl::Status AddImportCuts(Store& store, const RunView& run, std::string_view import_id,
                           storage::ImportCuts cuts);

// Those of one run and one kind of series.
class ImportCuts {
 public:
  static absl::StatusOr<ImportCuts> Read(Store& store, const RunView& run, int kind);

  bool empty() const { return by_name_.empty(); }

  // The step from which the writer's records of this name are hidden.
  std::optional<int64_t> From(std::string_view name, const WriterInfo& writer) const;

 private:
  struct Cut {
    // An index into `slots_`.
    size_t writers = 0;
    uint32_t rank = 0;
    int64_t first_step = 0;
  };

  std::vector<std::vector<uint64_t>> slots_;
  absl::flat_hash_map<std::string, std::vector<Cut>> by_name_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_IMPORT_CUTS_H_
