#ifndef OUTFEED_TENSOR_ROW_MASK_H_
#define OUTFEED_TENSOR_ROW_MASK_H_

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace outfeed {

// Rows [begin, end) of a batch.
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const RowRange&) const = default;
};

// Which rows of a batch are real and which are padding. By default all are real.
class RowMask {
 public:
  RowMask() = default;

  // The first `valid_rows` are real.
  static RowMask FirstRows(int64_t valid_rows);
  // One flag for each row, true for a real one.
  static RowMask FromFlags(std::vector<bool> flags);

  bool keeps_all() const { return std::holds_alternative<std::monostate>(rows_); }

  // The runs of real rows in a batch of `rows`, in order. Fails if the mask does not fit the batch.
  absl::StatusOr<std::vector<RowRange>> RealRows(int64_t rows) const;

 private:
  std::variant<std::monostate, int64_t, std::vector<bool>> rows_;
};

}  // namespace outfeed

#endif  // OUTFEED_TENSOR_ROW_MASK_H_
