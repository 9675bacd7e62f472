#include "tests/fuzz/files.h"

#include <fstream>
#include <string>

#include "formats/emissions.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/log_sink.h"
#include "formats/text/utf8.h"
#include "status/macros.h"
#include "tensor/summarize.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {
namespace {

constexpr char kName[] = "input";
constexpr size_t kMaxTensorBytes = 1 << 20;

bool WasRead(const absl::Status& status) {
  if (Accepted(status)) return true;
  Require(status.message().starts_with(kName) && IsUtf8(status.message()), status.message());
  return false;
}

class StrictSink : public logs::LogSink {
 public:
  absl::Status Scalars(const logs::Stamp& stamp,
                       std::span<const logs::NamedValue> values) override {
    Require(!values.empty());
    for (const logs::NamedValue& value : values) Check(stamp, value.name);
    return absl::OkStatus();
  }

  absl::Status Tensor(const logs::Stamp& stamp, std::string_view name,
                      const logs::LoggedTensor& tensor) override {
    const absl::Status valid = tensor.summary.Validate();
    Require(valid.ok(), valid.message());
    Check(stamp, name);
    return absl::OkStatus();
  }

  absl::Status Config(std::string_view json) override {
    Require(IsUtf8(json) && json.starts_with('{') && json.ends_with('}'), json);
    return absl::OkStatus();
  }

 private:
  static void Check(const logs::Stamp& stamp, std::string_view name) {
    Require(!logs::FaultOfName(name).has_value(), name);
    Require(stamp.epoch >= -1 && stamp.rank <= logs::kMaxRank);
  }
};

absl::Status ReadOn(logs::LogReader& reader) {
  StrictSink sink;
  logs::ImportReport report;
  OUTFEED_RETURN_IF_ERROR(reader.Check());
  const absl::Status taken = reader.Take(sink, report);
  Require(taken.ok(), taken.message());  // The check is what keeps half a log from being imported.
  return taken;
}

absl::Status ReadLog(std::string_view start, std::string_view appended,
                     const logs::LogOptions& options) {
  const std::vector<logs::LogFile> files = {{Save(kName, start), kName}};
  OUTFEED_ASSIGN_OR_RETURN(const auto reader, logs::OpenLog(files, options));
  OUTFEED_RETURN_IF_ERROR(ReadOn(*reader));
  if (appended.empty()) return absl::OkStatus();
  std::ofstream(files[0].path, std::ios::binary | std::ios::app) << appended;
  const absl::Status status = ReadOn(*reader);
  return absl::IsAborted(status) ? absl::OkStatus() : status;
}

}  // namespace

bool TryEmissions(std::string_view bytes) {
  const auto tensor = ReadEmissions(*InputFile::FromBytes(kName, bytes), kMaxTensorBytes);
  if (!WasRead(tensor.status())) return false;
  const absl::StatusOr<TensorView> view = tensor->View();
  Require(view.ok() && view->bytes().size() <= kMaxTensorBytes);
  Require(Summarize(*view).ok());  // Reads every element that the shape promises.
  return true;
}

bool TryLog(std::string_view bytes, std::optional<logs::LogFormat> format) {
  const size_t cut = bytes.size() * 2 / 3;
  WasRead(ReadLog(bytes.substr(0, cut), bytes.substr(cut), {.format = format, .growing = true}));
  WasRead(ReadLog(bytes, "",
                  {.format = format, .prefix = "a/", .steps_per_epoch = 7, .skip_damaged = true}));
  return WasRead(ReadLog(bytes, "", {.format = format}));
}

}  // namespace outfeed::fuzz
