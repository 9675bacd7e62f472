#ifndef OUTFEED_CLIENT_TRANSFER_SCRATCH_FILE_H_
#define OUTFEED_CLIENT_TRANSFER_SCRATCH_FILE_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>

#include "absl/status/statusor.h"

namespace outfeed {

// A file in TMPDIR that has no name, and so is gone however the process ends.
class ScratchFile {
 public:
  static absl::StatusOr<ScratchFile> Create();
  ScratchFile(ScratchFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ScratchFile& operator=(ScratchFile&&) = delete;
  ~ScratchFile();

  absl::Status Write(int64_t offset, std::span<const std::byte> bytes) const;
  // Fills all of `bytes`.
  absl::Status Read(int64_t offset, std::span<std::byte> bytes) const;

  // By which this process can open it again.
  std::filesystem::path path() const;

 private:
  explicit ScratchFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_SCRATCH_FILE_H_
