
#include <algorithm>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/event_records.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/mlflow.h"
#include "formats/logs/row_source.h"
#include "formats/logs/text_form.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

namespace fs = std::filesystem;

bool IsNamedAsEvents(const fs::path& path) {
  const std::string name = path.filename().string();
  // macOS puts a "._NAME" beside each file that it copies, and rsync hides what it is writing.
  return absl::StrContains(name, "tfevents") && !name.starts_with('.');
}

// Follows links, but enters no folder twice.
absl::Status AddEventFiles(const fs::path& folder, const std::string& subfolder,
                           std::set<fs::path>& entered, std::vector<LogFile>& files) {
  std::error_code error;
  if (!entered.insert(fs::canonical(folder, error)).second) return absl::OkStatus();
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    entries.push_back(*entry);
  }
  if (error)
    return absl::ErrnoToStatus(error.value(), folder.string() + ": cannot list the folder");
  // Links last, so that a folder keeps its own name rather than one such as "latest".
  std::ranges::sort(entries, {}, [&](const fs::directory_entry& entry) {
    return std::tuple(entry.is_symlink(error), entry.path());
  });
  for (const fs::directory_entry& entry : entries) {
    if (entry.is_directory(error)) {
      const std::string below = absl::StrCat(subfolder, entry.path().filename().string(), "/");
      OUTFEED_RETURN_IF_ERROR(AddEventFiles(entry.path(), below, entered, files));
    } else if (entry.is_regular_file(error) && IsNamedAsEvents(entry.path())) {
      files.push_back({entry.path(), entry.path().string(), subfolder});
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<RowSource>> OpenRows(const LogFile& log, const TextForm& form,
                                                    LogOptions options) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(log.path, log.name, options.encoding));
  if (file.is_gzipped()) options.growing = false;
  if (form.format == LogFormat::kPrinted) {
    return OpenPrintedRows(std::move(file), options, form.has_counters || options.growing);
  }
  std::unique_ptr<RowSource> rows;
  if (form.format == LogFormat::kJson) {
    rows = OpenJsonRows(std::move(file), form.layout, options.growing);
  } else {
    OUTFEED_ASSIGN_OR_RETURN(rows, OpenCsvRows(std::move(file), options));
  }
  if (!options.step_column.empty()) return rows;
  return WithKnownLogs(std::move(rows));
}

}  // namespace

absl::StatusOr<std::vector<LogFile>> FindLogFiles(const fs::path& path, const std::string& name) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), name + ": cannot open the file");
  if (!fs::is_directory(status)) return std::vector<LogFile>{{path, name}};
  if (IsMlflowRun(path)) return FindMlflowFiles(path);

  std::vector<LogFile> files;
  std::set<fs::path> entered;
  OUTFEED_RETURN_IF_ERROR(AddEventFiles(path, "", entered, files));
  if (files.empty()) {
    return absl::NotFoundError(name +
                               ": the folder has no event files, whose names hold \"tfevents\"; "
                               "for any other format, name the file itself");
  }
  std::ranges::sort(files, {},
                    [](const LogFile& file) { return std::tie(file.subfolder, file.name); });
  return files;
}

absl::StatusOr<std::unique_ptr<LogReader>> OpenLog(std::span<const LogFile> files,
                                                   const LogOptions& options) {
  if (!files.empty() && files[0].holds != LogFile::Holds::kUnknown)
    return OpenMlflowLog(files, options);
  if (files.size() != 1 || options.format == LogFormat::kEvents)
    return MakeEventLog(files, options);
  const LogFile& log = files[0];
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(log.path, log.name, options.encoding));
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view start, file.Peek(kEventHeaderBytes));
  // The name counts only where the content is not text, since people convert such files.
  const bool is_binary =
      start.size() < kEventHeaderBytes || absl::StrContains(start, std::string_view("\0\0\0", 3));
  if (!options.format && (IsEventHeader(start) || (is_binary && IsNamedAsEvents(log.path)))) {
    return MakeEventLog(files, options);
  }
  if (start.starts_with("PK\3\4")) {
    return file.Error("this is a zip archive or a workbook; unpack it, or save the sheet as CSV");
  }
  OUTFEED_ASSIGN_OR_RETURN(const TextForm form, RecogniseText(std::move(file), options));
  if (form.is_mlflow_metric) return OpenMlflowLog(files, options);
  return MakeRowLog([=] { return OpenRows(log, form, options); }, log.name, options);
}

}  // namespace outfeed::logs
