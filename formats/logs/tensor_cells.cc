#include "formats/logs/tensor_cells.h"

#include <algorithm>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/logs/exact_number.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "status/macros.h"
#include "tensor/tensor_view.h"

namespace outfeed::logs {
namespace {

// In the order of TensorRole.
constexpr std::string_view kRoles[] = {"input", "activation", "gradient", "weight", "other"};

// Calls `visit` with the key of each plain number, and that member of `tensor`.
template <typename Tensor, typename Visit>
void ForEachNumber(Tensor& tensor, Visit visit) {
  visit("order", tensor.order);
  visit("microbatch", tensor.microbatch);
  visit("loss_scale", tensor.loss_scale);
  visit("count", tensor.summary.count);
  visit("nan_count", tensor.summary.nan_count);
  visit("pos_inf_count", tensor.summary.pos_inf_count);
  visit("neg_inf_count", tensor.summary.neg_inf_count);
  visit("zero_count", tensor.summary.zero_count);
  visit("mean", tensor.summary.mean);
  visit("std", tensor.summary.std);
  visit("min", tensor.summary.min);
  visit("max", tensor.summary.max);
}

void AppendSide(std::string_view sign, const std::vector<HistogramBin>& side, std::string& json) {
  const auto append_all = [&](std::string_view what, auto member) {
    const auto append = [&](std::string* out, const HistogramBin& bin) {
      absl::StrAppend(out, bin.*member);
    };
    absl::StrAppend(&json, ", \"", sign, what, "\": [", absl::StrJoin(side, ",", append), "]");
  };
  append_all("_bins", &HistogramBin::index);
  append_all("_counts", &HistogramBin::count);
}

// Keeps the first fault that it meets.
class Members {
 public:
  explicit Members(std::span<const Cell> cells) : cells_(cells) {}

  std::string_view Text(std::string_view key) const {
    const auto cell = std::ranges::find(cells_, absl::StrCat("tensor/", key), &Cell::key);
    return cell == cells_.end() ? "" : cell->text;
  }

  template <typename Number>
  void Read(std::string_view key, std::string_view text, Number& number) {
    if constexpr (std::is_integral_v<Number>) {
      if (!absl::SimpleAtoi(text, &number)) Reject(key);
    } else if (const std::optional<double> parsed = ParseNumber(text)) {
      number = *parsed;
    } else {
      Reject(key);
    }
  }

  template <typename Number>
  std::vector<Number> List(std::string_view key) {
    std::vector<Number> numbers;
    std::string_view text = Text(key);
    if (!absl::ConsumePrefix(&text, "[") || !absl::ConsumeSuffix(&text, "]")) Reject(key);
    for (const std::string_view element : absl::StrSplit(text, ',', absl::SkipEmpty())) {
      Read(key, element, numbers.emplace_back());
    }
    return numbers;
  }

  std::vector<HistogramBin> Side(std::string_view sign) {
    const auto bins = List<int32_t>(absl::StrCat(sign, "_bins"));
    const auto counts = List<uint64_t>(absl::StrCat(sign, "_counts"));
    if (bins.size() != counts.size()) Reject(absl::StrCat(sign, "_counts"));
    std::vector<HistogramBin> side(std::min(bins.size(), counts.size()));
    for (size_t i = 0; i < side.size(); ++i) side[i] = {bins[i], counts[i]};
    return side;
  }

  void Reject(std::string_view key) {
    status_.Update(absl::InvalidArgumentError(
        absl::StrCat("the tensor's ", key, " is ", Quoted(Text(key)), ", which no export writes")));
  }

  const absl::Status& status() const { return status_; }

 private:
  std::span<const Cell> cells_;
  absl::Status status_;
};

absl::StatusOr<DType> DTypeNamed(std::string_view name) {
  for (int number = 1;; ++number) {
    absl::StatusOr<DType> dtype = DTypeFromNumber(number);
    if (!dtype.ok() || DTypeName(*dtype) == name) return dtype;
  }
}

}  // namespace

void AppendTensorMember(const LoggedTensor& tensor, std::string& json) {
  const size_t role = std::min<size_t>(static_cast<int>(tensor.role) - 1, std::size(kRoles) - 1);
  absl::StrAppend(&json, "\"tensor\": {\"dtype\": \"", DTypeName(tensor.dtype), "\", \"shape\": [",
                  absl::StrJoin(tensor.shape, ","), "], \"role\": \"", kRoles[role],
                  "\", \"step_skipped\": ", tensor.step_skipped ? "true" : "false");
  ForEachNumber(tensor, [&]<typename Number>(std::string_view key, Number number) {
    absl::StrAppend(&json, ", \"", key, "\": ");
    if constexpr (std::is_integral_v<Number>) {
      absl::StrAppend(&json, number);
    } else {
      AppendJsonNumber(number, json);
    }
  });
  AppendSide("negative", tensor.summary.histogram.negative, json);
  AppendSide("positive", tensor.summary.histogram.positive, json);
  json += '}';
}

absl::StatusOr<LoggedTensor> ReadTensorCells(std::span<const Cell> cells) {
  Members members(cells);
  LoggedTensor tensor;
  const absl::StatusOr<DType> dtype = DTypeNamed(members.Text("dtype"));
  if (!dtype.ok()) members.Reject("dtype");
  tensor.dtype = dtype.value_or(DType::kFloat64);
  const std::string_view* role = std::ranges::find(kRoles, members.Text("role"));
  if (role == std::end(kRoles)) members.Reject("role");
  tensor.role = static_cast<TensorRole>(role - kRoles + 1);
  tensor.shape = members.List<int64_t>("shape");
  tensor.step_skipped = members.Text("step_skipped") == "true";
  ForEachNumber(tensor, [&](std::string_view key, auto& number) {
    members.Read(key, members.Text(key), number);
  });
  tensor.summary.histogram = {members.Side("negative"), members.Side("positive")};
  OUTFEED_RETURN_IF_ERROR(members.status());
  OUTFEED_RETURN_IF_ERROR(tensor.summary.Validate());
  OUTFEED_ASSIGN_OR_RETURN(const int64_t elements, CountElements(tensor.shape));
  if (std::cmp_greater(tensor.summary.count, elements)) members.Reject("count");
  OUTFEED_RETURN_IF_ERROR(members.status());
  return tensor;
}

}  // namespace outfeed::logs
