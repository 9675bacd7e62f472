// Rows that print as a table for people or as JSON for programs.

#ifndef OUTFEED_CLIENT_CLI_OUTPUT_TABLE_H_
#define OUTFEED_CLIENT_CLI_OUTPUT_TABLE_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "client/cpp/base/json.h"

namespace outfeed::cli {

// One value, with a form for each audience.
class Cell {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that a row can be written as a list of values.
  // Absent: "-", or null.
  Cell() = default;
  // Beyond 2^53, where many readers of JSON would round it, it is a string there.
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Cell(Integer value)
      : value_(std::conditional_t<std::is_signed_v<Integer>, int64_t, uint64_t>{value}) {}
  // Six digits for people, and all of them in JSON.
  Cell(double value) : value_(Real{value, false}) {}
  Cell(std::string_view text) : value_(std::string(text)) {}
  Cell(std::string text) : value_(std::move(text)) {}
  Cell(const char* text) : value_(std::string(text)) {}
  // NOLINTEND(google-explicit-constructor)

  // All digits for people too.
  static Cell Exact(double value);
  // A date and time in UTC for people, and the milliseconds since 1970 in JSON.
  static Cell Time(int64_t unix_ms, bool show_milliseconds = false);
  static Cell Of(std::string text, Json json);

  bool is_number() const;
  bool is_absent() const { return std::holds_alternative<std::monostate>(value_); }
  // With control characters escaped.
  std::string ToText() const;
  Json ToJson() const;

 private:
  struct Real {
    double value;
    bool exact;
  };
  struct Instant {
    int64_t unix_ms;
    bool show_milliseconds;
  };
  struct Both {
    std::string text;
    Json json;
  };

  using Value = std::variant<std::monostate, int64_t, uint64_t, Real, Instant, std::string, Both>;

  Cell(std::in_place_t, Value value) : value_(std::move(value)) {}

  Value value_;
};

inline Cell UnlessEmpty(const std::string& text) { return text.empty() ? Cell() : text; }

// "bfloat16" for D_TYPE_BFLOAT16, whose prefix is "D_TYPE_".
std::string WordFor(std::string_view enum_name, std::string_view prefix);

struct Column {
  // In JSON. If empty, the column is only for people.
  std::string key;
  // For people. If empty, the column is only in JSON.
  std::string heading;
};

// Prints as aligned columns, or as a JSON array with an object for each row.
class Table {
 public:
  enum class Format { kText, kJson, kJsonLines };

  Table(std::vector<Column> columns, Format format)
      : columns_(std::move(columns)), format_(format), layouts_(columns_.size()) {}
  Table(std::vector<Column> columns, bool json)
      : Table(std::move(columns), json ? Format::kJson : Format::kText) {}

  // One cell for each column.
  void Add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }

  // Prints the rows added so far and forgets them. Later rows keep the columns at least as wide.
  void Flush();
  // Prints the rest. If there was no row at all, people get `notice_if_empty` on standard error.
  void Finish(std::string_view notice_if_empty = "");

  // The rows not yet printed, as part of a larger document.
  Json ToJson() const;
  bool empty() const { return rows_.empty() && printed_rows_ == 0; }

 private:
  struct Layout {
    size_t width = 0;
    bool align_right = false;
  };

  Json RowToJson(const std::vector<Cell>& row) const;
  void FlushText();
  void PrintAligned(const std::vector<std::string>& texts) const;

  std::vector<Column> columns_;
  Format format_;
  std::vector<Layout> layouts_;
  std::vector<std::vector<Cell>> rows_;
  size_t printed_rows_ = 0;
  // The last row of a JSON array, held until it is known whether a comma follows.
  std::string held_line_;
};

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_OUTPUT_TABLE_H_
