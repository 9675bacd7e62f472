#ifndef OUTFEED_FORMATS_INPUT_FILE_H_
#define OUTFEED_FORMATS_INPUT_FILE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/encoding.h"

struct gzFile_s;

namespace outfeed {

// The bytes of a file or a pipe, read once from start to end, and decompressed if they are
// gzipped. If they are not, a read after the end gives what has been appended since. What only
// stands in for a file, such as a Git LFS pointer, cannot be opened. Every error begins with the
// file's name. For one thread.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path,
                                        TextEncoding encoding = {});
  // The same, where messages are to call the file something else.
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path, std::string name,
                                        TextEncoding encoding);
  // A file that holds a copy of `bytes`.
  static absl::StatusOr<InputFile> FromBytes(std::string name, std::string_view bytes);

  const std::string& name() const { return name_; }
  // For whoever reads it as text.
  const TextEncoding& encoding() const { return encoding_; }

  // The next `size` bytes, or fewer at the end of the file. They stay valid until the next call.
  // Memory grows only as bytes arrive, so `size` may come from the file itself.
  absl::StatusOr<std::string_view> Read(size_t size);
  // The same, but they are still to be read.
  absl::StatusOr<std::string_view> Peek(size_t size);
  // Passes over `size` bytes, of which there may be fewer.
  absl::Status Skip(int64_t size);

  bool is_gzipped() const;
  // About how much of the file, as it is stored, has been read.
  int64_t stored_bytes_read() const;

  // INVALID_ARGUMENT with the message "NAME: CAUSE".
  absl::Status Error(std::string_view cause) const;

 private:
  struct Closer {
    void operator()(gzFile_s* file) const;
  };

  InputFile(std::string name, gzFile_s* file, TextEncoding encoding = {});
  static absl::StatusOr<InputFile> UnlessStandIn(InputFile file);

  std::string name_;
  TextEncoding encoding_;
  std::unique_ptr<gzFile_s, Closer> file_;
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_INPUT_FILE_H_
