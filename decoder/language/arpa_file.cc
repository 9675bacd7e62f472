#include "decoder/language/arpa_file.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "decoder/text/words.h"
#include "formats/input_file.h"
#include "formats/line_reader.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

constexpr std::string_view kKenLmMagic = "mmap lm ";
constexpr size_t kMaxOrder = 32;
constexpr int64_t kMaxNgrams = 1'000'000'000;
// Toolkits write a probability of zero as -99, or as -inf.
constexpr float kLeastLog10 = -1000;

class ArpaParser {
 public:
  explicit ArpaParser(LineReader lines) : lines_(std::move(lines)) {}

  absl::StatusOr<NgramModel> Parse() {
    OUTFEED_RETURN_IF_ERROR(SkipToData());
    OUTFEED_ASSIGN_OR_RETURN(const std::vector<int64_t> counts, ParseCounts());
    NgramModelBuilder builder(counts);
    for (size_t length = 1; length <= counts.size(); ++length) {
      OUTFEED_RETURN_IF_ERROR(Expect(absl::StrFormat("\\%d-grams:", length)));
      int64_t count = 0;
      for (; NextLine() && !fields_[0].starts_with('\\'); ++count) {
        OUTFEED_RETURN_IF_ERROR(ParseNgram(length, builder));
      }
      if (count != counts[length - 1]) {
        return Error(absl::StrFormat(
            "the header promises %d %d-grams, but there are %d; the file is cut off or was edited",
            counts[length - 1], length, count));
      }
    }
    OUTFEED_RETURN_IF_ERROR(Expect("\\end\\"));
    return std::move(builder).Finish();
  }

 private:
  // Moves to the next line that is not blank. At the end, there are no fields.
  bool NextLine() {
    fields_.clear();
    while (fields_.empty() && lines_.Next()) SplitWords(lines_.line(), fields_);
    return !fields_.empty();
  }

  // A failure to read explains whatever else seems wrong.
  absl::Status Error(std::string_view cause) const {
    return lines_.status().ok() ? lines_.Error(cause) : lines_.status();
  }

  absl::Status Expect(std::string_view marker) const {
    if (fields_.size() == 1 && absl::EqualsIgnoreCase(fields_[0], marker)) return absl::OkStatus();
    return Error(
        absl::StrFormat("expected %s but found %s", marker,
                        fields_.empty() ? "the end; the file is cut off" : Quoted(lines_.line())));
  }

  absl::Status SkipToData() {
    while (NextLine()) {
      if (absl::EqualsIgnoreCase(fields_[0], "\\data\\")) return absl::OkStatus();
      if (fields_[0] == "iARPA" || fields_[0] == "qARPA") {
        return Error("this is one of IRSTLM's own formats; convert it with compile-lm --text=yes");
      }
    }
    return Error("there is no \\data\\ line, so this is not an ARPA language model");
  }

  absl::StatusOr<std::vector<int64_t>> ParseCounts() {
    std::vector<int64_t> counts;
    int64_t total = 0;
    while ((NextLine() && !fields_[0].starts_with('\\')) || counts.empty()) {
      const std::string line = absl::StrJoin(fields_, "");
      const std::string start = absl::StrFormat("ngram%d=", counts.size() + 1);
      int64_t count = 0;
      if (!absl::StartsWithIgnoreCase(line, start) ||
          !absl::SimpleAtoi(line.substr(start.size()), &count) || count < 0) {
        return Error(
            absl::StrFormat("expected a count such as \"ngram %d=100\"", counts.size() + 1));
      }
      if (count > kMaxNgrams - total || counts.size() == kMaxOrder) {
        return Error(absl::StrFormat("the limits are %d n-grams and order %d; prune the model",
                                     kMaxNgrams, kMaxOrder));
      }
      total += count;
      counts.push_back(count);
    }
    return counts;
  }

  absl::StatusOr<float> ParseLog10(std::string_view field, float most, std::string_view what) {
    const auto log10 = static_cast<float>(ParseNumber(field).value_or(NAN));
    if (!(log10 <= most)) {
      return Error(absl::StrFormat("%s is not the log10 of %s", Quoted(field), what));
    }
    if (const auto conflict = decimal_mark_.Check(field, log10, lines_.line_number())) {
      return Error(absl::StrFormat("a number is %s, but %s", Quoted(field), *conflict));
    }
    return static_cast<float>(std::max(log10, kLeastLog10) * std::numbers::ln10);
  }

  absl::Status ParseNgram(size_t length, NgramModelBuilder& builder) {
    if (fields_.size() != length + 1 && fields_.size() != length + 2) {
      return Error(absl::StrFormat(
          "expected a log-probability, %d word(s) and perhaps a back-off weight, but found %s",
          length, Quoted(lines_.line())));
    }
    // Rounding in some toolkits leaves a probability just above one.
    OUTFEED_ASSIGN_OR_RETURN(const float log_prob, ParseLog10(fields_[0], 1e-3, "a probability"));
    float backoff = 0;
    if (fields_.size() == length + 2) {
      OUTFEED_ASSIGN_OR_RETURN(backoff,
                               ParseLog10(fields_.back(), -kLeastLog10, "a back-off weight"));
    }
    words_.clear();
    for (size_t i = 1; length > 1 && i <= length; ++i) {
      const std::optional<NgramModel::WordId> word = builder.FindWord(fields_[i]);
      if (!word.has_value()) {
        return Error(absl::StrFormat("%s is not among the 1-grams", Quoted(fields_[i])));
      }
      words_.push_back(*word);
    }
    const bool added = length == 1 ? builder.AddWord(fields_[1], log_prob, backoff)
                                   : builder.AddNgram(words_, log_prob, backoff);
    return added ? absl::OkStatus() : Error("this n-gram is listed twice; remove one");
  }

  LineReader lines_;
  DecimalMark decimal_mark_;
  std::vector<std::string_view> fields_;
  std::vector<NgramModel::WordId> words_;
};

}  // namespace

absl::StatusOr<NgramModel> ReadArpaFile(const std::filesystem::path& path,
                                        const TextEncoding& encoding) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path, encoding));
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view start, file.Peek(kKenLmMagic.size()));
  if (start == kKenLmMagic) {
    return file.Error(
        "this is a KenLM binary, which cannot be read or turned back; give the ARPA file that "
        "build_binary made it from (gzipped is fine), or make one from the text with "
        "`lmplz -o 4 < text.txt > model.arpa`");
  }
  return ArpaParser(LineReader(std::move(file))).Parse();
}

}  // namespace outfeed::ctc
