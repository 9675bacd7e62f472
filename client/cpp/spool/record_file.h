// The checksummed records that every file of a spool is made of. See docs/spool.md.

#ifndef OUTFEED_CLIENT_CPP_SPOOL_RECORD_FILE_H_
#define OUTFEED_CLIENT_CPP_SPOOL_RECORD_FILE_H_

#include <fcntl.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace outfeed {

enum class RecordType : uint32_t {
  kWriter = 1,
  kServer = 2,
  kProgress = 3,
  kBatch = 4,
  kEnd = 5,
  kTally = 6,
  kUsage = 7
};

inline constexpr size_t kRecordHeaderBytes = 28;

struct RecordHeader {
  RecordType type;
  uint64_t number;
  uint32_t length;
  uint32_t payload_crc;
  // Of the header, in its file.
  uint64_t offset;

  uint64_t end() const { return offset + kRecordHeaderBytes + length; }
};

// One open file of records, for one thread at a time. Another process may be appending to it.
class RecordFile {
 public:
  enum class Mode {
    kRead = O_RDONLY | O_NONBLOCK,
    kReplace = O_WRONLY | O_CREAT | O_TRUNC,
    // Writes over the file from its start, which takes no new room on the disk.
    kOverwrite = O_WRONLY | O_CREAT,
  };

  // NOT_FOUND if there is no such file to read, or no folder to write it in.
  static absl::StatusOr<std::unique_ptr<RecordFile>> Open(std::filesystem::path path,
                                                          Mode mode = Mode::kRead);

  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;
  ~RecordFile();

  // After a failure the file may end in part of the record.
  absl::Status Append(RecordType type, uint64_t number, std::string_view payload);
  absl::Status AppendZeros(size_t bytes);
  absl::Status SyncToDisk();
  // Whether the file has lost its name since it was opened.
  bool IsRemoved() const;

  struct Search {
    // Absent at the end of the file, and at a torn tail.
    std::optional<RecordHeader> header;
    // Whether bytes that are no record were passed over.
    bool passed_damage = false;
  };
  // Finds the first whole record at or after `offset`.
  absl::StatusOr<Search> Find(uint64_t offset);

  // Gives nothing if the payload fails its checksum.
  absl::StatusOr<std::optional<std::string>> ReadPayload(const RecordHeader& header);

 private:
  RecordFile(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  absl::Status Write(std::string_view head, std::string_view payload);
  // Gives fewer bytes only at the end of the file.
  absl::StatusOr<std::string> Read(uint64_t offset, size_t size);
  absl::StatusOr<Search> SearchPastDamage(uint64_t offset, uint64_t file_bytes);
  absl::Status Failure(std::string_view verb) const;

  const std::filesystem::path path_;
  const int descriptor_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SPOOL_RECORD_FILE_H_
