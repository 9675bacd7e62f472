#include "formats/line_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "formats/text/utf8.h"
#include "status/macros.h"
#include "utf8_validity.h"

namespace outfeed {
namespace {

constexpr size_t kChunkBytes = 1 << 16;

size_t CountCharacters(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) ConsumeCharacter(text);
  return count;
}

}  // namespace

LineReader::LineReader(InputFile file, TextOptions options)
    : file_(std::move(file)), options_(options) {}

bool LineReader::Next() {
  if (!status_.ok()) return false;
  const absl::StatusOr<bool> found = ReadLine();
  status_ = found.status();
  return found.value_or(false);
}

absl::Status LineReader::ErrorAt(int64_t line_number, std::string_view cause) const {
  return absl::InvalidArgumentError(
      absl::StrCat(name(), ":", std::max<int64_t>(line_number, 1), ": ", cause));
}

absl::StatusOr<bool> LineReader::ReadLine() {
  if (options_.growing) at_end_ = false;
  size_t end = text_.find(line_end_, position_);
  while (end == std::string::npos && !at_end_ &&
         text_.size() - position_ <= options_.max_line_bytes) {
    text_.erase(0, std::exchange(position_, 0));
    const size_t searched = text_.size();
    OUTFEED_RETURN_IF_ERROR(Refill());
    end = text_.find(line_end_, searched);
  }
  line_is_complete_ = end != std::string::npos;
  if (!line_is_complete_ && at_end_ && options_.growing) return false;
  if (!line_is_complete_ && position_ == text_.size()) return false;
  line_ = std::string_view(text_).substr(position_, end - position_);
  position_ += line_.size() + (line_is_complete_ ? 1 : 0);
  ++line_number_;
  OUTFEED_RETURN_IF_ERROR(CheckLine());
  return true;
}

absl::Status LineReader::CheckLine() {
  while (options_.is_log && line_.starts_with('\0')) line_.remove_prefix(1);
  while (options_.is_log && line_.ends_with('\0')) line_.remove_suffix(1);
  if (options_.is_log && !line_is_complete_) line_ = DropUnfinishedCharacter(line_);
  const auto refuse = [&](std::string_view cause, std::string_view example) {
    if (!file_.encoding().has_option) return Error(absl::StrCat(cause, "; save the file as UTF-8"));
    return Error(absl::StrCat(cause, "; name the file's encoding, as in --encoding ", example,
                              ", or save it as UTF-8"));
  };
  if (line_.find('\0') != std::string::npos) {
    return refuse("this is not a text file: it has a zero byte", "utf-16");
  }
  if (line_.size() > options_.max_line_bytes) {
    return Error(
        absl::StrFormat("the line is longer than the limit of %d bytes", options_.max_line_bytes));
  }
  if (line_number_ == 1 || options_.is_log) absl::ConsumePrefix(&line_, "\xef\xbb\xbf");
  while (line_.ends_with('\r')) line_.remove_suffix(1);
  if (const size_t valid = utf8_range::SpanStructurallyValid(line_); valid < line_.size()) {
    return refuse(absl::StrFormat("the line is not %s text at character %d", decoder_->name(),
                                  CountCharacters(line_.substr(0, valid)) + 1),
                  "cp1252 or shift_jis");
  }
  bytes_ += line_.size() + (line_is_complete_ ? 1 : 0);
  if (bytes_ <= options_.max_bytes) return absl::OkStatus();
  return Error(
      absl::StrFormat("the text is longer than the limit of %d bytes", options_.max_bytes));
}

absl::Status LineReader::Refill() {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, file_.Peek(kChunkBytes));
  at_end_ = bytes.size() < kChunkBytes;
  const bool is_start = !decoder_;
  if (is_start) {
    OUTFEED_ASSIGN_OR_RETURN(decoder_, TextDecoder::Create(file_.encoding().name, bytes));
  }
  std::string_view rest = bytes;
  const bool valid = decoder_->Decode(rest, text_);
  if (valid && at_end_ && !options_.is_log && !rest.empty()) {
    return file_.Error(absl::StrCat("the ", decoder_->name(),
                                    " text is cut off within a character; copy the file again"));
  }
  if (is_start && text_.find('\n') == std::string::npos) {
    const size_t first = text_.find('\r');
    const bool lf_may_follow = (!at_end_ || options_.growing) && first + 2 >= text_.size();
    if (first != std::string::npos && !lf_may_follow) line_end_ = '\r';
  }
  // A byte that UTF-8 never has, so that CheckLine refuses the line when its turn comes.
  if (!valid) text_ += {'\xff', line_end_};
  return file_.Read(bytes.size() - rest.size()).status();
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& path, size_t max_bytes) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  return ReadText(std::move(file), max_bytes);
}

absl::StatusOr<std::string> ReadText(InputFile file, size_t max_bytes) {
  LineReader lines(std::move(file), TextOptions::UpTo(max_bytes));
  std::string text;
  while (lines.Next()) absl::StrAppend(&text, lines.line(), lines.line_is_complete() ? "\n" : "");
  OUTFEED_RETURN_IF_ERROR(lines.status());
  return text;
}

}  // namespace outfeed
