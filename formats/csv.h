// Records of a CSV file as people really save one. See line_reader.h for encodings and line ends.

#ifndef OUTFEED_FORMATS_CSV_H_
#define OUTFEED_FORMATS_CSV_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/input_file.h"
#include "formats/line_reader.h"
#include "formats/number.h"

namespace outfeed {

struct CsvRecord {
  // Without quotes, the spaces around them, or the empty fields that end the record.
  std::vector<std::string> fields;
  // The number of fields, the empty ones at the end included.
  size_t width = 0;
  // Where the record begins.
  int64_t line_number = 0;
  // False for a last record with no line end, which may have been cut off.
  bool complete = true;
  // Then its last field is whole, even without a line end.
  bool ends_with_quote = false;
};

// Streams the records that have a field, in the order of the file. Fields are quoted as in RFC
// 4180. Which records are titles, headers or comments is for the caller to say. For one thread.
class CsvReader {
 public:
  // The separator is a comma, a semicolon, a tab, a bar, or ' ' for any run of spaces and tabs. If
  // no first line "sep=;" gives it, it is the one that best splits the first lines into numbers.
  //
  // In a log, a last line that is cut off within quotes is given as it stands, with a line feed
  // ending its last field. In a growing one, a record waits until it is whole.
  explicit CsvReader(InputFile file, TextOptions options = {});

  // Moves to the next record. False at the end of the file or after an error: see status().
  bool Next();
  const absl::Status& status() const { return status_; }
  const CsvRecord& record() const { return record_; }
  const std::string& name() const { return lines_.name(); }
  int64_t stored_bytes_read() const { return lines_.stored_bytes_read(); }
  char separator() const { return separator_; }

  // A field of the current record as a number with the file's one DecimalMark.
  absl::StatusOr<double> Number(size_t column);

  // INVALID_ARGUMENT with the message "NAME:LINE: CAUSE", by default for the current record.
  absl::Status Error(std::string_view cause) const { return ErrorAt(record_.line_number, cause); }
  absl::Status ErrorAt(int64_t line_number, std::string_view cause) const {
    return lines_.ErrorAt(line_number, cause);
  }

 private:
  struct Line {
    std::string text;
    int64_t number = 0;
    bool complete = true;
  };

  void ChooseSeparator();
  bool ReadAhead();
  absl::StatusOr<bool> ReadRecord();

  LineReader lines_;
  const TextOptions options_;
  char separator_ = ',';
  std::deque<Line> ahead_;
  absl::Status status_;
  CsvRecord record_;
  // The bytes of `record_` so far, while it goes on within quotes.
  size_t quoted_bytes_ = 0;
  DecimalMark decimal_mark_;
};

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_CSV_H_
