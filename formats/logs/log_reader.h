#ifndef OUTFEED_FORMATS_LOGS_LOG_READER_H_
#define OUTFEED_FORMATS_LOGS_LOG_READER_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/encoding.h"
#include "formats/logs/import_report.h"
#include "formats/logs/log_sink.h"

namespace outfeed::logs {

enum class LogFormat { kCsv, kJson, kEvents, kPrinted };

// What to make of a series whose steps go back.
enum class Repeats { kKeep, kRestart };

struct LogFile {
  std::filesystem::path path;
  // What messages call it.
  std::string name;
  // Where it lies below the folder that is read, such as "train/". Often empty.
  std::string subfolder;
  // In an MLflow run, whose folders of metrics and of parameters do not count as subfolders.
  enum class Holds { kUnknown, kMetric, kParameter } holds = Holds::kUnknown;
};

struct LogOptions {
  // Recognised if absent.
  std::optional<LogFormat> format;
  TextEncoding encoding;
  // Goes before every name.
  std::string prefix;
  // For values that the log leaves unnamed, in their order.
  std::vector<std::string> names;
  // In place of "step".
  std::string step_column;
  // Their text goes before each row's names, as in "val/"; but "rank" gives their rank.
  std::vector<std::string> split_columns;
  // A point or a comma. Only with it can numbers have thousands separators.
  char decimal_mark = 0;
  // In a text log. If absent, it is told from the steps, or the log is refused.
  std::optional<Repeats> repeats;
  // For logs that count steps within the epoch. By default the largest such step.
  std::optional<int64_t> steps_per_epoch;
  // Of points that state none.
  uint32_t rank = 0;
  // Reports what is damaged, instead of failing.
  bool skip_damaged = false;
  // The log is still being written, so an unfinished last line is left for later.
  bool growing = false;
  // Told now and then how many bytes of the files a pass has read. An error ends the pass.
  std::function<absl::Status(int64_t bytes)> on_progress;
};

// Reads a log twice, so that a damaged one is refused before any of it is used, and so that what
// comes later in it can bear on what comes earlier. Memory grows with the number of names and of
// restarts, but not with the number of points. For one thread.
//
// A fault of the log is INVALID_ARGUMENT, with the file, the place and the cause. OUT_OF_RANGE is
// the same for a log that may only be unfinished. After any error the reader is spent.
class LogReader {
 public:
  virtual ~LogReader() = default;

  // Reads to the present end of the log. A later call goes on with what has been appended, or
  // answers ABORTED if the log must be opened anew for that.
  virtual absl::Status Check() = 0;

  // Gives all that has been checked and not yet taken.
  virtual absl::Status Take(LogSink& sink, ImportReport& report) = 0;

  // These two are known after a check.
  //
  // For people: "CSV", "Hugging Face trainer state".
  virtual std::string_view format_name() const = 0;
  // In later epochs than this, steps rest on the length that an epoch is taken to have, and so may
  // come out otherwise in another import.
  virtual std::optional<int64_t> last_epoch_of_fixed_steps() const { return std::nullopt; }
};

// Reads the scalars, histograms and hyperparameters of TensorBoard's event files, given in order of
// name.
//
// As in TensorBoard, a later file of a subfolder supersedes the earlier ones in each series from
// its own lowest step there, and the start of a session supersedes all series from its step.
std::unique_ptr<LogReader> MakeEventLog(std::span<const LogFile> files, const LogOptions& options);

// The file at `path`, which messages call `name`; or the event files in and below that folder, in
// order of name; or the metrics and parameters of the MLflow run that it is. A file must be one
// that can be read twice. NOT_FOUND if there is none.
absl::StatusOr<std::vector<LogFile>> FindLogFiles(const std::filesystem::path& path,
                                                  const std::string& name);

// Tells the format of what FindLogFiles found by its content. docs/import-export.md has the rules.
absl::StatusOr<std::unique_ptr<LogReader>> OpenLog(std::span<const LogFile> files,
                                                   const LogOptions& options);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_LOG_READER_H_
