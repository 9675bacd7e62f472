// The options of Client's queries. In a pattern, * stands for any text and ? for one character.

#ifndef OUTFEED_CLIENT_CPP_READING_QUERY_OPTIONS_H_
#define OUTFEED_CLIENT_CPP_READING_QUERY_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "outfeed/v1/query.pb.h"
#include "outfeed/v1/run.pb.h"

namespace outfeed {

// A run must meet every condition given.
struct RunFilter {
  std::string project;
  std::string name_pattern;
  // Any of these.
  std::vector<v1::RunState> states;
  // All of these.
  std::vector<std::string> tags;
  // A key may be a dotted path into nested objects. A value is JSON, or else a string.
  std::map<std::string, std::string> config;
};

struct SeriesFilter {
  v1::SeriesKind kind = v1::SERIES_KIND_SCALAR;
  std::string name_pattern;
};

// Chooses among the points of a series. By default: all ranks, and all that is not superseded.
// Ranges include both ends.
struct PointSelection {
  std::optional<uint32_t> rank;
  // Only this attempt, superseded or not.
  std::string attempt_id;
  std::optional<int64_t> first_step;
  std::optional<int64_t> last_step;
  std::optional<int64_t> epoch;
  std::optional<absl::Time> first_time;
  std::optional<absl::Time> last_time;
  // As in v1::Selection.
  std::vector<std::string> log_ids;
};

struct AverageOptions {
  // The window: each rank's last so many points of each name. 0 means all.
  uint64_t last = 0;
  PointSelection selection;
  // Overrides, by name, the rule that the word "time" means a last value and the word "image" is
  // skipped.
  std::map<std::string, v1::AverageRule> rules;
  bool include_system = false;
  // Also what was logged before the last ClearAverage.
  bool include_cleared = false;
};

struct ChartOptions {
  // The most buckets in a chart, up to 10,000.
  uint32_t buckets = 1000;
  PointSelection selection;
};

enum class ChartRanks { kMerged, kSplit };

struct TensorStatsOptions {
  PointSelection selection;
  std::string name_pattern;
  // Quantiles need them.
  bool include_histograms = true;
};

struct TensorChartOptions {
  // These tensors; or if there are none, all that match `name_pattern`.
  std::vector<std::string> names;
  std::string name_pattern;
  uint32_t buckets = 100;
  PointSelection selection;
  bool include_histograms = false;
};

struct CtcExampleOptions {
  // At most 20.
  uint32_t limit = 20;
  // The examples are those of the highest step chosen.
  PointSelection selection;
};

struct TailOptions {
  // If there are none, all names but those under "system/".
  std::vector<std::string> name_patterns;
  // From the previous reply. If empty, the reply holds each rank's `last` points of each name, or
  // begins at the run's first point if `from_start`.
  std::string cursor;
  uint32_t last = 10;
  bool from_start = false;
  // How long to wait if there is nothing new, up to 30 seconds.
  absl::Duration wait;
};

// Whether a run that is deleted can be brought back.
enum class DeleteMode { kUndoable, kPurge };

struct UndeleteOptions {
  // v1::DeletedRun::id. By default the latest deletion of a run of that name.
  std::string id;
  // For when another run has taken the name.
  std::string new_name;
};

// Whether new rules replace a run's own, or are laid over them.
enum class RuleChange { kReplace, kMerge };

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_READING_QUERY_OPTIONS_H_
