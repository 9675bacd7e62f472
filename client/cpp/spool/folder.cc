#include "client/cpp/spool/folder.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cpp/base/environment.h"
#include "client/cpp/spool/record_file.h"
#include "status/macros.h"

namespace outfeed {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFormatVersion = 1;
constexpr size_t kTallyBytes = 8 << 10;

struct Record {
  RecordType type;
  uint64_t number;
  std::string payload;
};

absl::Status WriteWhole(const fs::path& path, const std::vector<Record>& records) {
  const fs::path staged = path.string() + ".tmp";
  OUTFEED_ASSIGN_OR_RETURN(auto file, RecordFile::Open(staged, RecordFile::Mode::kReplace));
  for (const Record& record : records) {
    OUTFEED_RETURN_IF_ERROR(file->Append(record.type, record.number, record.payload));
  }
  file.reset();
  std::error_code error;
  fs::rename(staged, path, error);
  return error ? absl::ErrnoToStatus(error.value(), "cannot write " + path.string())
               : absl::OkStatus();
}

// Leaves out the records that are damaged.
absl::StatusOr<std::vector<Record>> ReadWhole(const fs::path& path) {
  OUTFEED_ASSIGN_OR_RETURN(const auto file, RecordFile::Open(path));
  std::vector<Record> records;
  for (uint64_t offset = 0;;) {
    OUTFEED_ASSIGN_OR_RETURN(const RecordFile::Search found, file->Find(offset));
    if (!found.header) return records;
    OUTFEED_ASSIGN_OR_RETURN(std::optional<std::string> payload, file->ReadPayload(*found.header));
    if (payload) records.push_back({found.header->type, found.header->number, *std::move(payload)});
    offset = found.header->end();
  }
}

// A folder that is not there is empty.
absl::StatusOr<std::vector<fs::path>> List(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return absl::ErrnoToStatus(error.value(), "cannot list " + folder.string());
  }
  return paths;
}

// Returns the error number, or 0.
int MakeFolders(const fs::path& path) {
  // Another process may remove a parent as soon as it is empty.
  for (int tries = 0; tries < 10; ++tries) {
    if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return 0;
    if (errno != ENOENT || !path.has_relative_path()) return errno;
    if (const int error = MakeFolders(path.parent_path()); error != 0) return error;
  }
  return ENOENT;
}

bool IsNamedByWriterId(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.size() == 32 && std::ranges::all_of(name, absl::ascii_isxdigit);
}

std::vector<fs::path> ListNamedByWriterId(const fs::path& folder) {
  std::vector<fs::path> paths = List(folder).value_or(std::vector<fs::path>());
  std::erase_if(paths, [](const fs::path& path) { return !IsNamedByWriterId(path); });
  return paths;
}

bool IsAbandoned(const fs::path& folder) {
  std::error_code error;
  const fs::file_time_type changed = fs::last_write_time(folder, error);
  return !error && IsNamedByWriterId(folder) && IsNamedByWriterId(folder.parent_path()) &&
         fs::file_time_type::clock::now() - changed > std::chrono::hours(1);
}

absl::Status Collect(const fs::path& path, int levels, std::vector<SpoolFolder>& found) {
  const SpoolFolder folder(path);
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<uint64_t> segments, folder.Segments());
  std::error_code ignored;
  if (!segments.empty() || fs::is_regular_file(path / "header", ignored)) {
    found.push_back(folder);
  } else if (IsAbandoned(path)) {
    folder.Remove();
  } else if (levels > 0) {
    OUTFEED_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, List(path));
    for (const fs::path& entry : entries) {
      // One that cannot be listed is kept, so that reading its header reports the cause.
      if (fs::is_directory(entry, ignored) && !Collect(entry, levels - 1, found).ok() &&
          IsNamedByWriterId(entry)) {
        found.emplace_back(entry);
      }
    }
  }
  return absl::OkStatus();
}

fs::path HomeFolder() {
  if (const std::string_view home = EnvironmentVariable("HOME"); !home.empty()) return home;
  passwd entry;
  passwd* result = nullptr;
  char storage[4096];
  getpwuid_r(getuid(), &entry, storage, sizeof storage, &result);
  return result != nullptr ? result->pw_dir : ".";
}

}  // namespace

fs::path SpoolFolder::Root(std::string_view chosen) {
  fs::path root = chosen.empty() ? EnvironmentVariable("OUTFEED_SPOOL_DIR") : chosen;
  if (root.empty()) {
    const fs::path state = EnvironmentVariable("XDG_STATE_HOME");
    root = (state.empty() ? HomeFolder() / ".local/state" : state) / "outfeed/spool";
  }
  // The program may change its working folder later.
  std::error_code error;
  fs::path absolute = fs::absolute(root, error);
  if (error) return root;
  return absolute.has_filename() ? absolute : absolute.parent_path();
}

SpoolFolder SpoolFolder::Of(const fs::path& root, const v1::Writer& writer) {
  return SpoolFolder(root / (writer.parent_id().empty() ? writer.id() : writer.parent_id()) /
                     writer.id());
}

absl::StatusOr<std::vector<SpoolFolder>> SpoolFolder::FindAll(const fs::path& path) {
  std::vector<SpoolFolder> found;
  OUTFEED_RETURN_IF_ERROR(Collect(path, 2, found));
  return found;
}

std::vector<SpoolFolder> SpoolFolder::ListWriters(const fs::path& root) {
  std::vector<SpoolFolder> found;
  for (const fs::path& family : ListNamedByWriterId(root)) {
    for (fs::path& path : ListNamedByWriterId(family)) found.emplace_back(std::move(path));
  }
  return found;
}

absl::Status SpoolFolder::MakeRoot(const fs::path& root) {
  return absl::ErrnoToStatus(MakeFolders(root), "cannot create " + root.string());
}

fs::path SpoolFolder::UsagePath(const fs::path& root) {
  return root / absl::StrCat("usage.", geteuid());
}

absl::StatusOr<SpoolLocks> SpoolFolder::Create(const SpoolHeader& header, bool sends) const {
  if (const int error = MakeFolders(path_); error != 0) {
    return absl::ErrnoToStatus(error, "cannot create " + path_.string());
  }
  SpoolLocks locks;
  if (sends) {
    OUTFEED_ASSIGN_OR_RETURN(locks.send, TryLockForSending());
  }
  OUTFEED_ASSIGN_OR_RETURN(locks.write, TryLockForWriting());
  if (locks.write == nullptr || (sends && locks.send == nullptr)) {
    return absl::UnavailableError(path_.string() + " is locked by another process");
  }
  // The spool is of use without it.
  if (const auto tally = RecordFile::Open(path_ / "tally", RecordFile::Mode::kOverwrite);
      tally.ok()) {
    (*tally)->AppendZeros(kTallyBytes).IgnoreError();
  }
  OUTFEED_RETURN_IF_ERROR(WriteWhole(
      path_ / "header", {{RecordType::kWriter, kFormatVersion, header.writer.SerializeAsString()},
                         {RecordType::kServer, header.server_is_named ? 1U : 0U, header.server}}));
  return locks;
}

absl::StatusOr<std::unique_ptr<FileLock>> SpoolFolder::TryLockForSending() const {
  return FileLock::TryAcquire(path_ / "send.lock");
}

absl::StatusOr<std::unique_ptr<FileLock>> SpoolFolder::TryLockForWriting() const {
  return FileLock::TryAcquire(path_ / "write.lock");
}

absl::StatusOr<SpoolHeader> SpoolFolder::ReadHeader() const {
  absl::StatusOr<std::vector<Record>> records = ReadWhole(path_ / "header");
  if (absl::IsNotFound(records.status())) {
    OUTFEED_ASSIGN_OR_RETURN(const std::vector<uint64_t> segments, Segments());
    if (!segments.empty()) records = std::vector<Record>();
  }
  OUTFEED_RETURN_IF_ERROR(records.status());
  SpoolHeader header;
  bool has_writer = false;
  for (const Record& record : *records) {
    if (record.type == RecordType::kServer) {
      header.server = record.payload;
      header.server_is_named = record.number == 1;
    }
    if (record.type != RecordType::kWriter) continue;
    if (record.number > kFormatVersion) {
      return absl::UnimplementedError(
          absl::StrCat(path_.string(), " has spool format ", record.number, ", and this client ",
                       "reads up to ", kFormatVersion, "; use a newer Outfeed"));
    }
    has_writer = header.writer.ParseFromString(record.payload);
  }
  if (has_writer && !header.server.empty()) return header;
  return absl::DataLossError(absl::StrCat("the header of ", path_.string(),
                                          " is missing or damaged, so its run is not known"));
}

v1::IngestResponse SpoolFolder::ReadProgress() const {
  for (const Record& record : ReadWhole(path_ / "progress").value_or(std::vector<Record>())) {
    v1::IngestResponse progress;
    if (record.type == RecordType::kProgress && progress.ParseFromString(record.payload)) {
      return progress;
    }
  }
  return {};
}

absl::Status SpoolFolder::WriteProgress(const v1::IngestResponse& progress) const {
  return WriteWhole(path_ / "progress", {{RecordType::kProgress, 0, progress.SerializeAsString()}});
}

std::optional<SpoolTally> SpoolFolder::ReadTally() const {
  for (const Record& record : ReadWhole(path_ / "tally").value_or(std::vector<Record>())) {
    SpoolTally tally = {.last_number = record.number};
    if (record.type == RecordType::kTally && tally.end.ParseFromString(record.payload))
      return tally;
  }
  return std::nullopt;
}

absl::Status SpoolFolder::WriteTally(const std::optional<SpoolTally>& tally) const {
  OUTFEED_ASSIGN_OR_RETURN(const auto file,
                           RecordFile::Open(path_ / "tally", RecordFile::Mode::kOverwrite));
  if (!tally) return file->AppendZeros(kTallyBytes);
  return file->Append(RecordType::kTally, tally->last_number, tally->end.SerializeAsString());
}

absl::StatusOr<std::vector<uint64_t>> SpoolFolder::Segments() const {
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, List(path_));
  std::vector<uint64_t> numbers;
  for (const fs::path& path : paths) {
    uint64_t number = 0;
    if (absl::SimpleAtoi(path.stem().native(), &number) && path == SegmentPath(number)) {
      numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

fs::path SpoolFolder::SegmentPath(uint64_t first_number) const {
  return path_ / absl::StrFormat("%020d.seg", first_number);
}

void SpoolFolder::RemoveSegment(uint64_t first_number) const {
  unlink(SegmentPath(first_number).c_str());
}

void SpoolFolder::RemoveDeliveredSegments(uint64_t durable_number) const {
  const std::vector<uint64_t> segments = Segments().value_or(std::vector<uint64_t>());
  for (size_t i = 0; i + 1 < segments.size() && segments[i + 1] <= durable_number + 1; ++i) {
    RemoveSegment(segments[i]);
  }
}

void SpoolFolder::SyncToDisk() const {
  std::vector<fs::path> paths;
  for (const uint64_t first : Segments().value_or(std::vector<uint64_t>())) {
    paths.push_back(SegmentPath(first));
  }
  if (paths.empty() && !ReadTally()) return;
  const fs::path family = path_.parent_path();
  paths.insert(paths.end(),
               {path_ / "header", path_ / "tally", path_, family, family.parent_path()});
  for (const fs::path& path : paths) {
    // A segment may have been delivered and removed meanwhile.
    if (const auto file = RecordFile::Open(path); file.ok()) (*file)->SyncToDisk().IgnoreError();
  }
}

void SpoolFolder::Remove() const {
  for (const uint64_t first : Segments().value_or(std::vector<uint64_t>())) RemoveSegment(first);
  for (const char* name :
       {"header", "header.tmp", "progress", "progress.tmp", "tally", "write.lock", "send.lock"}) {
    unlink((path_ / name).c_str());
  }
  rmdir(path_.c_str());
  const fs::path family = path_.parent_path(), root = family.parent_path();
  if (IsNamedByWriterId(family) && rmdir(family.c_str()) == 0 &&
      ListNamedByWriterId(root).empty()) {
    unlink(UsagePath(root).c_str());
  }
}

}  // namespace outfeed
