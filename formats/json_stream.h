#ifndef OUTFEED_FORMATS_JSON_STREAM_H_
#define OUTFEED_FORMATS_JSON_STREAM_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/charset.h"
#include "formats/line_reader.h"
#include "rapidjson/reader.h"

namespace outfeed {

// For JSON as people write it. Numbers come as text, which ParseNumber reads exactly.
inline constexpr unsigned kJsonFlags =
    rapidjson::kParseIterativeFlag | rapidjson::kParseStopWhenDoneFlag |
    rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
    rapidjson::kParseNumbersAsStringsFlag;
inline constexpr int kMaxJsonDepth = 64;

// A text file as RapidJSON's input stream, a line at a time. Programs write bare values that JSON
// lacks, such as nan, -inf and None, so it hands such words over as strings. For one thread.
class JsonStream {
 public:
  enum class Layout {
    // Only the spellings of NaN and infinity may be bare.
    kDocuments,
    // Any word may be.
    kLog,
    // The same, and a document must end on its line.
    kLogByLine,
  };

  JsonStream(LineReader lines, Layout layout);
  JsonStream(const JsonStream&) = delete;
  JsonStream& operator=(const JsonStream&) = delete;

  // Passes over what may lie between two documents. False at the end: see lines().status().
  bool SkipToDocument();
  void SkipRestOfLine() { next_ = line_.data() + line_.size(); }

  const LineReader& lines() const { return lines_; }
  // The current line, before the latest token and from it on.
  std::string_view before_token() const { return Unchanged().substr(0, token_); }
  std::string_view from_token() const { return Unchanged().substr(before_token().size()); }

  // The rest is RapidJSON's Stream concept. A zero byte is the end.
  using Ch = char;
  char Peek() const { return *next_; }
  char Take() {
    const char taken = *next_++;
    if (taken == '\n') NextLine();
    return taken;
  }
  size_t Tell() const { return 0; }
  // For kParseInsituFlag, with which a string lasts only until the next line is read.
  char* PutBegin() { return put_ = next_; }
  void Put(char byte) { *put_++ = byte; }
  size_t PutEnd(const char* begin) const { return put_ - begin; }
  // Called before every token.
  friend void SkipWhitespace(JsonStream& stream) { stream.StartToken(); }

 private:
  static constexpr size_t kRoomForQuotes = 2;
  static constexpr absl::CharSet kSpaces = absl::CharSet::AsciiWhitespace();
  static constexpr absl::CharSet kInWords =
      ~(kSpaces | absl::CharSet("\"{}[]:,") | absl::CharSet::Char(0));

  bool NextLine();
  void StartToken() {
    while (kSpaces.contains(Peek())) Take();
    token_ = next_ - line_.data() - kRoomForQuotes;
    if (kInWords.contains(Peek())) QuoteWord();
  }
  void QuoteWord();
  std::string_view Unchanged() const { return at_end_ ? "" : lines_.line(); }

  LineReader lines_;
  const Layout layout_;
  // A copy of the line, after room for two quotes.
  std::string line_;
  char* next_ = line_.data();
  char* put_ = nullptr;
  size_t token_ = 0;
  bool at_end_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_JSON_STREAM_H_
