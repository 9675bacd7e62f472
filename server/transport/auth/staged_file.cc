#include "server/transport/auth/staged_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace outfeed {

StagedFile::~StagedFile() {
  if (!staged_.empty()) unlink(staged_.c_str());
}

absl::Status StagedFile::Write(std::string_view contents, mode_t mode) {
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  std::string name = path_.string() + ".XXXXXX";
  const int descriptor = mkstemp(name.data());
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "writing " + path_.string());
  staged_ = name;
  errno = ENOSPC;  // What a short write means.
  const bool whole =
      std::cmp_equal(write(descriptor, contents.data(), contents.size()), contents.size()) &&
      fchmod(descriptor, mode) == 0 && fsync(descriptor) == 0;
  const int error = errno;
  close(descriptor);
  return whole ? absl::OkStatus() : absl::ErrnoToStatus(error, "writing " + path_.string());
}

absl::Status StagedFile::Commit() {
  if (std::rename(staged_.c_str(), path_.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, "writing " + path_.string());
  }
  staged_.clear();
  return absl::OkStatus();
}

}  // namespace outfeed
