#include "formats/line_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "formats/encoding.h"
#include "formats/text/utf8.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kChunkBytes = 1 << 16;

// Without a byte-order mark, UTF-16 shows in the zero half of its first ASCII characters.
std::optional<std::endian> Utf16Order(std::string_view start) {
  if (start.starts_with("\xff\xfe")) return std::endian::little;
  if (start.starts_with("\xfe\xff")) return std::endian::big;
  if (start.size() < 4) return std::nullopt;
  if (start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0) return std::endian::little;
  if (start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0) return std::endian::big;
  return std::nullopt;
}

}  // namespace

absl::StatusOr<LineReader> LineReader::Open(const std::filesystem::path& path,
                                            TextOptions options) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  return LineReader(std::move(file), options);
}

LineReader::LineReader(InputFile file, TextOptions options)
    : file_(std::move(file)), options_(options) {}

bool LineReader::Next() {
  if (!status_.ok()) return false;
  absl::StatusOr<bool> found = ReadLine();
  while (found.value_or(false) && IsFence()) found = ReadLine();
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

bool LineReader::IsFence() {
  if (!line_.starts_with("```")) return false;
  if (line_number_ == 1) return fenced_ = std::ranges::all_of(line_.substr(3), absl::ascii_isalnum);
  return fenced_ && line_.size() == 3;
}

absl::Status LineReader::CheckLine() {
  while (options_.is_log && line_.starts_with('\0')) line_.remove_prefix(1);
  while (options_.is_log && line_.ends_with('\0')) line_.remove_suffix(1);
  if (line_.find('\0') != std::string::npos) {
    return Error("this is not a text file: it has a zero byte");
  }
  if (line_.size() > options_.max_line_bytes) {
    return Error(
        absl::StrFormat("the line is longer than the limit of %d bytes", options_.max_line_bytes));
  }
  if (line_number_ == 1 || options_.is_log) absl::ConsumePrefix(&line_, "\xef\xbb\xbf");
  while (line_.ends_with('\r')) line_.remove_suffix(1);
  if (IsUtf8(line_)) return absl::OkStatus();
  if (!options_.allow_windows_1252) {
    return Error("the line is not UTF-8 text; save the file as UTF-8");
  }
  converted_line_ = encoding::Windows1252AsUtf8(line_);
  line_ = converted_line_;
  return absl::OkStatus();
}

absl::Status LineReader::Refill() {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, file_.Peek(kChunkBytes));
  at_end_ = bytes.size() < kChunkBytes;
  if (!started_) utf16_ = Utf16Order(bytes);
  size_t used = bytes.size();
  if (utf16_) {
    used = encoding::AppendUtf16AsUtf8(bytes, *utf16_, text_);
    if (at_end_ && !options_.is_log && used != bytes.size()) {
      return file_.Error("the UTF-16 text is cut off within a character; copy the file again");
    }
  } else {
    text_ += bytes;
  }
  if (!std::exchange(started_, true) && text_.find('\n') == std::string::npos) {
    const size_t first = text_.find('\r');
    const bool lf_may_follow = (!at_end_ || options_.growing) && first + 2 >= text_.size();
    if (first != std::string::npos && !lf_may_follow) line_end_ = '\r';
  }
  return file_.Read(used).status();
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& path, size_t max_bytes) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  return ReadText(std::move(file), max_bytes);
}

absl::StatusOr<std::string> ReadText(InputFile file, size_t max_bytes) {
  LineReader lines(std::move(file), {.max_line_bytes = max_bytes});
  std::string text;
  while (lines.Next()) {
    absl::StrAppend(&text, lines.line(), lines.line_is_complete() ? "\n" : "");
    if (text.size() > max_bytes) {
      return lines.Error(
          absl::StrFormat("the text is longer than the limit of %d bytes", max_bytes));
    }
  }
  OUTFEED_RETURN_IF_ERROR(lines.status());
  return text;
}

}  // namespace outfeed
