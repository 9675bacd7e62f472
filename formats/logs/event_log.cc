#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/cell_values.h"
#include "formats/logs/config_text.h"
#include "formats/logs/event.pb.h"
#include "formats/logs/event_records.h"
#include "formats/logs/event_values.h"
#include "formats/logs/log_reader.h"
#include "formats/logs/log_sink.h"
#include "formats/logs/restarts.h"
#include "formats/text/quote.h"
#include "google/protobuf/arena.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

using Kind = EventRecord::Kind;

constexpr int kSessionStart = 1;
constexpr int64_t kBytesBetweenReports = 1 << 20;

struct Tag {
  std::string name;
  std::string plugin;
  Restarts restarts;
  // Of the values that have been taken.
  size_t first_file = SIZE_MAX;
  int64_t highest_step = INT64_MIN;
};

struct Folder {
  absl::flat_hash_map<std::string, Tag> tags;
  Restarts sessions;
};

struct File {
  LogFile file;
  Folder* folder = nullptr;
  int64_t checked = 0;
  int64_t taken = 0;
  // Why the check went no further.
  Kind end = Kind::kEndOfFile;
  bool end_reported = false;
};

class EventLog : public LogReader {
 public:
  EventLog(std::span<const LogFile> files, LogOptions options) : options_(std::move(options)) {
    files_.reserve(files.size());
    for (const LogFile& file : files) files_.push_back({file, &folders_[file.subfolder]});
  }

  absl::Status Check() override {
    reported_ = bytes_ = 0;
    for (size_t i = 0; i < files_.size(); ++i) {
      File& file = files_[i];
      const auto check = [&](const EventRecord& record, const tfevents::Event* event) {
        if (event != nullptr) return CheckEvent({i, file.checked}, *event);
        if (record.kind == Kind::kTooLarge || options_.skip_damaged) return absl::OkStatus();
        return Damage({i, file.checked}, "the record is damaged");
      };
      OUTFEED_ASSIGN_OR_RETURN(file.end, Read(file, file.checked, INT64_MAX, check));
      if (file.end == Kind::kDamagedLength && !options_.skip_damaged) {
        return Damage({i, file.checked}, file.checked == 0 ? "this is not an event file"
                                                           : "the length of the record is damaged");
      }
    }
    return absl::OkStatus();
  }

  absl::Status Take(LogSink& sink, ImportReport& report) override {
    reported_ = bytes_ = 0;
    for (size_t i = 0; i < files_.size(); ++i) {
      File& file = files_[i];
      const auto place = [&] { return Place({i, file.taken}); };
      const auto take = [&](const EventRecord& record, const tfevents::Event* event) {
        if (event != nullptr) return TakeEvent({i, file.taken}, *event, sink, report);
        report.Skip(record.kind == Kind::kTooLarge ? "records of over 64 MiB" : "damaged records",
                    place);
        return absl::OkStatus();
      };
      OUTFEED_RETURN_IF_ERROR(Read(file, file.taken, file.checked, take).status());
      if (file.taken != file.checked) {
        return absl::AbortedError(absl::StrCat(file.file.name, " changed while it was read"));
      }
      const bool expected =
          file.end == Kind::kEndOfFile || (file.end == Kind::kCutOff && options_.growing);
      if (expected || std::exchange(file.end_reported, true)) continue;
      report.Skip(file.end == Kind::kCutOff ? "last records that are cut off"
                                            : "remainders of files after a damaged length",
                  place);
    }
    return std::exchange(has_new_hparams_, false) ? sink.Config(Config()) : absl::OkStatus();
  }

  std::string_view format_name() const override { return "TensorBoard events"; }

 private:
  // The event is null for a record that cannot be read.
  using Visit = absl::FunctionRef<absl::Status(const EventRecord&, const tfevents::Event*)>;

  // Moves `offset` on, up to `limit`, and returns why it stopped.
  absl::StatusOr<Kind> Read(const File& file, int64_t& offset, int64_t limit, Visit visit) {
    if (offset == limit) return Kind::kEndOfFile;
    OUTFEED_ASSIGN_OR_RETURN(InputFile input, InputFile::Open(file.file.path, file.file.name, {}));
    OUTFEED_RETURN_IF_ERROR(input.Skip(offset));
    google::protobuf::Arena arena(arena_block_.data(), arena_block_.size());
    while (offset < limit) {
      OUTFEED_ASSIGN_OR_RETURN(const EventRecord record, ReadEventRecord(input));
      if (record.bytes == 0) return record.kind;
      arena.Reset();
      auto* event = google::protobuf::Arena::Create<tfevents::Event>(&arena);
      const bool readable = record.kind == Kind::kWhole && event->ParseFromString(record.data);
      OUTFEED_RETURN_IF_ERROR(visit(record, readable ? event : nullptr));
      offset += record.bytes;
      bytes_ += record.bytes;
      if (bytes_ - reported_ >= kBytesBetweenReports && options_.on_progress) {
        OUTFEED_RETURN_IF_ERROR(options_.on_progress(reported_ = bytes_));
      }
    }
    return Kind::kEndOfFile;
  }

  std::string Place(Position position) const {
    return absl::StrCat(files_[position.first].file.name, ", byte ", position.second);
  }

  absl::Status Damage(Position position, std::string_view cause) const {
    return absl::InvalidArgumentError(
        absl::StrCat(Place(position), ": ", cause, "; --skip-damaged imports the rest"));
  }

  Tag& TagOf(const File& file, const tfevents::Value& value) const {
    const auto [tag, is_new] = file.folder->tags.try_emplace(value.tag());
    if (is_new && !value.tag().empty()) {
      tag->second.name = absl::StrCat(options_.prefix, file.file.subfolder, value.tag());
    }
    if (tag->second.plugin.empty()) tag->second.plugin = value.metadata().plugin().name();
    return tag->second;
  }

  // False if they cannot be read. The plugin's other records hold none.
  bool TakeHParams(const File& file, const tfevents::Value& value) {
    tfevents::HParams parsed;
    if (!parsed.ParseFromString(value.metadata().plugin().content())) return false;
    for (const tfevents::HParam& hparam : parsed.session().hparams()) {
      hparams_[file.file.subfolder][hparam.name()] = JsonOf(hparam.value());
      has_new_hparams_ = true;
    }
    return true;
  }

  // Subfolders whose hyperparameters differ, as in a sweep, each get an object of their own.
  std::string Config() const {
    const ConfigMembers& first = hparams_.begin()->second;
    if (std::ranges::all_of(hparams_, [&](const auto& own) { return own.second == first; })) {
      return JsonObject(first);
    }
    ConfigMembers all;
    for (const auto& [subfolder, members] : hparams_) {
      if (subfolder.empty()) all = members;
      if (!subfolder.empty()) all[subfolder.substr(0, subfolder.size() - 1)] = JsonObject(members);
    }
    return JsonObject(all);
  }

  absl::Status CheckEvent(Position position, const tfevents::Event& event) {
    const File& file = files_[position.first];
    bool takes_back = false;
    if (event.session_log().status() == kSessionStart) {
      file.folder->sessions.Add(position, event.step());
      takes_back = has_taken_;
    }
    for (const tfevents::Value& value : event.summary().values()) {
      Tag& tag = TagOf(file, value);
      takes_back |= tag.first_file < position.first && tag.highest_step >= event.step() &&
                    !tag.restarts.Supersede({position.first, -2}, event.step());
      // Before all of its own file, where steps that repeat are kept.
      tag.restarts.Add({position.first, -1}, event.step());
    }
    return takes_back ? absl::AbortedError("a restart supersedes what has been read")
                      : absl::OkStatus();
  }

  absl::Status TakeEvent(Position position, const tfevents::Event& event, LogSink& sink,
                         ImportReport& report) {
    const File& file = files_[position.first];
    const Stamp stamp = {
        .step = event.step(), .time_ms = SecondsAsMs(event.wall_time()), .rank = options_.rank};
    for (const tfevents::Value& value : event.summary().values()) {
      Tag& tag = TagOf(file, value);
      tag.first_file = std::min(tag.first_file, position.first);
      tag.highest_step = std::max(tag.highest_step, stamp.step);
      has_taken_ = true;
      const auto skip = [&](std::string_view what) {
        report.Skip(what, [&] { return absl::StrCat(Place(position), ": ", Quoted(value.tag())); });
      };
      const bool is_scalar =
          value.has_simple_value() || (value.has_tensor() && tag.plugin == "scalars");
      const bool is_histogram =
          value.has_histogram() || (value.has_tensor() && tag.plugin == "histograms");
      if (tag.plugin == "hparams") {
        if (!TakeHParams(file, value)) skip("hyperparameters that cannot be read");
      } else if (!is_scalar && !is_histogram) {
        const std::string_view kind = value.has_image()   ? "images"
                                      : value.has_audio() ? "audio"
                                                          : std::string_view(tag.plugin);
        skip(absl::StrCat("values of the kind ", Quoted(kind)));
      } else if (tag.restarts.Supersede(position, stamp.step) ||
                 file.folder->sessions.Supersede(position, stamp.step)) {
        skip("values that a restart supersedes");
      } else if (FaultOfName(tag.name)) {
        skip("values whose name is empty, over 1,024 bytes or not UTF-8");
      } else if (is_scalar) {
        const std::optional<double> number = value.has_tensor()
                                                 ? ScalarOf(value.tensor())
                                                 : std::optional<double>(value.simple_value());
        if (!number) skip("scalars that are not one number");
        if (number)
          OUTFEED_RETURN_IF_ERROR(sink.Scalars(stamp, std::array{NamedValue{tag.name, *number}}));
      } else if (auto summary = value.has_tensor() ? SummaryOf(value.tensor())
                                                   : SummaryOf(value.histogram())) {
        const LoggedTensor tensor = {.shape = {static_cast<int64_t>(summary->count)},
                                     .summary = *std::move(summary)};
        OUTFEED_RETURN_IF_ERROR(sink.Tensor(stamp, tag.name, tensor));
      } else {
        skip("histograms whose buckets are not finite, or do not count values");
      }
    }
    return absl::OkStatus();
  }

  const LogOptions options_;
  std::map<std::string, Folder> folders_;
  std::vector<File> files_;
  // By subfolder.
  std::map<std::string, ConfigMembers> hparams_;
  bool has_new_hparams_ = false;
  // So that a small event is parsed without allocating.
  std::vector<char> arena_block_ = std::vector<char>(1 << 16);
  int64_t bytes_ = 0;
  bool has_taken_ = false;
  int64_t reported_ = 0;
};

}  // namespace

std::unique_ptr<LogReader> MakeEventLog(std::span<const LogFile> files, const LogOptions& options) {
  return std::make_unique<EventLog>(files, options);
}

}  // namespace outfeed::logs
