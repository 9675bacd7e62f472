#include "tensor/row_mask.h"

#include <utility>

#include "absl/strings/str_format.h"

namespace outfeed {

RowMask RowMask::FirstRows(int64_t valid_rows) {
  RowMask mask;
  mask.rows_ = valid_rows;
  return mask;
}

RowMask RowMask::FromFlags(std::vector<bool> flags) {
  RowMask mask;
  mask.rows_ = std::move(flags);
  return mask;
}

absl::StatusOr<std::vector<RowRange>> RowMask::RealRows(int64_t rows) const {
  std::vector<RowRange> ranges;
  if (const auto* flags = std::get_if<std::vector<bool>>(&rows_)) {
    if (std::cmp_not_equal(flags->size(), rows)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the mask has %d flags, but the batch has %d rows; give one flag a row",
                          flags->size(), rows));
    }
    for (int64_t row = 0; row < rows; ++row) {
      if (!(*flags)[row]) continue;
      if (ranges.empty() || ranges.back().end != row) ranges.push_back({row, row});
      ++ranges.back().end;
    }
    return ranges;
  }
  const int64_t valid_rows = keeps_all() ? rows : std::get<int64_t>(rows_);
  if (valid_rows < 0 || valid_rows > rows) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "valid_rows is %d, but must be from 0 to the batch's %d rows", valid_rows, rows));
  }
  if (valid_rows > 0) ranges.push_back({0, valid_rows});
  return ranges;
}

}  // namespace outfeed
