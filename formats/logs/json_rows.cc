#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "formats/json_stream.h"
#include "formats/logs/row_source.h"
#include "formats/text/quote.h"
#include "rapidjson/reader.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

using rapidjson::SizeType;

constexpr size_t kMaxRowBytes = 64 << 20;

// Flattens RapidJSON's events into the cells of one object at a time. It answers false, with a
// fault() or without, for what cannot be part of a log.
// RapidJSON calls a handler by its own type, so hiding a method is the way to override it.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
class CellCollector : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, CellCollector> {
 public:
  enum class Place { kTop, kArray, kHistory, kAfterHistory };

  void StartDocument() {
    place_ = Place::kTop;
    objects_.clear();
    arrays_ = 0;
    fault_.clear();
  }

  bool StartObject() {
    if (arrays_ > 0) return Open("{");
    if (objects_.empty()) {
      text_.clear();
      starts_.clear();
      path_.clear();
    } else {
      path_ += '/';
    }
    objects_.push_back(path_.size());
    return CheckDepth();
  }

  bool EndObject(SizeType /*size*/) {
    if (arrays_ > 0) return Close('}');
    objects_.pop_back();
    has_row_ = objects_.empty() && place_ != Place::kAfterHistory;
    return true;
  }

  bool StartArray() {
    if (objects_.empty()) return std::exchange(place_, Place::kArray) == Place::kTop;
    if (arrays_ == 0 && place_ == Place::kTop && objects_.size() == 1 && path_ == "log_history") {
      place_ = Place::kHistory;
      has_history_ = true;
      objects_.clear();
      return true;
    }
    return Open("[");
  }

  bool EndArray(SizeType /*size*/) {
    if (arrays_ > 0) return Close(']');
    // What follows the history in its object is of no use, but must be whole.
    if (std::exchange(place_, Place::kAfterHistory) == Place::kHistory) objects_.push_back(0);
    return true;
  }

  bool Key(const char* text, SizeType size, bool /*copy*/) {
    if (arrays_ > 0) return Element(absl::StrCat(std::string_view(text, size), ":"));
    path_.resize(objects_.back());
    path_.append(text, size);
    return true;
  }

  // JsonStream makes a string of every other value.
  bool String(const char* text, SizeType size, bool /*copy*/) { return Value({text, size}); }
  bool Null() { return Value(arrays_ > 0 ? "null" : ""); }

  // Gives the cells of an object that has just ended, if one has. They last until the next event.
  bool TakeRow(Row& row) {
    if (!std::exchange(has_row_, false)) return false;
    if (place_ == Place::kHistory) row.form = Row::Form::kEpochsDone;
    const std::string_view text = text_;
    for (size_t i = 0; i < starts_.size(); ++i) {
      const auto [key, value] = starts_[i];
      const size_t end = i + 1 < starts_.size() ? starts_[i + 1].key : text.size();
      row.cells.push_back({text.substr(key, value - key), text.substr(value, end - value)});
    }
    return true;
  }

  bool in_row() const { return !objects_.empty(); }
  bool has_history() const { return has_history_; }
  const std::string& fault() const { return fault_; }

 private:
  // In `text_`.
  struct CellStart {
    size_t key, value;
  };

  bool Value(std::string_view text) {
    if (objects_.empty()) return false;
    if (arrays_ > 0) return Element(text);
    starts_.push_back({text_.size(), text_.size() + path_.size()});
    text_ += path_;
    return Append(text);
  }

  bool Element(std::string_view text) {
    if (text_.back() != '[' && text_.back() != '{' && text_.back() != ':') text_ += ',';
    return Append(text);
  }

  bool Append(std::string_view text) {
    text_ += text;
    if (text_.size() + starts_.size() * sizeof(CellStart) <= kMaxRowBytes) return true;
    fault_ = absl::StrCat("the object is larger than the limit of ", kMaxRowBytes, " bytes");
    return false;
  }

  bool Open(std::string_view bracket) {
    if (!Value(bracket)) return false;
    ++arrays_;
    return CheckDepth();
  }

  bool Close(char bracket) {
    text_ += bracket;
    --arrays_;
    return true;
  }

  bool CheckDepth() {
    if (objects_.size() + arrays_ <= kMaxJsonDepth + 1) return true;
    fault_ = absl::StrCat("objects nest over ", kMaxJsonDepth, " deep");
    return false;
  }

  Place place_ = Place::kTop;
  bool has_history_ = false;
  bool has_row_ = false;
  // The size of `path_` at the start of each open object of the row.
  std::vector<size_t> objects_;
  // The open containers within the current cell, the first of which is an array.
  size_t arrays_ = 0;
  std::string path_;
  // The keys and values of the row, one after another.
  std::string text_;
  std::vector<CellStart> starts_;
  std::string fault_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

std::string_view Expected(rapidjson::ParseErrorCode code) {
  switch (code) {
    case rapidjson::kParseErrorDocumentEmpty:
    case rapidjson::kParseErrorTermination:
      return R"(an object such as {"step": 1, "loss": 0.5})";
    case rapidjson::kParseErrorObjectMissName:
      return "a key in double quotes";
    case rapidjson::kParseErrorObjectMissColon:
      return "a colon";
    case rapidjson::kParseErrorObjectMissCommaOrCurlyBracket:
      return "a comma or }";
    case rapidjson::kParseErrorArrayMissCommaOrSquareBracket:
      return "a comma or ]";
    case rapidjson::kParseErrorStringEscapeInvalid:
    case rapidjson::kParseErrorStringInvalidEncoding:
    case rapidjson::kParseErrorStringMissQuotationMark:
    case rapidjson::kParseErrorStringUnicodeEscapeInvalidHex:
      return "a string that ends on its line, with no unknown escape or control character";
    default:
      return "a value";
  }
}

bool IsFirstOfColumn(const Cell& cell) { return cell.key == "step/0" || cell.key == "epoch/0"; }

class JsonRows : public RowSource {
 public:
  JsonRows(InputFile file, JsonLayout layout, bool growing)
      : by_line_(layout == JsonLayout::kLines),
        growing_(growing && by_line_),
        stream_(LineReader(std::move(file), TextOptions::ForLog(growing_)),
                by_line_ ? JsonStream::Layout::kLogByLine : JsonStream::Layout::kLog) {}

  absl::StatusOr<bool> Next(Row& row) override {
    absl::StatusOr<bool> found = ReadRow(row);
    OUTFEED_RETURN_IF_ERROR(stream_.lines().status());
    if (found.ok() || !by_line_) return found;
    SkipLine(row);
    row.damage = found.status();
    if (!stream_.lines().line_is_complete()) row.end = Row::End::kCutOff;
    return true;
  }

  bool can_grow() const override { return growing_; }
  int64_t stored_bytes_read() const override { return stream_.lines().stored_bytes_read(); }
  std::string_view format_name() const override {
    if (cells_.has_history()) return "Hugging Face trainer state";
    return by_line_ ? "JSON Lines" : "JSON";
  }

 private:
  absl::StatusOr<bool> ReadRow(Row& row) {
    row.may_have_decimal_commas = false;
    do {
      if (!parser_ || parser_->IterativeParseComplete()) {
        if (!stream_.SkipToDocument()) return false;
        has_objects_ |= stream_.Peek() == '{';
        if (by_line_ && !has_objects_) {
          SkipLine(row);
          row.skipped = "lines above the first object";
          return true;
        }
        if (!parser_) parser_.emplace();
        cells_.StartDocument();
        if (by_line_ && stream_.Peek() == '{' &&
            !absl::StrContains(stream_.lines().line(), "log_history")) {
          // One object gives one row, so there is no need to pause. The collector bounds the depth.
          constexpr unsigned kAtOnce = kJsonFlags ^ rapidjson::kParseIterativeFlag;
          if (!parser_->Parse<kAtOnce | rapidjson::kParseInsituFlag>(stream_, cells_))
            return SyntaxError();
          parser_.reset();
          row.Reset(stream_.lines().line_number());
          continue;
        }
        parser_->IterativeParseInit();
      }
      const bool was_in_row = cells_.in_row();
      parser_->IterativeParseNext<kJsonFlags | rapidjson::kParseInsituFlag>(stream_, cells_);
      if (parser_->HasParseError()) return SyntaxError();
      if (!was_in_row) row.Reset(stream_.lines().line_number());
    } while (!cells_.TakeRow(row));
    if (std::ranges::none_of(row.cells, IsFirstOfColumn)) return true;
    return stream_.lines().Error(
        R"(the object holds columns, as pandas writes by default; save it with orient="records")");
  }

  void SkipLine(Row& row) {
    parser_.reset();
    stream_.SkipRestOfLine();
    row.Reset(stream_.lines().line_number());
  }

  absl::Status SyntaxError() const {
    const LineReader& lines = stream_.lines();
    if (!cells_.fault().empty()) return lines.Error(cells_.fault());
    const rapidjson::ParseErrorCode code = parser_->GetParseErrorCode();
    const bool ran_out = stream_.Peek() == 0 && code != rapidjson::kParseErrorTermination;
    if (ran_out && !by_line_) {
      return absl::OutOfRangeError(
          lines.Error("the JSON is cut off here; copy the file again once it is whole").message());
    }
    return lines.Error(
        absl::StrCat("this is not JSON: expected ", Expected(code), ", but found ",
                     ran_out ? "the end of the line" : Quoted(stream_.from_token())));
  }

  const bool by_line_;
  const bool growing_;
  JsonStream stream_;
  // None once it is spent.
  std::optional<rapidjson::Reader> parser_;
  CellCollector cells_;
  bool has_objects_ = false;
};

}  // namespace

std::unique_ptr<RowSource> OpenJsonRows(InputFile file, JsonLayout layout, bool growing) {
  return std::make_unique<JsonRows>(std::move(file), layout, growing);
}

}  // namespace outfeed::logs
