// The one place that turns a text file, as people really save it, into UTF-8 lines. It may be
// gzipped; in UTF-8 or UTF-16, with or without a byte-order mark; with LF, CRLF or CR line ends;
// and within the Markdown fence that it was copied with.

#ifndef OUTFEED_FORMATS_LINE_READER_H_
#define OUTFEED_FORMATS_LINE_READER_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/input_file.h"

namespace outfeed {

struct TextOptions {
  size_t max_line_bytes = size_t{64} << 20;
  // Takes a line that is not UTF-8 as Windows-1252, which spreadsheets write, instead of failing.
  bool allow_windows_1252 = false;
  // The file is still being written: a line is held back until its line end has come, and Next()
  // may be called again after it has found the end.
  bool growing = false;
  // Forgives what joining files and crashing do to a log: a byte-order mark at the start of any
  // line, zero bytes at either end of a line, and half a UTF-16 character at the end of the file.
  bool is_log = false;

  static TextOptions ForLog(bool growing) {
    return {.allow_windows_1252 = true, .growing = growing, .is_log = true};
  }
};

// Holds little more than one line in memory. For one thread.
//
//   OUTFEED_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(path));
//   while (lines.Next()) {
//     if (!Parse(lines.line())) return lines.Error("expected a number");
//   }
//   return lines.status();
class LineReader {
 public:
  static absl::StatusOr<LineReader> Open(const std::filesystem::path& path,
                                         TextOptions options = {});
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
  bool IsFence();
  absl::Status CheckLine();
  absl::Status Refill();

  InputFile file_;
  TextOptions options_;
  absl::Status status_;
  bool started_ = false;
  bool at_end_ = false;
  bool fenced_ = false;
  std::optional<std::endian> utf16_;
  char line_end_ = '\n';
  std::string text_;
  size_t position_ = 0;  // Of the next line, in `text_`.
  std::string converted_line_;
  std::string_view line_;
  int64_t line_number_ = 0;
  bool line_is_complete_ = true;
};

// The whole of a text file, with LF line ends. Fails if that is over `max_bytes`.
absl::StatusOr<std::string> ReadText(const std::filesystem::path& path, size_t max_bytes);
absl::StatusOr<std::string> ReadText(InputFile file, size_t max_bytes);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_LINE_READER_H_
