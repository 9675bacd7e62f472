// The one place that turns a text file into UTF-8 lines. It may be gzipped, in any encoding that
// encoding.h takes, and have LF, CRLF or CR line ends.

#ifndef OUTFEED_FORMATS_LINE_READER_H_
#define OUTFEED_FORMATS_LINE_READER_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/encoding.h"
#include "formats/input_file.h"

namespace outfeed {

struct TextOptions {
  size_t max_line_bytes = size_t{64} << 20;
  // Of all the text.
  size_t max_bytes = SIZE_MAX;
  // The file is still being written: a line is held back until its line end has come, and Next()
  // may be called again after it has found the end.
  bool growing = false;
  // Forgives what joining files and crashing do to a log: a byte-order mark at the start of any
  // line, zero bytes at either end of a line, and half a character at the end of the file.
  bool is_log = false;

  static TextOptions ForLog(bool growing) { return {.growing = growing, .is_log = true}; }

  static TextOptions UpTo(size_t bytes) { return {.max_line_bytes = bytes, .max_bytes = bytes}; }
};

// Holds little more than one line in memory. For one thread.
//
//   LineReader lines(std::move(file));
//   while (lines.Next()) {
//     if (!Parse(lines.line())) return lines.Error("expected a number");
//   }
//   return lines.status();
class LineReader {
 public:
  explicit LineReader(InputFile file, TextOptions options = {});

  // Moves to the next line. False at the end of the file or after an error: see status().
  bool Next();
  const absl::Status& status() const { return status_; }

  // Valid UTF-8 without its line end, and otherwise untrimmed. It lasts until Next() or a move.
  std::string_view line() const { return line_; }
  // Counted from 1.
  int64_t line_number() const { return line_number_; }
  // False for a last line with no line end, which may have been cut off.
  bool line_is_complete() const { return line_is_complete_; }
  const std::string& name() const { return file_.name(); }
  int64_t stored_bytes_read() const { return file_.stored_bytes_read(); }

  // INVALID_ARGUMENT with the message "NAME:LINE: CAUSE", by default for the current line.
  absl::Status Error(std::string_view cause) const { return ErrorAt(line_number_, cause); }
  absl::Status ErrorAt(int64_t line_number, std::string_view cause) const;

 private:
  absl::StatusOr<bool> ReadLine();
  absl::Status CheckLine();
  absl::Status Refill();

  InputFile file_;
  TextOptions options_;
  absl::Status status_;
  // Made when the first bytes have come.
  std::optional<TextDecoder> decoder_;
  bool at_end_ = false;
  char line_end_ = '\n';
  std::string text_;
  size_t position_ = 0;  // Of the next line, in `text_`.
  size_t bytes_ = 0;     // Of the lines so far.
  std::string_view line_;
  int64_t line_number_ = 0;
  bool line_is_complete_ = true;
};

// The whole of a text file, with LF line ends. Fails if that is over `max_bytes`.
absl::StatusOr<std::string> ReadText(const std::filesystem::path& path, size_t max_bytes);
absl::StatusOr<std::string> ReadText(InputFile file, size_t max_bytes);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_LINE_READER_H_
