#include <algorithm>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "formats/csv.h"
#include "formats/logs/cell_values.h"
#include "formats/logs/row_source.h"
#include "formats/spreadsheet_text.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

// The header must be among so many records, or so many fields.
constexpr size_t kSampleRecords = 100;
constexpr size_t kSampleFields = 100'000;

bool HasNumber(const CsvRecord& record) {
  return std::ranges::any_of(record.fields, LooksLikeNumber);
}

// As spreadsheets label a row below the table.
bool IsTotal(std::string_view label) {
  constexpr std::string_view kLabels[] = {"total", "grand total", "sum", "average"};
  return std::ranges::any_of(kLabels, [&](std::string_view known) {
    return label.size() == known.size() && absl::EqualsIgnoreCase(label, known);
  });
}

// numpy.savetxt writes the header as a comment.
std::vector<std::string> KeysOf(const CsvRecord& record, char separator) {
  std::vector<std::string> keys;
  for (std::string_view field : record.fields) {
    if (keys.empty()) {
      if (field == "#" && separator == ' ') continue;
      absl::ConsumePrefix(&field, "# ");
    }
    keys.push_back(UnescapeFromSpreadsheets(absl::StripAsciiWhitespace(field)));
  }
  return keys;
}

// TensorBoard's download holds one series, which only the file's name names: "loss.csv", or
// "run-train-tag-epoch_loss.csv" for epoch_loss in the folder train.
std::string NameInFileName(const std::string& file_name) {
  std::string stem = std::filesystem::path(absl::StripSuffix(file_name, ".gz")).stem().string();
  const size_t tag = stem.find("-tag-");
  if (!stem.starts_with("run") || tag == std::string::npos || tag < 4) return stem;
  const std::string folder = stem.substr(4, tag - 4);
  return absl::StrCat(folder.empty() || folder == "." ? "" : folder + "/", stem.substr(tag + 5));
}

class CsvRows : public RowSource {
 public:
  CsvRows(InputFile file, LogOptions options)
      : csv_(std::move(file), TextOptions::ForLog(options.growing)), options_(std::move(options)) {}

  absl::Status FindHeader() {
    for (size_t fields = 0;
         sample_.size() < kSampleRecords && fields < kSampleFields && csv_.Next();) {
      fields += sample_.emplace_back(csv_.record()).fields.size();
    }
    OUTFEED_RETURN_IF_ERROR(csv_.status());
    auto header = std::ranges::find_if(
        sample_, [&](const CsvRecord& record) { return NamesSteps(record) && !HasNumber(record); });
    if (header == sample_.end()) {
      OUTFEED_ASSIGN_OR_RETURN(header, WidestTextAboveNumbers());
    }
    if (csv_.separator() == ' ' && header + 1 != sample_.end() && !FitsAbove(*header, header[1])) {
      return NoTable();
    }
    header_line_ = header->line_number;
    return TakeHeader(*header);
  }

  absl::StatusOr<bool> Next(Row& row) override {
    while (true) {
      const CsvRecord* record = &csv_.record();
      if (!sample_.empty()) {
        record = &(current_ = std::move(sample_.front()));
        sample_.pop_front();
      } else if (!csv_.Next()) {
        OUTFEED_RETURN_IF_ERROR(csv_.status());
        return false;
      }
      if (record->line_number == header_line_) continue;
      // Files that were joined, or appended to by a later job, have further headers.
      if (record->line_number > header_line_ && IsHeaderAgain(*record)) {
        OUTFEED_RETURN_IF_ERROR(TakeHeader(*record));
        continue;
      }
      Fill(*record, row);
      return true;
    }
  }

  bool can_grow() const override { return options_.growing; }
  int64_t stored_bytes_read() const override { return csv_.stored_bytes_read(); }
  std::string_view format_name() const override { return "CSV"; }

 private:
  bool NamesSteps(const CsvRecord& record) const {
    const std::vector<std::string> keys = KeysOf(record, csv_.separator());
    return keys.size() > 1 && std::ranges::any_of(keys, [&](const std::string& key) {
             const KeyRole::Kind kind = RoleOfKey(key, options_.step_column).kind;
             return kind == KeyRole::kStep || kind == KeyRole::kEpoch;
           });
  }

  bool IsHeaderAgain(const CsvRecord& record) const {
    // The last field first, which in a row of data is the likeliest to be a number.
    if (ParseNumber(record.fields.back()).has_value()) return false;
    return record.fields == header_fields_ || (!HasNumber(record) && NamesSteps(record));
  }

  absl::StatusOr<std::deque<CsvRecord>::iterator> WidestTextAboveNumbers() {
    auto best = sample_.end();
    for (auto record = sample_.begin(); record != sample_.end(); ++record) {
      if (HasNumber(*record) || record + 1 == sample_.end() || !HasNumber(record[1])) continue;
      if (best == sample_.end() || record->fields.size() > best->fields.size()) best = record;
    }
    if (best == sample_.end()) {
      // Columns may be named by numbers, such as those of classes.
      best = std::ranges::find_if(sample_, [&](const CsvRecord& r) { return NamesSteps(r); });
      if (best != sample_.end()) return best;
      if (sample_.empty() || !std::ranges::all_of(sample_[0].fields, LooksLikeNumber)) {
        return NoTable();
      }
      return csv_.ErrorAt(sample_[0].line_number,
                          "the table has no header; add a first row of names, such as step,loss");
    }
    if (best != sample_.begin() && best->fields.size() > 1 && !HasNumber(best[-1]) &&
        best[-1].fields.size() == best->fields.size()) {
      return csv_.ErrorAt(best->line_number,
                          absl::StrCat("either this line or line ", best[-1].line_number,
                                       " could be the header; delete the other"));
    }
    return best;
  }

  // Split at its spaces, any sentence would do for a header.
  bool FitsAbove(const CsvRecord& header, const CsvRecord& row) const {
    const size_t numbers = std::ranges::count_if(row.fields, LooksLikeNumber);
    if (numbers == 0 || row.fields[0] == "#") return true;
    if (KeysOf(header, ' ').size() != row.fields.size()) return numbers == row.fields.size();
    return NamesSteps(header) || 2 * numbers > row.fields.size();
  }

  absl::Status NoTable() const {
    return absl::OutOfRangeError(absl::StrCat(
        csv_.name(),
        ":1: this is no log that can be imported: it has no table of numbers under a header",
        std::ranges::any_of(sample_, HasNumber)
            ? "; if it is a job's output, with each number after its name, give --format printed"
            : ""));
  }

  absl::Status TakeHeader(const CsvRecord& record) {
    header_fields_ = record.fields;
    keys_ = KeysOf(record, csv_.separator());
    absl::flat_hash_set<std::string> seen;
    name_column_.reset();
    for (size_t i = 0; i < keys_.size(); ++i) {
      if (!keys_[i].empty() && !seen.insert(keys_[i]).second) {
        return csv_.ErrorAt(record.line_number, absl::StrCat("two columns are named ",
                                                             Quoted(keys_[i]), "; rename one"));
      }
      if (keys_[i].starts_with("Unnamed: ")) keys_[i].clear();  // The index of pandas.
      if (RoleOfKey(keys_[i]).kind == KeyRole::kName) name_column_ = i;
    }
    // A separator that ends the header gives room for cells that belong to no name.
    width_ = record.width - (record.fields.size() - keys_.size());
    NameLoneValue();
    return absl::OkStatus();
  }

  void NameLoneValue() {
    const auto find = [&](std::string_view key) { return std::ranges::find(keys_, key, PlainKey); };
    const auto value = find("value");
    if (value == keys_.end() || name_column_) return;
    if (!options_.names.empty()) {
      *value = options_.names[0];
    } else if (find("wall_time") != keys_.end()) {
      *value = NameInFileName(csv_.name());
      note_ = absl::StrCat("the series is named ", Quoted(*value),
                           " after the file; --name gives it another name");
    }
  }

  void Fill(const CsvRecord& record, Row& row) {
    const std::vector<std::string>& fields = record.fields;
    row.Reset(record.line_number);
    row.note = note_;
    row.may_group_with_points = csv_.separator() == ';';
    if (record.line_number < header_line_) {
      row.skipped = "lines above the header";
    } else if (IsTotal(fields[0]) && name_column_ != size_t{0}) {
      row.skipped = "rows of totals";
    } else if (fields[0] == "Total") {
      row.note = "a row is named Total, and was taken as a point of a series of that name";
    } else if (fields[0].starts_with("# ") ||
               (fields[0].starts_with('#') && (fields[0] == "#" || record.width < keys_.size()))) {
      // Unless it is a name that begins so.
      if (name_column_ != size_t{0} || record.width != width_) row.skipped = "comments";
    }
    if (!row.skipped.empty()) return;
    if (fields.size() > width_) {
      row.damage = csv_.ErrorAt(
          row.line,
          absl::StrFormat("the row has %d fields, but the header has %d; put quotes around "
                          "a field that holds \"%c\"",
                          fields.size(), width_, csv_.separator()));
    }
    if (record.complete && record.width < keys_.size()) {
      if (short_row_note_.empty()) {
        short_row_note_ = absl::StrCat(csv_.name(), ":", row.line,
                                       " is the first row with fewer fields than the header; such "
                                       "rows were taken to lack their last cells");
      }
      row.note = short_row_note_;
    }
    if (!record.complete) {
      const bool cut = record.width < keys_.size() || fields.back().ends_with('\n');
      row.end = cut                                                     ? Row::End::kCutOff
                : record.width > keys_.size() || record.ends_with_quote ? Row::End::kWhole
                                                                        : Row::End::kOpen;
    }
    for (size_t i = 0; i < std::max(keys_.size(), fields.size()); ++i) {
      Cell& cell = row.cells.emplace_back();
      if (i < keys_.size()) cell.key = keys_[i];
      if (i < fields.size()) cell.text = fields[i];
      if (i == name_column_ && cell.text.starts_with('\'')) {
        cell.text = name_ = UnescapeFromSpreadsheets(cell.text);
      }
    }
  }

  CsvReader csv_;
  const LogOptions options_;
  // Records that were read in looking for the header, and have yet to be given.
  std::deque<CsvRecord> sample_;
  CsvRecord current_;
  int64_t header_line_ = 0;
  std::vector<std::string> header_fields_;
  std::vector<std::string> keys_;
  size_t width_ = 0;
  std::optional<size_t> name_column_;
  std::string name_;
  std::string note_;
  std::string short_row_note_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowSource>> OpenCsvRows(InputFile file, const LogOptions& options) {
  auto rows = std::make_unique<CsvRows>(std::move(file), options);
  OUTFEED_RETURN_IF_ERROR(rows->FindHeader());
  return rows;
}

}  // namespace outfeed::logs
