#include "formats/logs/mlflow.h"

#include <algorithm>
#include <climits>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/line_reader.h"
#include "formats/logs/config_text.h"
#include "formats/logs/row_source.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "re2/re2.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxParameterBytes = 1 << 20;
constexpr size_t kMaxRunNameBytes = 200;

// What is in and below a folder, down to `depth` further folders, in order of path. Hidden files
// are left out, and with them the trash.
absl::StatusOr<std::vector<fs::path>> PathsBelow(const fs::path& folder, int depth) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    const bool hidden = entry->path().filename().native().starts_with('.');
    if (hidden || entry.depth() == depth) entry.disable_recursion_pending();
    if (!hidden) paths.push_back(entry->path());
  }
  if (error)
    return absl::ErrnoToStatus(error.value(), folder.string() + ": cannot list the folder");
  std::ranges::sort(paths);
  return paths;
}

// Empty if there is no such file.
absl::StatusOr<std::string> TextOfFile(const fs::path& path, const TextEncoding& encoding = {}) {
  if (std::error_code error; !fs::exists(path, error)) return "";
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path, encoding));
  return ReadText(std::move(file), kMaxParameterBytes);
}

// MLflow keeps what Python's str() gives.
std::string JsonOfParameter(std::string_view text) {
  static const RE2 kNumber(R"(-?(?:0|[1-9]\d{0,17})(?:\.(?:0|\d*[1-9]))?(?:e[-+]\d\d)?)");
  if (RE2::FullMatch(text, kNumber)) return std::string(text);
  if (text == "True" || text == "False") return absl::AsciiStrToLower(text);
  return text == "None" ? "null" : JsonString(text);
}

// A lone file has the name that it would have in its run.
std::string NameOfMetric(const LogFile& file) {
  if (file.holds != LogFile::Holds::kUnknown) return file.subfolder + file.path.filename().string();
  const std::string path = absl::StrCat("/", absl::StripSuffix(file.name, ".gz"));
  constexpr std::string_view kFolder = "/metrics/";
  const size_t folder = path.find(kFolder);
  return path.substr(folder == std::string::npos ? path.rfind('/') + 1 : folder + kFolder.size());
}

struct Metric {
  LogFile file;
  std::string name;
  // Where the first reading ended, so that later ones agree with it though the job goes on.
  std::optional<int64_t> lines;
};

// The rows of all metrics, one file after another.
class MetricRows : public RowSource {
 public:
  MetricRows(std::shared_ptr<std::vector<Metric>> metrics, LogOptions options)
      : metrics_(std::move(metrics)), options_(std::move(options)) {}

  absl::StatusOr<bool> Next(Row& row) override {
    while (index_ < metrics_->size()) {
      Metric& metric = (*metrics_)[index_];
      if (!lines_) {
        OUTFEED_ASSIGN_OR_RETURN(
            InputFile file, InputFile::Open(metric.file.path, metric.file.name, options_.encoding));
        lines_.emplace(std::move(file), TextOptions::ForLog(options_.growing));
      }
      if (metric.lines != lines_->line_number() && lines_->Next()) {
        if (Fill(metric, row)) return true;
        continue;
      }
      OUTFEED_RETURN_IF_ERROR(lines_->status());
      metric.lines = lines_->line_number();
      bytes_ += lines_->stored_bytes_read();
      lines_.reset();
      ++index_;
    }
    return false;
  }

  bool can_grow() const override { return false; }
  int64_t stored_bytes_read() const override {
    return bytes_ + (lines_ ? lines_->stored_bytes_read() : 0);
  }
  std::string_view format_name() const override { return "MLflow"; }

 private:
  // False for an empty line. A data set's name may follow the step.
  bool Fill(const Metric& metric, Row& row) {
    const std::string_view line = absl::StripAsciiWhitespace(lines_->line());
    // After the time, a comma that is no separator may be a decimal one.
    const size_t gap = line.find_first_of(" \t,;");
    const bool by_commas = gap != std::string_view::npos && line[gap] == ',';
    const std::vector<std::string_view> fields =
        absl::StrSplit(line, absl::ByAnyChar(by_commas ? " \t," : " \t;"), absl::SkipEmpty());
    if (fields.empty()) return false;
    row.Reset(lines_->line_number());
    row.file = metric.file.name;
    has_begun_ |= absl::ascii_isdigit(line[0]);
    if (!has_begun_ && metric.file.holds == LogFile::Holds::kUnknown) {
      row.skipped = "lines above the first point";
      return true;
    }
    if (!lines_->line_is_complete())
      row.end = fields.size() < 3 ? Row::End::kCutOff : Row::End::kOpen;
    if (fields.size() < 2 || fields.size() == 4) {
      row.damage = lines_->Error(
          absl::StrCat("expected a time, a value and a step, but found ", Quoted(lines_->line())));
      return true;
    }
    row.cells = {{"key", metric.name}, {"time_ms", fields[0]}, {"value", fields[1]}};
    if (fields.size() > 3) row.cells.push_back({"dataset", fields[3]});
    // MLflow's first releases had no steps, and it reads their lines so too.
    row.cells.push_back({"step", fields.size() > 2 ? fields[2] : "0"});
    if (metric.file.holds == LogFile::Holds::kUnknown && options_.names.empty()) {
      row.note = "the series is named after the file; --name gives it another name";
    }
    return true;
  }

  const std::shared_ptr<std::vector<Metric>> metrics_;
  const LogOptions options_;
  size_t index_ = 0;
  std::optional<LineReader> lines_;
  int64_t bytes_ = 0;
  bool has_begun_ = false;
};

}  // namespace

bool IsMlflowRun(const fs::path& folder) {
  std::error_code error;
  const auto has = [&](const char* name) { return fs::is_directory(folder / name, error); };
  return (has("metrics") ? 1 : 0) + (has("params") ? 1 : 0) +
             (fs::is_regular_file(folder / "meta.yaml", error) ? 1 : 0) >=
         2;
}

absl::StatusOr<std::vector<MlflowRun>> FindMlflowRuns(const fs::path& path) {
  std::vector<MlflowRun> runs;
  if (std::error_code error; !fs::is_directory(path, error) || IsMlflowRun(path)) return runs;
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, PathsBelow(path, 1));
  for (const fs::path& folder : paths) {
    // A logged model has folders like a run's, with copies of its run's points.
    if (!IsMlflowRun(folder) || folder.parent_path().filename() == "models") continue;
    OUTFEED_ASSIGN_OR_RETURN(const std::string meta, TextOfFile(folder / "meta.yaml"));
    if (absl::StrContains(meta, "lifecycle_stage: deleted")) continue;
    if (absl::IsNotFound(FindMlflowFiles(folder).status())) continue;
    OUTFEED_ASSIGN_OR_RETURN(const std::string tag, TextOfFile(folder / "tags" / "mlflow.runName"));
    const std::string name =
        Printable(Truncated(absl::StripAsciiWhitespace(tag), kMaxRunNameBytes));
    const std::string id = ToUtf8(folder.filename().string());
    runs.push_back({folder, name.empty() ? id : absl::StrCat(name, "-", Truncated(id, 8))});
  }
  return runs;
}

absl::StatusOr<std::vector<LogFile>> FindMlflowFiles(const fs::path& folder) {
  std::vector<LogFile> files;
  std::error_code error;
  for (const auto& [part, holds] : {std::pair(folder / "metrics", LogFile::Holds::kMetric),
                                    std::pair(folder / "params", LogFile::Holds::kParameter)}) {
    if (!fs::is_directory(part, error)) continue;
    OUTFEED_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, PathsBelow(part, INT_MAX));
    for (const fs::path& path : paths) {
      if (!fs::is_regular_file(path, error)) continue;
      files.push_back(
          {path, path.string(), path.lexically_relative(part).remove_filename(), holds});
    }
  }
  if (!files.empty()) return files;
  return absl::NotFoundError(folder.string() + ": the MLflow run has no metrics or parameters");
}

bool IsMlflowLine(std::string_view line) {
  static const RE2 kLine(
      R"(1\d{12}[ \t,;]+(?:[^\s,;]+[ \t,;]|[^\s;]+[ \t;])[ \t,;]*-?\d+(?: .+ [0-9a-f]{8,})?)");
  return RE2::FullMatch(line, kLine);
}

absl::StatusOr<std::unique_ptr<LogReader>> OpenMlflowLog(std::span<const LogFile> files,
                                                         const LogOptions& options) {
  auto metrics = std::make_shared<std::vector<Metric>>();
  ConfigMembers parameters;
  for (const LogFile& file : files) {
    if (file.holds == LogFile::Holds::kParameter) {
      OUTFEED_ASSIGN_OR_RETURN(const std::string text, TextOfFile(file.path, options.encoding));
      parameters[NameOfMetric(file)] = JsonOfParameter(absl::StripSuffix(text, "\n"));
    } else {
      const bool is_named = file.holds == LogFile::Holds::kUnknown && !options.names.empty();
      metrics->push_back({file, is_named ? options.names[0] : NameOfMetric(file)});
    }
  }
  return MakeRowLog([=] { return std::make_unique<MetricRows>(metrics, options); }, files[0].name,
                    options, parameters.empty() ? "" : JsonObject(parameters));
}

}  // namespace outfeed::logs
