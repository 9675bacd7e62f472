#ifndef OUTFEED_FORMATS_INPUT_FILE_H_
#define OUTFEED_FORMATS_INPUT_FILE_H_

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

struct gzFile_s;

namespace outfeed {

// The bytes of a file or a pipe, read once from start to end, and decompressed if they are
// gzipped. Every error begins with the file's name. For one thread.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path);

  const std::string& name() const { return name_; }

  // The next `size` bytes, or fewer at the end of the file. They stay valid until the next call.
  // Memory grows only as bytes arrive, so `size` may come from the file itself.
  absl::StatusOr<std::string_view> Read(size_t size);
  // The same, but they are still to be read.
  absl::StatusOr<std::string_view> Peek(size_t size);

  // INVALID_ARGUMENT with the message "NAME: CAUSE".
  absl::Status Error(std::string_view cause) const;

 private:
  struct Closer {
    void operator()(gzFile_s* file) const;
  };

  InputFile(std::string name, gzFile_s* file);

  std::string name_;
  std::unique_ptr<gzFile_s, Closer> file_;
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_INPUT_FILE_H_
