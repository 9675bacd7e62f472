#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "formats/csv.h"
#include "formats/emissions.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using Fields = std::span<const std::string>;

constexpr size_t kMaxRowsAboveTable = 100;

bool IsDigits(std::string_view field) {
  return !field.empty() && std::ranges::all_of(field, absl::ascii_isdigit);
}

bool IsNumber(std::string_view field) { return ParseNumber(field).has_value(); }

// A spreadsheet's "#N/A" or "#DIV/0!" is no comment, but a cell that has gone wrong.
bool IsComment(const CsvRecord& record) {
  const std::string& first = record.fields.front();
  return first.starts_with('#') && (first.size() == 1 || !absl::ascii_isupper(first[1]));
}

size_t EmptyColumnsBefore(Fields fields) {
  return std::ranges::find_if(fields, [](const auto& f) { return !f.empty(); }) - fields.begin();
}

// "0,1,2", which pandas writes for columns without names.
bool IsNumbering(Fields fields) {
  for (size_t i = 0; i < fields.size(); ++i) {
    if (fields[i] != std::to_string(i)) return false;
  }
  return fields.size() > 1;
}

// A header may name classes by digits, but it has them once each, and no other numbers.
bool HasMeasurements(Fields fields) {
  std::vector<std::string_view> digits;
  for (const std::string& field : fields) {
    if (IsDigits(field)) {
      digits.emplace_back(field);
    } else if (std::isfinite(ParseNumber(field).value_or(NAN))) {
      return true;
    }
  }
  std::ranges::sort(digits);
  return std::ranges::adjacent_find(digits) != digits.end();
}

bool NamesRowLabels(std::string_view heading) {
  const std::string name = absl::AsciiStrToLower(heading);
  constexpr std::string_view kNames[] = {"frame", "index", "seconds", "step", "time", "unnamed: 0"};
  return std::ranges::find(kNames, name) != std::end(kNames);
}

class MatrixReader {
 public:
  MatrixReader(InputFile file, size_t max_bytes) : csv_(std::move(file)), max_bytes_(max_bytes) {}

  absl::StatusOr<Tensor> Read(std::vector<std::string>* headings) && {
    OUTFEED_RETURN_IF_ERROR(FindFirstRow());
    OUTFEED_RETURN_IF_ERROR(CheckRowsAbove());
    do {
      const CsvRecord& record = csv_.record();
      const bool repeats_header = !above_.empty() && record.fields == above_.back().fields;
      if (!IsComment(record) && !repeats_header) OUTFEED_RETURN_IF_ERROR(AddRow(record));
    } while (csv_.Next());
    OUTFEED_RETURN_IF_ERROR(csv_.status());
    OUTFEED_RETURN_IF_ERROR(CheckHeadedColumnsHaveValues());
    OUTFEED_ASSIGN_OR_RETURN(const size_t first_row, HeaderRowsRead());
    OUTFEED_ASSIGN_OR_RETURN(const size_t first_column, LabelColumnsRead());
    const size_t read = end_column_ - begin_column_, kept = read - first_column;
    if (headings != nullptr && !above_.empty() && above_.back().fields.size() == end_column_) {
      const Fields header = Fields(above_.back().fields).last(kept);
      if (!IsNumbering(header)) headings->assign(header.begin(), header.end());
    }
    Tensor tensor{.dtype = DType::kFloat64,
                  .shape = {static_cast<int64_t>(rows_ - first_row), static_cast<int64_t>(kept)}};
    for (size_t row = first_row; row < rows_; ++row) {
      const auto bytes = std::as_bytes(std::span(values_).subspan(row * read + first_column, kept));
      tensor.bytes.insert(tensor.bytes.end(), bytes.begin(), bytes.end());
    }
    return tensor;
  }

 private:
  // Stops at the first row of nothing but numbers.
  absl::Status FindFirstRow() {
    while (above_.size() < kMaxRowsAboveTable && csv_.Next()) {
      const Fields fields = csv_.record().fields;
      begin_column_ = EmptyColumnsBefore(fields);
      end_column_ = fields.size();
      const Fields cells = fields.subspan(begin_column_);
      const bool numbering_beside_index = begin_column_ > 0 && IsNumbering(cells);
      if (std::ranges::all_of(cells, IsNumber) && !numbering_beside_index) return absl::OkStatus();
      above_.push_back(csv_.record());
    }
    OUTFEED_RETURN_IF_ERROR(csv_.status());
    for (const CsvRecord& record : above_) {
      if (HasMeasurements(record.fields)) return NotANumber(record);
    }
    if (above_.empty()) return csv_.ErrorAt(1, "the file has no rows");
    return NotANumber(above_.back(), "no row has only numbers, one for each class: ");
  }

  // A row of the table with one bad cell must not pass for a title.
  absl::Status CheckRowsAbove() const {
    for (const CsvRecord& record : above_) {
      const size_t numbers = std::ranges::count_if(record.fields, IsNumber);
      const bool like_table =
          record.fields.size() == end_column_ || 2 * numbers > record.fields.size();
      if (like_table && !IsComment(record) && HasMeasurements(record.fields)) {
        return NotANumber(record);
      }
    }
    return absl::OkStatus();
  }

  // Dropping such a column would renumber the classes.
  absl::Status CheckHeadedColumnsHaveValues() const {
    // Split at its spaces, any title would look like a header.
    if (above_.empty() || IsComment(above_.back()) || csv_.separator() == ' ')
      return absl::OkStatus();
    const Fields header = above_.back().fields;
    if (header.size() < end_column_) return absl::OkStatus();
    for (size_t column = 0; column < header.size(); ++column) {
      const bool has_values = column >= begin_column_ && column < end_column_;
      if (has_values || header[column].empty() || NamesRowLabels(header[column])) continue;
      return csv_.ErrorAt(
          above_.back().line_number,
          absl::StrFormat("column %d is headed %s, but has no values; fill it, or delete it",
                          column + 1, Quoted(header[column])));
    }
    return absl::OkStatus();
  }

  absl::Status NotANumber(const CsvRecord& record, std::string_view prefix = "") const {
    const Fields fields = record.fields;
    const auto bad = std::ranges::find_if_not(fields, IsNumber);
    return csv_.ErrorAt(
        record.line_number,
        absl::StrFormat("%scolumn %d is %s, which is not a number", prefix,
                        bad - fields.begin() + 1, bad->empty() ? "empty" : Quoted(*bad)));
  }

  absl::Status AddRow(const CsvRecord& record) {
    const Fields fields = record.fields;
    if (fields.size() < end_column_ && !record.complete) {
      return csv_.Error(absl::StrFormat(
          "the last row has %d of %d columns and no line end, so the file seems cut off; copy it "
          "again, or delete the row",
          fields.size(), end_column_));
    }
    if (fields.size() != end_column_ || EmptyColumnsBefore(fields) < begin_column_) {
      if (std::ranges::none_of(fields, IsNumber)) return NotANumber(record);
      return csv_.Error(absl::StrFormat("the row has %d columns, but line %d has %d",
                                        fields.size() - EmptyColumnsBefore(fields),
                                        first_row_.line_number, end_column_ - begin_column_));
    }
    if (values_.size() + end_column_ - begin_column_ > max_bytes_ / sizeof(double)) {
      return csv_.Error(
          absl::StrFormat("the numbers take more than the limit of %d bytes", max_bytes_));
    }
    for (size_t column = begin_column_; column < end_column_; ++column) {
      OUTFEED_ASSIGN_OR_RETURN(values_.emplace_back(), csv_.Number(column));
    }
    if (rows_ == 0) first_row_ = record;
    if (rows_ == 1) second_row_has_digits_ = std::ranges::any_of(fields, IsDigits);
    const double first_value = values_[rows_ * (end_column_ - begin_column_)];
    if (first_value < std::exchange(last_first_value_, first_value) && first_fall_ == 0) {
      first_fall_ = record.line_number;
    }
    first_column_counts_ &=
        IsDigits(fields[begin_column_]) && values_[0] <= 1 && first_value == values_[0] + rows_;
    ++rows_;
    return absl::OkStatus();
  }

  // pandas writes every float with a decimal mark, and its header without.
  absl::StatusOr<size_t> HeaderRowsRead() const {
    std::vector<std::string> sorted = first_row_.fields;
    std::ranges::sort(sorted, {}, [](const std::string& f) { return std::pair(f.size(), f); });
    if (rows_ > 1 && sorted.size() > 2 && IsNumbering(sorted) && sorted != first_row_.fields) {
      return csv_.ErrorAt(first_row_.line_number,
                          "this row numbers the classes out of order; put the columns in order if "
                          "it is a header, or else write its numbers as 0.0, 1.0");
    }
    if (rows_ < 2 || !IsNumbering(first_row_.fields)) return 0;
    const bool could_be_probabilities = end_column_ == 2;
    if (could_be_probabilities && second_row_has_digits_) return 0;
    if (!could_be_probabilities && !second_row_has_digits_) return 1;
    return csv_.ErrorAt(first_row_.line_number,
                        "this row counts from 0, so it may be a header or data; delete it if it is "
                        "a header, or else write its numbers as 0.0, 1.0");
  }

  absl::StatusOr<size_t> LabelsInOrder() const {
    if (first_fall_ == 0) return 1;
    return csv_.ErrorAt(first_fall_,
                        "the row's label is below the last one's; sort the rows by frame, with one "
                        "utterance in the file");
  }

  absl::StatusOr<size_t> LabelColumnsRead() const {
    if (end_column_ - begin_column_ < 2) return 0;
    for (const CsvRecord& record : above_) {  // A row of units may follow the header.
      const Fields header = record.fields;
      const bool spans_table = header.size() == end_column_;
      if (spans_table && NamesRowLabels(header[begin_column_])) return LabelsInOrder();
      // R leaves out the heading of its row names, and pandas leaves it empty.
      const bool unnamed =
          spans_table ? header[begin_column_].empty() : header.size() + 1 == end_column_;
      if (unnamed && first_column_counts_ && (spans_table || rows_ > 2)) return 1;
    }
    if (!first_column_counts_ || rows_ < 3) return 0;
    return csv_.ErrorAt(first_row_.line_number,
                        "the first column counts the rows, so it may be labels or data; head it "
                        "\"frame\" if it is labels, or else write its numbers as 0.0, 1.0");
  }

  CsvReader csv_;
  const size_t max_bytes_;
  std::vector<CsvRecord> above_;
  CsvRecord first_row_;
  size_t begin_column_ = 0;
  size_t end_column_ = 0;
  size_t rows_ = 0;
  std::vector<double> values_;
  bool first_column_counts_ = true;
  double last_first_value_ = -INFINITY;
  // The line where the first column first falls.
  int64_t first_fall_ = 0;
  bool second_row_has_digits_ = false;
};

}  // namespace

absl::StatusOr<Tensor> ReadCsvMatrix(InputFile file, size_t max_bytes,
                                     std::vector<std::string>* headings) {
  return MatrixReader(std::move(file), max_bytes).Read(headings);
}

}  // namespace outfeed
