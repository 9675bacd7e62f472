#include "formats/logs/json_rows.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "formats/logs/json_tokens.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

using Token = JsonTokens::Kind;

constexpr int kMaxDepth = 64;
constexpr size_t kMaxRowBytes = 64 << 20;

bool IsFirstOfColumn(const Cell& cell) { return cell.key == "step/0" || cell.key == "epoch/0"; }

class JsonRows : public RowSource {
 public:
  JsonRows(InputFile file, JsonLayout layout, bool growing)
      : by_line_(layout == JsonLayout::kLines),
        growing_(growing && by_line_),
        tokens_(LineReader(std::move(file), TextOptions::ForLog(growing_))) {}

  absl::StatusOr<bool> Next(Row& row) override {
    absl::StatusOr<bool> found = ReadRow(row);
    OUTFEED_RETURN_IF_ERROR(tokens_.lines().status());
    if (found.ok() || !by_line_ || place_ != Place::kTop) return found;
    tokens_.SkipRestOfLine();
    row.Reset(tokens_.lines().line_number());
    row.damage = absl::InvalidArgumentError(found.status().message());
    if (!tokens_.lines().line_is_complete()) row.end = Row::End::kCutOff;
    return true;
  }

  bool can_grow() const override { return growing_; }
  int64_t stored_bytes_read() const override { return tokens_.lines().stored_bytes_read(); }
  std::string_view format_name() const override {
    if (has_history_) return "Hugging Face trainer state";
    return by_line_ ? "JSON Lines" : "JSON";
  }

 private:
  enum class Place { kTop, kArray, kHistory };

  // Of `text_`.
  struct Span {
    size_t key_begin, key_end, end;
  };

  absl::StatusOr<bool> ReadRow(Row& row) {
    while (true) {
      text_.clear();
      spans_.clear();
      path_.clear();
      const Token kind = tokens_.Next(/*within_line=*/false);
      if (kind == Token::kComma) continue;
      if (kind == Token::kEndOfFile && place_ == Place::kTop) return false;
      if (kind == Token::kOpenArray && place_ == Place::kTop && !by_line_) {
        place_ = Place::kArray;
      } else if (kind == Token::kCloseArray && place_ != Place::kTop) {
        // What follows the history in its object is of no use, but must be whole.
        if (place_ == Place::kHistory) OUTFEED_RETURN_IF_ERROR(ReadMembers(1));
        place_ = Place::kTop;
      } else if (kind != Token::kOpenObject && by_line_ && !has_objects_) {
        tokens_.SkipRestOfLine();
        row.Reset(tokens_.lines().line_number());
        row.skipped = "lines above the first object";
        return true;
      } else if (kind != Token::kOpenObject) {
        return Unexpected(kind, "an object such as {\"step\": 1, \"loss\": 0.5}");
      } else {
        row.Reset(tokens_.lines().line_number());
        row.may_have_decimal_commas = false;
        has_objects_ = true;
        const Place before = place_;
        OUTFEED_RETURN_IF_ERROR(ReadMembers(0));
        if (place_ != before) continue;
        if (place_ == Place::kHistory) row.form = Row::Form::kEpochsDone;
        const std::string_view text = text_;
        for (const auto& [key_begin, key_end, end] : spans_) {
          row.cells.push_back(
              {text.substr(key_begin, key_end - key_begin), text.substr(key_end, end - key_end)});
        }
        if (std::ranges::any_of(row.cells, IsFirstOfColumn)) {
          return Error(
              "the object holds columns, as pandas writes by default; save it with "
              "orient=\"records\"");
        }
        return true;
      }
    }
  }

  // Reads to the end of an object whose key is `path_`, or to the start of a history in it.
  absl::Status ReadMembers(int depth) {
    if (depth > kMaxDepth) return Error(absl::StrCat("objects nest over ", kMaxDepth, " deep"));
    const size_t path_size = path_.size();
    for (bool separated = true;;) {
      Token kind = tokens_.Next(by_line_);
      if (kind == Token::kCloseObject) return absl::OkStatus();
      if (!separated && kind != Token::kComma) return Unexpected(kind, "a comma or }");
      separated = kind == Token::kComma;
      if (separated) continue;
      if (kind != Token::kString) return Unexpected(kind, "a key in double quotes");
      path_.resize(path_size);
      path_ += tokens_.text();
      kind = tokens_.Next(by_line_);
      if (kind != Token::kColon) return Unexpected(kind, "a colon");
      kind = tokens_.Next(by_line_);
      if (kind == Token::kOpenArray && depth == 0 && place_ == Place::kTop &&
          path_ == "log_history") {
        place_ = Place::kHistory;
        has_history_ = true;
        return absl::OkStatus();
      }
      OUTFEED_RETURN_IF_ERROR(ReadValue(kind, depth));
    }
  }

  absl::Status ReadValue(Token kind, int depth) {
    if (kind == Token::kOpenObject) {
      path_ += '/';
      return ReadMembers(depth + 1);
    }
    const size_t key_begin = text_.size();
    text_ += path_;
    if (kind == Token::kOpenArray) {
      OUTFEED_RETURN_IF_ERROR(ReadArray());
    } else if (kind != Token::kString && kind != Token::kWord) {
      return Unexpected(kind, "a value");
    } else if (kind == Token::kString || tokens_.text() != "null") {
      text_ += tokens_.text();
    }
    spans_.push_back({key_begin, key_begin + path_.size(), text_.size()});
    return CheckSize();
  }

  absl::Status ReadArray() {
    text_ += '[';
    for (int64_t open = 1; open > 0;) {
      const Token kind = tokens_.Next(by_line_);
      if (kind == Token::kBadString || kind == Token::kEndOfLine || kind == Token::kEndOfFile) {
        return Unexpected(kind, "the rest of an array");
      }
      open += (kind == Token::kOpenArray) - (kind == Token::kCloseArray);
      text_ += tokens_.text();
      OUTFEED_RETURN_IF_ERROR(CheckSize());
    }
    return absl::OkStatus();
  }

  absl::Status CheckSize() const {
    if (text_.size() + spans_.size() * sizeof(Span) <= kMaxRowBytes) return absl::OkStatus();
    return Error(absl::StrCat("the object is larger than the limit of ", kMaxRowBytes, " bytes"));
  }

  absl::Status Error(std::string_view cause) const { return tokens_.lines().Error(cause); }

  absl::Status Unexpected(Token kind, std::string_view wanted) const {
    const bool at_end = kind == Token::kEndOfFile ||
                        (kind == Token::kBadString && !tokens_.lines().line_is_complete());
    if (at_end) {
      return absl::OutOfRangeError(
          Error("the JSON is cut off here; copy the file again once it is whole").message());
    }
    if (kind == Token::kBadString) {
      return Error(absl::StrCat("the string ", Quoted(tokens_.text()),
                                " does not end on its line, or has an unknown escape"));
    }
    const std::string found =
        kind == Token::kEndOfLine ? "the end of the line" : Quoted(tokens_.text());
    return Error(absl::StrCat("this is not JSON: expected ", wanted, ", but found ", found));
  }

  const bool by_line_;
  const bool growing_;
  JsonTokens tokens_;
  Place place_ = Place::kTop;
  bool has_objects_ = false;
  bool has_history_ = false;
  std::string path_;
  // The keys and values of the row, one after another.
  std::string text_;
  std::vector<Span> spans_;
};

}  // namespace

std::unique_ptr<RowSource> OpenJsonRows(InputFile file, JsonLayout layout, bool growing) {
  return std::make_unique<JsonRows>(std::move(file), layout, growing);
}

}  // namespace outfeed::logs
