#include "formats/json_stream.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/charset.h"
#include "formats/number.h"
#include "re2/re2.h"

namespace outfeed {
namespace {

constexpr absl::CharSet kInNumbers = absl::CharSet::AsciiAlphanumerics() | absl::CharSet("+-.");

// Python writes a stray byte in a file's name as half a surrogate pair, which RapidJSON refuses.
void ReplaceUnpairedSurrogates(std::string& line) {
  static constexpr LazyRE2 kSurrogate = {R"((?i)\\ud(?:[89ab]\w\w\\ud[c-f]\w\w|([89a-f]\w\w)))"};
  for (size_t at = 0; (at = line.find('\\', at)) != std::string::npos; at += 2) {
    std::string_view rest = std::string_view(line).substr(at), unpaired;
    if (!RE2::Consume(&rest, *kSurrogate, &unpaired)) continue;
    if (!unpaired.empty()) line.replace(at + 2, 4, "fffd");
    at = line.size() - rest.size() - 2;
  }
}

}  // namespace

JsonStream::JsonStream(LineReader lines, Layout layout)
    : lines_(std::move(lines)), layout_(layout) {}

bool JsonStream::NextLine() {
  at_end_ = !lines_.Next();
  line_.resize(kRoomForQuotes);
  line_ += Unchanged();
  if (layout_ != Layout::kDocuments) ReplaceUnpairedSurrogates(line_);
  if (!at_end_ && layout_ != Layout::kLogByLine && lines_.line_is_complete()) line_ += '\n';
  next_ = line_.data() + kRoomForQuotes;
  return !at_end_;
}

bool JsonStream::SkipToDocument() {
  while (true) {
    while (kSpaces.contains(Peek()) || Peek() == ',') Take();
    if (Peek() != 0 && !(Peek() == '/' && next_[1] == '/')) return true;
    if (!NextLine()) return false;
  }
}

void JsonStream::QuoteWord() {
  const absl::CharSet& letters = layout_ == Layout::kDocuments ? kInNumbers : kInWords;
  char* end = next_;
  while (letters.contains(*end)) ++end;
  const std::string_view word(next_, end);
  if (word.empty() || word[0] == '/' || word == "null") return;
  if (layout_ == Layout::kDocuments && !(absl::ascii_isalpha(word.back()) && ParseNumber(word)))
    return;
  // A key needs its own quotes.
  if (absl::StripLeadingAsciiWhitespace(std::string_view(end, line_.data() + line_.size()))
          .starts_with(':'))
    return;
  // The quotes take the place of two bytes that have been read.
  next_ -= kRoomForQuotes;
  std::ranges::copy(word, next_ + 1);
  *next_ = end[-1] = '"';
}

}  // namespace outfeed
