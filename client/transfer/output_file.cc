#include "client/transfer/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "status/macros.h"

namespace outfeed {

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  // Such as /dev/stdout, which may lead to a file that the shell has opened.
  if (path_.empty() || path_.native().starts_with("/dev/std") ||
      std::filesystem::is_other(path_, error))
    return;
  if (auto target = std::filesystem::canonical(path_, error); !error) path_ = std::move(target);
  absl::BitGen random;
  partial_ = path_.parent_path() /
             absl::StrCat(".outfeed-export-", absl::Hex(absl::Uniform<uint64_t>(random)));
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

absl::Status OutputFile::Failure() const {
  return absl::ErrnoToStatus(
      errno, absl::StrCat("cannot write ", path_.empty() ? "the output" : path_.string()));
}

absl::Status OutputFile::Write(bool last) {
  if (descriptor_ < 0) {
    const std::filesystem::path& path = partial_.empty() ? path_ : partial_;
    // What replaces a private file is private too.
    struct stat earlier;
    const mode_t mode = stat(path_.c_str(), &earlier) == 0 ? (earlier.st_mode & 0666) | 0600 : 0666;
    descriptor_ = path.empty()
                      ? dup(STDOUT_FILENO)
                      : open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, mode);
    if (descriptor_ < 0) return Failure();
  }
  for (std::string_view rest = pending_; !rest.empty();) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written < 0) return Failure();
    rest.remove_prefix(written);
  }
  std::string().swap(pending_);
  if (partial_.empty()) return absl::OkStatus();
  if (last && fdatasync(descriptor_) != 0) return Failure();
  return close(std::exchange(descriptor_, -1)) == 0 ? absl::OkStatus() : Failure();
}

absl::Status OutputFile::Finish() {
  OUTFEED_RETURN_IF_ERROR(Write(/*last=*/true));
  if (!partial_.empty() && std::rename(partial_.c_str(), path_.c_str()) != 0) return Failure();
  partial_.clear();
  return absl::OkStatus();
}

}  // namespace outfeed
