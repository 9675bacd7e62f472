#include "client/transfer/export_writers.h"

#include <algorithm>
#include <map>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cpp/base/json.h"
#include "client/transfer/output_file.h"
#include "formats/logs/event_writer.h"
#include "formats/logs/exact_number.h"
#include "formats/logs/tensor_cells.h"
#include "formats/spreadsheet_text.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxPendingBytes = 1 << 20;

// Quoted unless it is plain, since a spreadsheet may split lines at other marks than commas.
std::string CsvField(std::string_view text) {
  std::string escaped = EscapeForSpreadsheets(text);
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '/' || c == '.' || c == '-';
  };
  if (std::ranges::all_of(escaped, is_plain)) return escaped;
  return absl::StrCat("\"", absl::StrReplaceAll(escaped, {{"\"", "\"\""}}), "\"");
}

std::string JsonField(std::string_view text) { return text.empty() ? "null" : Json(text).text(); }

// A line for each record.
class TextWriter : public ExportWriter {
 public:
  void BeginSeries(std::string_view name) override { name_ = field_of_(name); }
  absl::Status Finish() override { return file_.Finish(); }

 protected:
  TextWriter(const std::filesystem::path& path, std::string (*field_of)(std::string_view))
      : file_(path), field_of_(field_of), attempt_(field_of("")) {}

  std::string& text() { return file_.pending(); }
  const std::string& name() const { return name_; }

  const std::string& Attempt(std::string_view id) {
    if (id != attempt_id_) attempt_ = field_of_(attempt_id_ = id);
    return attempt_;
  }

  absl::Status EndLine() {
    text() += '\n';
    return text().size() < kMaxPendingBytes ? absl::OkStatus() : file_.WritePending();
  }

 private:
  OutputFile file_;
  std::string (*const field_of_)(std::string_view);
  std::string name_;
  std::string attempt_id_;
  std::string attempt_;
};

class CsvWriter : public TextWriter {
 public:
  explicit CsvWriter(const std::filesystem::path& path) : TextWriter(path, CsvField) {
    text() = "name,step,value,rank,attempt,count,epoch,time_ms\n";
  }

  absl::Status Add(const logs::Stamp& stamp, std::string_view attempt_id, double value) override {
    absl::StrAppend(&text(), name(), ",", stamp.step, ",");
    logs::AppendNumber(value, text());
    absl::StrAppend(&text(), ",", stamp.rank, ",", Attempt(attempt_id), ",", stamp.count, ",");
    if (stamp.epoch >= 0) absl::StrAppend(&text(), stamp.epoch);
    absl::StrAppend(&text(), ",", *stamp.time_ms);
    return EndLine();
  }

  absl::Status Add(const logs::Stamp& /*stamp*/, std::string_view /*attempt_id*/,
                   const logs::LoggedTensor& /*tensor*/) override {
    return absl::InvalidArgumentError("CSV has no place for tensors");
  }
};

class JsonLinesWriter : public TextWriter {
 public:
  explicit JsonLinesWriter(const std::filesystem::path& path) : TextWriter(path, JsonField) {}

  absl::Status Add(const logs::Stamp& stamp, std::string_view attempt_id, double value) override {
    absl::StrAppend(&text(), "{\"name\": ", name(), ", \"step\": ", stamp.step, ", \"value\": ");
    logs::AppendJsonNumber(value, text());
    absl::StrAppend(&text(), ", \"count\": ", stamp.count);
    return EndObject(stamp, attempt_id);
  }

  absl::Status Add(const logs::Stamp& stamp, std::string_view attempt_id,
                   const logs::LoggedTensor& tensor) override {
    absl::StrAppend(&text(), "{\"name\": ", name(), ", \"step\": ", stamp.step, ", ");
    logs::AppendTensorMember(tensor, text());
    return EndObject(stamp, attempt_id);
  }

 private:
  absl::Status EndObject(const logs::Stamp& stamp, std::string_view attempt_id) {
    absl::StrAppend(&text(), ", \"rank\": ", stamp.rank, ", \"attempt\": ", Attempt(attempt_id),
                    ", \"epoch\": ");
    absl::StrAppend(&text(), stamp.epoch < 0 ? "null" : absl::StrCat(stamp.epoch),
                    ", \"time_ms\": ", *stamp.time_ms, "}");
    return EndLine();
  }
};

// TensorBoard keeps one value for each step of a folder's series, so each rank has a folder.
class EventWriter : public ExportWriter {
 public:
  EventWriter(std::filesystem::path folder, int64_t created_time_ms)
      : folder_(std::move(folder)), created_time_ms_(created_time_ms) {}

  void BeginSeries(std::string_view name) override { name_ = name; }

  absl::Status Add(const logs::Stamp& stamp, std::string_view /*attempt_id*/,
                   double value) override {
    return Append(stamp.rank,
                  [&](std::string& file) { logs::AppendScalarEvent(stamp, name_, value, file); });
  }

  absl::Status Add(const logs::Stamp& stamp, std::string_view /*attempt_id*/,
                   const logs::LoggedTensor& tensor) override {
    return Append(stamp.rank, [&](std::string& file) {
      logs::AppendHistogramEvent(stamp, name_, tensor.summary, file);
    });
  }

  absl::Status Finish() override {
    if (files_.empty()) OUTFEED_RETURN_IF_ERROR(Append(0, [](std::string& /*file*/) {}));
    for (auto& [rank, file] : files_) OUTFEED_RETURN_IF_ERROR(file.Finish());
    return absl::OkStatus();
  }

 private:
  template <typename Write>
  absl::Status Append(uint32_t rank, Write write) {
    if (!files_.contains(rank)) {
      const std::filesystem::path folder =
          rank == 0 ? folder_ : folder_ / absl::StrCat("rank", rank);
      std::error_code error;
      std::filesystem::create_directories(folder, error);
      if (error)
        return absl::ErrnoToStatus(error.value(), "cannot make the folder " + folder.string());
      // Always the same for one run, so that a later export replaces an earlier one.
      const std::string name =
          absl::StrCat("events.out.tfevents.", created_time_ms_ / 1000, ".outfeed");
      logs::AppendFirstEvent(created_time_ms_,
                             files_.try_emplace(rank, folder / name).first->second.pending());
    }
    std::string& pending = files_.at(rank).pending();
    pending_bytes_ -= pending.size();
    write(pending);
    pending_bytes_ += pending.size();
    if (pending_bytes_ < 8 * kMaxPendingBytes) return absl::OkStatus();
    pending_bytes_ = 0;
    for (auto& [its_rank, file] : files_) OUTFEED_RETURN_IF_ERROR(file.WritePending());
    return absl::OkStatus();
  }

  const std::filesystem::path folder_;
  const int64_t created_time_ms_;
  std::string name_;
  std::map<uint32_t, OutputFile> files_;
  size_t pending_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ExportWriter>> ExportWriter::Create(
    ExportFormat format, const std::filesystem::path& path, int64_t created_time_ms) {
  if (format == ExportFormat::kEvents) return std::make_unique<EventWriter>(path, created_time_ms);
  if (std::error_code error; std::filesystem::is_directory(path, error)) {
    return absl::InvalidArgumentError(path.string() + " is a folder; name a file for this format");
  }
  if (format == ExportFormat::kCsv) return std::make_unique<CsvWriter>(path);
  return std::make_unique<JsonLinesWriter>(path);
}

}  // namespace outfeed
