#include "formats/input_file.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxBytesPerRead = 1 << 20;

// What a clone or a download leaves in place of a file, by how it begins.
constexpr std::pair<std::string_view, std::string_view> kStandIns[] = {
    {"version https://git-lfs", "this is a Git LFS pointer; fetch the file with `git lfs pull`"},
    {"/annex/objects/", "this is a git-annex pointer; fetch the file with `git annex get`"},
    {"<!doctype html", "this is a web page; download the raw file instead"},
};
constexpr size_t kStandInBytes = 32;

}  // namespace

void InputFile::Closer::operator()(gzFile_s* file) const { gzclose_r(file); }

InputFile::InputFile(std::string name, gzFile_s* file, TextEncoding encoding)
    : name_(std::move(name)), encoding_(std::move(encoding)), file_(file) {}

absl::StatusOr<InputFile> InputFile::Open(const std::filesystem::path& path,
                                          TextEncoding encoding) {
  return Open(path, path.string(), std::move(encoding));
}

absl::StatusOr<InputFile> InputFile::Open(const std::filesystem::path& path, std::string name,
                                          TextEncoding encoding) {
  // zlib passes a file that is not gzipped through as it is.
  // Another user's pipe, as under sudo, cannot be opened again by name.
  const bool is_pipe = path == "/dev/stdin" && lseek(STDIN_FILENO, 0, SEEK_CUR) < 0;
  gzFile_s* file = is_pipe ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe");
  if (file == nullptr) {
    return absl::ErrnoToStatus(errno, absl::StrCat(name, ": cannot open the file"));
  }
  gzbuffer(file, 1 << 16);
  return UnlessStandIn(InputFile(std::move(name), file, std::move(encoding)));
}

absl::StatusOr<InputFile> InputFile::FromBytes(std::string name, std::string_view bytes) {
  const auto failure = [&] {
    return absl::ErrnoToStatus(errno, absl::StrCat(name, ": cannot hold the file in memory"));
  };
  const int descriptor = memfd_create("outfeed-input", MFD_CLOEXEC);
  if (descriptor < 0) return failure();
  absl::Cleanup close_it = [descriptor] { close(descriptor); };
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(descriptor, bytes.data() + done, bytes.size() - done, done);
    if (written < 0) return failure();
    done += written;
  }
  gzFile_s* file = gzdopen(descriptor, "rb");
  if (file == nullptr) return failure();
  std::move(close_it).Cancel();
  return UnlessStandIn(InputFile(std::move(name), file));
}

absl::StatusOr<InputFile> InputFile::UnlessStandIn(InputFile file) {
  OUTFEED_ASSIGN_OR_RETURN(std::string_view start, file.Peek(kStandInBytes));
  start = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(start, "\xef\xbb\xbf"));
  for (const auto& [beginning, cause] : kStandIns) {
    if (absl::StartsWithIgnoreCase(start, beginning)) return file.Error(cause);
  }
  return file;
}

absl::StatusOr<std::string_view> InputFile::Read(size_t size) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, Peek(size));
  consumed_ = bytes.size();
  return bytes;
}

absl::StatusOr<std::string_view> InputFile::Peek(size_t size) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  // zlib reads ahead, and would stop at an end that it met before the file grew.
  if (buffer_.size() < size && !is_gzipped()) gzclearerr(file_.get());
  while (buffer_.size() < size) {
    const size_t had = buffer_.size();
    buffer_.resize(had + std::min(size - had, kMaxBytesPerRead));
    const int got = gzread(file_.get(), buffer_.data() + had, buffer_.size() - had);
    const int read_errno = errno;
    buffer_.resize(had + std::max(got, 0));
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_OK && got == 0) break;
    if (code == Z_OK) continue;
    if (code == Z_ERRNO) {
      return absl::ErrnoToStatus(read_errno, absl::StrCat(name_, ": cannot read the file"));
    }
    return Error(code == Z_BUF_ERROR ? "the gzip data is cut off; copy the file again"
                                     : "the gzip data is damaged; copy the file again");
  }
  return std::string_view(buffer_).substr(0, size);
}

absl::Status InputFile::Skip(int64_t size) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  const int64_t buffered = std::min<int64_t>(size, buffer_.size());
  buffer_.erase(0, buffered);
  // Once zlib knows that a file is not gzipped, it seeks in it rather than reading.
  gzdirect(file_.get());
  if (size == buffered || gzseek(file_.get(), size - buffered, SEEK_CUR) >= 0) {
    return absl::OkStatus();
  }
  return Error("cannot move on in the file");
}

bool InputFile::is_gzipped() const { return gzdirect(file_.get()) == 0; }

int64_t InputFile::stored_bytes_read() const { return gzoffset(file_.get()); }

absl::Status InputFile::Error(std::string_view cause) const {
  return absl::InvalidArgumentError(absl::StrCat(name_, ": ", cause));
}

}  // namespace outfeed
