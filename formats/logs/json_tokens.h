#ifndef OUTFEED_FORMATS_LOGS_JSON_TOKENS_H_
#define OUTFEED_FORMATS_LOGS_JSON_TOKENS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "formats/line_reader.h"

namespace outfeed::logs {

// The tokens of JSON as logs have it, which no strict parser takes: with Python's NaN and Infinity,
// and with numbers left as text, so that 64-bit steps stay exact. Comments that begin with //
// are passed over. For one thread.
class JsonTokens {
 public:
  enum class Kind {
    kOpenObject,
    kCloseObject,
    kOpenArray,
    kCloseArray,
    kColon,
    kComma,
    kString,
    // Anything without quotes, such as 1e-3, NaN or true.
    kWord,
    // A string that does not end on its line, or has an unknown escape.
    kBadString,
    kEndOfLine,
    // See lines().status().
    kEndOfFile,
  };

  explicit JsonTokens(LineReader lines) : lines_(std::move(lines)) {}

  // Gives kEndOfLine only if `within_line`, and otherwise goes on to the next line.
  Kind Next(bool within_line);
  void SkipRestOfLine() { rest_ = {}; }

  // Of a string, without its escapes; or of any other token, as it stands. It lasts until Next().
  std::string_view text() const { return text_; }
  const LineReader& lines() const { return lines_; }

 private:
  Kind ReadString();

  LineReader lines_;
  std::string_view rest_;
  std::string_view text_;
  std::string unescaped_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_JSON_TOKENS_H_
