
#include <algorithm>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/line_reader.h"
#include "formats/logs/cell_values.h"
#include "formats/logs/event_records.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/row_source.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

namespace fs = std::filesystem;

constexpr int kLinesToJudgeBy = 2000;
constexpr size_t kMaxHeaderBytes = 1 << 20;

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

bool IsHeader(std::string_view line) {
  if (line.size() > kMaxHeaderBytes || line.find_first_of(",;\t") == std::string_view::npos)
    return false;
  for (std::string_view key : absl::StrSplit(line, absl::ByAnyChar(",;\t\""))) {
    const KeyRole::Kind kind = RoleOfKey(key).kind;
    if (kind == KeyRole::kStep || kind == KeyRole::kEpoch) return true;
  }
  return false;
}

// A title may begin with a bracket too: "[INFO] ...".
bool BeginsJson(std::string_view line) {
  if (absl::ConsumePrefix(&line, "[")) line = absl::StripLeadingAsciiWhitespace(line);
  if (!line.empty() && !absl::ConsumePrefix(&line, "{")) return false;
  line = absl::StripLeadingAsciiWhitespace(line);
  return line.empty() || line[0] == '"' || line[0] == '}';
}

struct TextForm {
  LogFormat format = LogFormat::kCsv;
  JsonLayout layout = JsonLayout::kLines;
};

// The first line that only one format would have decides.
absl::StatusOr<TextForm> RecogniseText(InputFile file) {
  LineReader lines(std::move(file), TextOptions::ForLog(false));
  bool blank = true;
  while (lines.line_number() < kLinesToJudgeBy && lines.Next()) {
    const std::string_view line = absl::StripAsciiWhitespace(lines.line());
    if (line.empty() || line.starts_with("//")) continue;
    const bool is_object = line.starts_with('{') && (line.ends_with('}') || line.ends_with("},"));
    if ((std::exchange(blank, false) || is_object) && BeginsJson(line)) {
      const bool by_line = is_object && !absl::StrContains(line, "\"log_history\"");
      return TextForm{LogFormat::kJson, by_line ? JsonLayout::kLines : JsonLayout::kDocument};
    }
    if (IsCallbackLine(line)) return TextForm{LogFormat::kCallbacks};
    if (IsHeader(line)) return TextForm{LogFormat::kCsv};
  }
  OUTFEED_RETURN_IF_ERROR(lines.status());
  if (blank) return absl::OutOfRangeError(absl::StrCat(lines.name(), ": the file is empty"));
  return TextForm{LogFormat::kCsv};
}

absl::StatusOr<std::unique_ptr<RowSource>> OpenRows(const LogFile& log, const TextForm& form,
                                                    LogOptions options) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(log.path, log.name, options.encoding));
  if (file.is_gzipped()) options.growing = false;
  if (form.format == LogFormat::kJson)
    return OpenJsonRows(std::move(file), form.layout, options.growing);
  if (form.format == LogFormat::kCallbacks) return OpenCallbackRows(std::move(file), options);
  return OpenCsvRows(std::move(file), options);
}

}  // namespace

absl::StatusOr<std::vector<LogFile>> FindLogFiles(const fs::path& path, const std::string& name) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), name + ": cannot open the file");
  if (!fs::is_directory(status)) return std::vector<LogFile>{{path, name}};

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
  OUTFEED_ASSIGN_OR_RETURN(TextForm form, RecogniseText(std::move(file)));
  form.format = options.format.value_or(form.format);
  OUTFEED_ASSIGN_OR_RETURN(auto to_check, OpenRows(log, form, options));
  OUTFEED_ASSIGN_OR_RETURN(auto to_take, OpenRows(log, form, options));
  return MakeRowLog(std::move(to_check), std::move(to_take), log.name, options);
}

}  // namespace outfeed::logs
