#ifndef OUTFEED_FORMATS_LOGS_FILE_FINGERPRINTS_H_
#define OUTFEED_FORMATS_LOGS_FILE_FINGERPRINTS_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "formats/logs/log_reader.h"

namespace outfeed::logs {

// Enough about some files to tell whether they have since been appended to, or written anew as
// Lightning and Hugging Face do. It compares each one's first bytes and those where it ended.
class FileFingerprints {
 public:
  enum class Change { kNone, kGrown, kRewritten };

  FileFingerprints() = default;
  explicit FileFingerprints(std::span<const LogFile> files);

  // Other files than before count as rewritten.
  Change Compare(std::span<const LogFile> files) const;

  int64_t total_bytes() const;
  int64_t latest_change_ms() const;

 private:
  struct Fingerprint {
    std::filesystem::path path;
    uint64_t inode = 0;
    int64_t bytes = 0;
    int64_t changed_ns = 0;
    uint32_t checksum = 0;
  };

  // Without its checksum.
  static Fingerprint Look(const std::filesystem::path& path);

  std::vector<Fingerprint> fingerprints_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_FILE_FINGERPRINTS_H_
