#ifndef OUTFEED_CLIENT_TRANSFER_OUTPUT_FILE_H_
#define OUTFEED_CLIENT_TRANSFER_OUTPUT_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"

namespace outfeed {

// A file that takes its name only once it is whole, so that a failed export leaves no half of one
// and spoils no earlier one. It holds no descriptor between calls, so there may be thousands.
class OutputFile {
 public:
  // An empty path is standard output. That and a pipe or a device are written as they are.
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  // What is yet to be written, for the caller to append to.
  std::string& pending() { return pending_; }

  absl::Status WritePending() { return Write(/*last=*/false); }
  absl::Status Finish();

 private:
  absl::Status Write(bool last);
  absl::Status Failure() const;

  std::filesystem::path path_;
  // Empty if it is written as it is.
  std::filesystem::path partial_;
  // Kept only for what is written as it is.
  int descriptor_ = -1;
  std::string pending_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_OUTPUT_FILE_H_
