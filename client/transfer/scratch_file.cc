#include "client/transfer/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"

namespace outfeed {
namespace {

std::string Folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

absl::Status Failure() {
  const absl::Status cause = absl::ErrnoToStatus(
      errno,
      absl::StrCat("cannot use a scratch file in ", Folder(), " (TMPDIR chooses the folder)"));
  return absl::FailedPreconditionError(cause.message());
}

}  // namespace

absl::StatusOr<ScratchFile> ScratchFile::Create() {
  std::string name = Folder() + "/outfeed-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return Failure();
  unlink(name.c_str());
  return ScratchFile(descriptor);
}

ScratchFile::~ScratchFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status ScratchFile::Write(int64_t offset, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (written < 0) return Failure();
    done += written;
  }
  return absl::OkStatus();
}

absl::Status ScratchFile::Read(int64_t offset, std::span<std::byte> bytes) const {
  const ssize_t got = pread(descriptor_, bytes.data(), bytes.size(), offset);
  if (got >= 0) errno = EIO;
  return got == std::ssize(bytes) ? absl::OkStatus() : Failure();
}

std::filesystem::path ScratchFile::path() const {
  return absl::StrCat("/proc/self/fd/", descriptor_);
}

}  // namespace outfeed
