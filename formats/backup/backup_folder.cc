#include "formats/backup/backup_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/line_reader.h"
#include "google/protobuf/json/json.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr char kEntries[] = "/entries";
constexpr char kSummary[] = "/backup.json";
// It is there from first to last, and then becomes the summary.
constexpr char kUnfinished[] = "/backup.unfinished";
constexpr size_t kPieceBytes = 4 << 20;
constexpr size_t kMaxSummaryBytes = 1 << 20;

absl::Status WriteAll(int descriptor, std::string_view data, const std::string& path) {
  while (!data.empty()) {
    const ssize_t written = write(descriptor, data.data(), data.size());
    if (written < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "writing " + path);
    if (written > 0) data.remove_prefix(written);
  }
  return absl::OkStatus();
}

// Syncs a file or folder that exists. `data`, if there is any, replaces what the file holds.
absl::Status WriteAndSync(const std::string& path, std::string_view data = "") {
  const int file = open(path.c_str(), O_CLOEXEC | (data.empty() ? O_RDONLY : O_WRONLY | O_TRUNC));
  if (file < 0) return absl::ErrnoToStatus(errno, "opening " + path);
  const absl::Cleanup closer = [file] { close(file); };
  OUTFEED_RETURN_IF_ERROR(WriteAll(file, data, path));
  return absl::ErrnoToStatus(fsync(file) == 0 ? 0 : errno, "syncing " + path);
}

}  // namespace

BackupWriter::~BackupWriter() {
  if (owns_files_) {
    unlink((folder_ + kEntries).c_str());
    unlink((folder_ + kUnfinished).c_str());
  }
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status BackupWriter::Open() {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) return absl::ErrnoToStatus(error.value(), "making the folder " + folder_);
  const std::string unfinished = folder_ + kUnfinished;
  if (!std::filesystem::is_empty(folder_, error) && !std::filesystem::exists(unfinished, error)) {
    return absl::AlreadyExistsError(absl::StrCat(
        folder_, " is not empty, and a backup never replaces anything; name a new folder"));
  }
  // Others may not read it, since it holds every project's data and the server's secrets.
  for (const std::string& path : {unfinished, folder_ + kEntries}) {
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor_ < 0) return absl::ErrnoToStatus(errno, "making " + path);
  }
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::AlreadyExistsError(absl::StrCat("another backup is being written to ", folder_));
  }
  owns_files_ = true;
  return absl::ErrnoToStatus(ftruncate(descriptor_, 0) == 0 ? 0 : errno, "emptying " + folder_);
}

absl::Status BackupWriter::Append(std::string_view data) {
  return WriteAll(descriptor_, data, folder_ + kEntries);
}

absl::Status BackupWriter::Finish(const v1::BackupSummary& summary) {
  if (fsync(descriptor_) != 0) return absl::ErrnoToStatus(errno, "syncing " + folder_ + kEntries);
  // So that the check reads the disk, and not the cache.
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
  OUTFEED_RETURN_IF_ERROR(VerifyBackupEntries(folder_, summary));

  std::string json;
  OUTFEED_RETURN_IF_ERROR(
      google::protobuf::json::MessageToJsonString(summary, &json,
                                                  {.add_whitespace = true,
                                                   .always_print_fields_with_no_presence = true,
                                                   .preserve_proto_field_names = true}));
  const std::string unfinished = folder_ + kUnfinished;
  OUTFEED_RETURN_IF_ERROR(WriteAndSync(unfinished, json));
  if (std::rename(unfinished.c_str(), (folder_ + kSummary).c_str()) != 0) {
    return absl::ErrnoToStatus(errno, "renaming " + unfinished);
  }
  owns_files_ = false;
  // The folder above may be one that this user cannot read.
  WriteAndSync(folder_ + "/..").IgnoreError();
  return WriteAndSync(folder_);
}

absl::StatusOr<v1::BackupSummary> ReadBackupSummary(const std::string& folder) {
  const std::string path = folder + kSummary;
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    return absl::NotFoundError(absl::StrCat(
        folder, " is not a finished backup: it has no backup.json; `outfeed backup` makes one"));
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string json, ReadText(path, kMaxSummaryBytes));
  v1::BackupSummary summary;
  const absl::Status read =
      google::protobuf::json::JsonStringToMessage(json, &summary, {.ignore_unknown_fields = true});
  if (!read.ok() || summary.format_version() == 0) {
    return absl::DataLossError(absl::StrCat("the backup is damaged: ", path, " cannot be read"));
  }
  if (summary.format_version() > kBackupFormatVersion) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the backup %s has format version %d, and this release reads up to %d; upgrade it", folder,
        summary.format_version(), kBackupFormatVersion));
  }
  return summary;
}

absl::Status ReadBackupEntries(const std::string& folder, const v1::BackupSummary& summary,
                               absl::FunctionRef<absl::Status(std::string_view)> take) {
  const std::string path = folder + kEntries;
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "opening " + path);
  std::string buffer(kPieceBytes, '\0');
  uint64_t bytes = 0;
  absl::crc32c_t crc{0};
  while (file) {
    file.read(buffer.data(), buffer.size());
    if (file.bad()) return absl::ErrnoToStatus(errno, "reading " + path);
    const std::string_view piece(buffer.data(), file.gcount());
    bytes += piece.size();
    crc = absl::ExtendCrc32c(crc, piece);
    OUTFEED_RETURN_IF_ERROR(take(piece));
  }
  if (bytes != summary.bytes()) {
    return absl::DataLossError(
        absl::StrFormat("the backup is damaged: %s has %d bytes, and should have %d", path, bytes,
                        summary.bytes()));
  }
  if (static_cast<uint32_t>(crc) == summary.crc32c()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the backup is damaged: ", path, " does not match its checksum"));
}

absl::Status VerifyBackupEntries(const std::string& folder, const v1::BackupSummary& summary) {
  return ReadBackupEntries(folder, summary, [](std::string_view) { return absl::OkStatus(); });
}

}  // namespace outfeed
