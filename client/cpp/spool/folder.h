// The files of one writer's spool. See docs/spool.md.

#ifndef OUTFEED_CLIENT_CPP_SPOOL_FOLDER_H_
#define OUTFEED_CLIENT_CPP_SPOOL_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/base/process.h"
#include "outfeed/v1/ingest.pb.h"
#include "outfeed/v1/writer.pb.h"

namespace outfeed {

struct SpoolHeader {
  v1::Writer writer;
  std::string server;
  // By the user, who thereby trusts it.
  bool server_is_named = false;
};

// What a writer leaves when it cannot append all its records.
struct SpoolTally {
  uint64_t last_number = 0;
  v1::End end;
};

struct SpoolLocks {
  std::unique_ptr<FileLock> send;
  std::unique_ptr<FileLock> write;
};

// A path, with no state of its own, so any thread may use it.
class SpoolFolder {
 public:
  explicit SpoolFolder(std::filesystem::path path) : path_(std::move(path)) {}

  // `chosen` if it is not empty, or else what the environment says. It reads no file.
  static std::filesystem::path Root(std::string_view chosen);
  static SpoolFolder Of(const std::filesystem::path& root, const v1::Writer& writer);

  // The spools in `path`, which is a root, a family's folder or a writer's. It clears away what
  // is left of spools that were never finished being made or removed.
  static absl::StatusOr<std::vector<SpoolFolder>> FindAll(const std::filesystem::path& path);

  // Every writer's folder in `root`, whatever it holds.
  static std::vector<SpoolFolder> ListWriters(const std::filesystem::path& root);
  static absl::Status MakeRoot(const std::filesystem::path& root);
  // Of the file that says how much this user's spools in `root` hold.
  static std::filesystem::path UsagePath(const std::filesystem::path& root);

  const std::filesystem::path& path() const { return path_; }

  // Makes the folder, takes its write lock and, if asked, its send lock, and writes the header.
  absl::StatusOr<SpoolLocks> Create(const SpoolHeader& header, bool sends) const;

  // These give null if the lock is held elsewhere.
  absl::StatusOr<std::unique_ptr<FileLock>> TryLockForSending() const;
  absl::StatusOr<std::unique_ptr<FileLock>> TryLockForWriting() const;

  // NOT_FOUND if the spool is gone, and DATA_LOSS if only its header is missing or damaged.
  absl::StatusOr<SpoolHeader> ReadHeader() const;

  // Empty if it is absent or damaged.
  v1::IngestResponse ReadProgress() const;
  absl::Status WriteProgress(const v1::IngestResponse& progress) const;

  // Empty if it is absent, blank or damaged.
  std::optional<SpoolTally> ReadTally() const;
  // It needs no room on the disk, since Create has set that aside. With none, it is blanked.
  absl::Status WriteTally(const std::optional<SpoolTally>& tally) const;

  // The first number of each, in order.
  absl::StatusOr<std::vector<uint64_t>> Segments() const;
  std::filesystem::path SegmentPath(uint64_t first_number) const;
  void RemoveSegment(uint64_t first_number) const;
  // Removes the segments that hold nothing above `durable_number`, but never the last.
  void RemoveDeliveredSegments(uint64_t durable_number) const;

  // Makes the segments and the tally survive a loss of power.
  void SyncToDisk() const;

  // Removes the spool's own files, and the folders that this leaves empty.
  void Remove() const;

 private:
  std::filesystem::path path_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SPOOL_FOLDER_H_
