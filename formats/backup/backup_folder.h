// A backup is a folder of two files. `entries` holds what the server sent, and `backup.json`, which
// is written last, its size and checksum.

#ifndef OUTFEED_FORMATS_BACKUP_BACKUP_FOLDER_H_
#define OUTFEED_FORMATS_BACKUP_BACKUP_FOLDER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "outfeed/v1/storage.pb.h"

namespace outfeed {

inline constexpr uint32_t kBackupFormatVersion = 1;

// Writes one backup. Unless Finish succeeds, it leaves none of its files.
class BackupWriter {
 public:
  explicit BackupWriter(std::string folder) : folder_(std::move(folder)) {}
  BackupWriter(const BackupWriter&) = delete;
  BackupWriter& operator=(const BackupWriter&) = delete;
  ~BackupWriter();

  // The folder must be absent, or empty but for what an interrupted backup left.
  absl::Status Open();
  absl::Status Append(std::string_view data);
  // Syncs the entries, reads them back to check them against `summary`, and writes that.
  absl::Status Finish(const v1::BackupSummary& summary);

 private:
  const std::string folder_;
  int descriptor_ = -1;
  bool owns_files_ = false;
};

// Refuses a newer version by name.
absl::StatusOr<v1::BackupSummary> ReadBackupSummary(const std::string& folder);

// Passes the entries to `take` in pieces of any size. DATA_LOSS, at the end, if they do not match
// `summary`.
absl::Status ReadBackupEntries(const std::string& folder, const v1::BackupSummary& summary,
                               absl::FunctionRef<absl::Status(std::string_view)> take);

absl::Status VerifyBackupEntries(const std::string& folder, const v1::BackupSummary& summary);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_BACKUP_BACKUP_FOLDER_H_
