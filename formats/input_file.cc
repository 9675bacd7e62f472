#include "formats/input_file.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxBytesPerRead = 1 << 20;

}  // namespace

void InputFile::Closer::operator()(gzFile_s* file) const { gzclose_r(file); }

InputFile::InputFile(std::string name, gzFile_s* file) : name_(std::move(name)), file_(file) {}

absl::StatusOr<InputFile> InputFile::Open(const std::filesystem::path& path) {
  // zlib passes a file that is not gzipped through as it is.
  gzFile_s* file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) {
    return absl::ErrnoToStatus(errno, absl::StrCat(path.string(), ": cannot open the file"));
  }
  gzbuffer(file, 1 << 16);
  return InputFile(path.string(), file);
}

absl::StatusOr<std::string_view> InputFile::Read(size_t size) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, Peek(size));
  consumed_ = bytes.size();
  return bytes;
}

absl::StatusOr<std::string_view> InputFile::Peek(size_t size) {
  buffer_.erase(0, std::exchange(consumed_, 0));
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

absl::Status InputFile::Error(std::string_view cause) const {
  return absl::InvalidArgumentError(absl::StrCat(name_, ": ", cause));
}

}  // namespace outfeed
