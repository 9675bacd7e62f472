#include "client/transfer/import.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/transfer/backfiller.h"
#include "client/transfer/scratch_file.h"
#include "formats/input_file.h"
#include "formats/logs/file_fingerprints.h"
#include "formats/logs/log_reader.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using Change = logs::FileFingerprints::Change;
using Stage = ImportListener::Stage;

constexpr absl::Duration kPause = absl::Milliseconds(200);
constexpr absl::Duration kLongestPause = absl::Seconds(5);
// A file that is being written anew looks damaged for a moment.
constexpr int kMaxFailuresInARow = 4;

// Since a log is read twice.
absl::StatusOr<ScratchFile> CopyOfPipe(const std::string& path, const ImportListener& listener) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile pipe, InputFile::Open(path));
  OUTFEED_ASSIGN_OR_RETURN(ScratchFile copy, ScratchFile::Create());
  for (int64_t offset = 0; !listener.interrupted();) {
    OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, pipe.Read(1 << 20));
    if (bytes.empty()) return copy;
    OUTFEED_RETURN_IF_ERROR(copy.Write(offset, std::as_bytes(std::span(bytes))));
    offset += bytes.size();
  }
  return InterruptedError();
}

class Importer : public Backfiller::Source {
 public:
  Importer(const Client& client, ImportOptions options, std::string name, ImportListener& listener,
           ImportResult& result)
      : options_(std::move(options)),
        name_(std::move(name)),
        listener_(listener),
        result_(result),
        calls_(client, options_.log.growing ? absl::InfiniteDuration() : options_.patience,
               listener) {
    options_.log.on_progress = [this](int64_t bytes) {
      share_ = std::min(
          1.0, static_cast<double>(bytes) / std::max<int64_t>(fingerprints_.total_bytes(), 1));
      return Report(stage_);
    };
  }

  absl::Status ImportOnce() {
    absl::Status status = Round();
    for (int tries = 1; absl::IsAborted(status) && tries < kMaxFailuresInARow; ++tries) {
      Forget();
      absl::SleepFor(kPause);
      status = Round();
    }
    Forget();
    return status;
  }

  absl::Status Follow() {
    absl::Status status;
    for (int failures = 0; !listener_.interrupted();) {
      const absl::Time began = absl::Now();
      const absl::Status before = std::exchange(status, Round());
      const bool log_at_fault = stage_ != Stage::kImporting;
      const bool unfinished =
          log_at_fault && (absl::IsNotFound(status) || absl::IsOutOfRange(status));
      if (!status.ok()) Forget();
      if (unfinished && status != before && !result_.began) {
        listener_.OnNotice(absl::StrCat("waiting: ", status.message()));
      }
      failures = status.ok() || unfinished || absl::IsAborted(status) ? 0 : failures + 1;
      if (failures >= (log_at_fault ? kMaxFailuresInARow : 1)) break;
      // Looking may be dear: in a large folder, or at a log that must be read from its start.
      const absl::Time next = absl::Now() + std::clamp(absl::Now() - began, kPause, kLongestPause);
      while (Report(Stage::kFollowing).ok() && absl::Now() < next) absl::SleepFor(kPause / 4);
    }
    // What was written up to the interruption is taken too.
    if (status.ok()) {
      finishing_ = true;
      status = Round();
    }
    Forget();
    return status;
  }

 private:
  std::string location() const override {
    std::error_code error;
    return options_.path == name_ ? std::filesystem::canonical(name_, error).string() : "";
  }
  absl::Status ReadAside(logs::LogSink& sink) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto reader, logs::OpenLog(files_, options_.log));
    OUTFEED_RETURN_IF_ERROR(reader->Check());
    logs::ImportReport unused;
    return reader->Take(sink, unused);
  }
  int64_t time_ms() const override { return time_ms_; }
  std::optional<int64_t> last_epoch_of_fixed_steps() const override {
    return reader_->last_epoch_of_fixed_steps();
  }
  absl::Status OnComparing() override { return Report(Stage::kComparing); }

  absl::Status CheckIntact() const override {
    if (fingerprints_.Compare(files_) != Change::kRewritten) return absl::OkStatus();
    return absl::AbortedError(absl::StrCat(name_, " was written anew while it was read"));
  }

  absl::Status Report(Stage stage) {
    listener_.OnProgress(stage, share_, result_);
    return listener_.interrupted() && !finishing_ ? InterruptedError() : absl::OkStatus();
  }

  // Brings the run up to date with the log.
  absl::Status Round() {
    stage_ = Stage::kChecking;
    OUTFEED_ASSIGN_OR_RETURN(std::vector<logs::LogFile> files,
                             logs::FindLogFiles(options_.path, name_));
    Change change = reader_ ? fingerprints_.Compare(files) : Change::kRewritten;
    if (change == Change::kNone) return absl::OkStatus();
    // The old fingerprints are compared again, so that no change falls between them and the new.
    logs::FileFingerprints fingerprints(files);
    if (change == Change::kGrown) change = fingerprints_.Compare(files);
    files_ = std::move(files);
    fingerprints_ = std::move(fingerprints);
    time_ms_ = fingerprints_.latest_change_ms();
    if (change != Change::kGrown || !reader_->Check().ok()) {
      Forget();
      OUTFEED_RETURN_IF_ERROR(Reopen());
      backfiller_.emplace(calls_, options_, *this, listener_, result_);
    }
    absl::Status status = Take();
    if (backfiller_->must_start_over()) {
      OUTFEED_RETURN_IF_ERROR(Reopen());
      OUTFEED_RETURN_IF_ERROR(backfiller_->StartOver());
      status = Take();
    }
    OUTFEED_RETURN_IF_ERROR(status);
    result_.series = backfiller_->series();
    if (backfiller_->overlaps()) {
      Warn(
          "points were added at steps where the run had others, which stay; for the log alone, "
          "import it into a new run");
    }
    if (backfiller_->steps_differ()) {
      Warn(
          "the run has some of these points at other steps, from an import that took epochs to "
          "have another length; to renumber them, undo that import and repeat this one");
    }
    // After the log was read anew, what this import added earlier is found in the run.
    const auto beyond = [](uint64_t seen, uint64_t added) { return seen - std::min(seen, added); };
    result_.held = {beyond(backfiller_->seen().points, result_.added.points),
                    beyond(backfiller_->seen().tensors, result_.added.tensors)};
    return absl::OkStatus();
  }

  // Whoever follows a log should not have to wait for the report.
  void Warn(const std::string& warning) {
    if (warnings_.insert(warning).second && options_.log.growing) listener_.OnNotice(warning);
    result_.report.Note(warning);
  }

  absl::Status Take() {
    result_.format = reader_->format_name();
    stage_ = Stage::kImporting;
    share_ = 0;
    absl::Status status = reader_->Take(*backfiller_, result_.report);
    if (status.ok()) status = backfiller_->Flush();
    return status.ok() || CheckIntact().ok() ? status : CheckIntact();
  }

  absl::Status Reopen() {
    stage_ = Stage::kChecking;
    OUTFEED_ASSIGN_OR_RETURN(reader_, logs::OpenLog(files_, options_.log));
    if (const absl::Status status = reader_->Check(); !status.ok()) {
      return CheckIntact().ok() ? status : CheckIntact();
    }
    result_.report = {};
    for (const std::string& warning : warnings_) result_.report.Note(warning);
    return absl::OkStatus();
  }

  void Forget() {
    backfiller_.reset();
    reader_.reset();
  }

  ImportOptions options_;
  const std::string name_;
  ImportListener& listener_;
  ImportResult& result_;
  ServerCalls calls_;

  std::vector<logs::LogFile> files_;
  // As they were before the latest check.
  logs::FileFingerprints fingerprints_;
  int64_t time_ms_ = 0;
  std::unique_ptr<logs::LogReader> reader_;
  std::optional<Backfiller> backfiller_;

  Stage stage_ = Stage::kChecking;
  double share_ = 0;
  std::set<std::string> warnings_;
  bool finishing_ = false;
};

}  // namespace

absl::Status Import(const Client& client, const ImportOptions& options, ImportListener& listener,
                    ImportResult& result) {
  // So that nobody waits through a long check to learn that the server is away.
  if (absl::Status found = client.Details(options.run).status(); !absl::IsNotFound(found)) {
    OUTFEED_RETURN_IF_ERROR(found);
  }
  ImportOptions resolved = options;
  const bool standard_input = options.path == "-";
  if (standard_input) resolved.path = "/dev/stdin";
  const std::string name = standard_input ? "standard input" : options.path;

  std::optional<ScratchFile> copy;
  if (std::error_code error; std::filesystem::is_other(resolved.path, error)) {
    if (options.log.growing) {
      return absl::InvalidArgumentError(
          name + " cannot be followed, since it is no file; write to a file, and follow that");
    }
    OUTFEED_ASSIGN_OR_RETURN(ScratchFile made, CopyOfPipe(resolved.path, listener));
    resolved.path = copy.emplace(std::move(made)).path();
  }
  Importer importer(client, std::move(resolved), name, listener, result);
  return options.log.growing ? importer.Follow() : importer.ImportOnce();
}

}  // namespace outfeed
