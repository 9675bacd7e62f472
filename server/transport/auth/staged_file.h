#ifndef OUTFEED_SERVER_TRANSPORT_AUTH_STAGED_FILE_H_
#define OUTFEED_SERVER_TRANSPORT_AUTH_STAGED_FILE_H_

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace outfeed {

// A file that appears whole or not at all, and that others can never read unless `mode` says so.
class StagedFile {
 public:
  explicit StagedFile(std::filesystem::path path) : path_(std::move(path)) {}
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  // Removes what was not committed.
  ~StagedFile();

  // Once. It makes the folder if need be.
  absl::Status Write(std::string_view contents, mode_t mode);
  absl::Status Commit();

 private:
  const std::filesystem::path path_;
  std::string staged_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_AUTH_STAGED_FILE_H_
