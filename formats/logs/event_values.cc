#include "formats/logs/event_values.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/strings/str_cat.h"
#include "formats/logs/config_text.h"
#include "formats/logs/exact_number.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace outfeed::logs {
namespace {

// By TensorFlow's numbers.
constexpr std::pair<int, DType> kDTypes[] = {
    {1, DType::kFloat32},   {2, DType::kFloat64}, {3, DType::kInt32},   {4, DType::kUint8},
    {5, DType::kInt16},     {6, DType::kInt8},    {9, DType::kInt64},   {10, DType::kBool},
    {14, DType::kBfloat16}, {17, DType::kUint16}, {19, DType::kFloat16}};

constexpr size_t kMaxBuckets = 1 << 16;
constexpr double kMaxCount = 0x1p53;
// A bucket that reaches to zero spans endless bins. Its values go to those of its top octaves.
constexpr int kMaxBinsOfBucket = 10 * kBinsPerOctave;
// The narrow bucket that PyTorch and TensorFlow 1 put zeros in ends here.
constexpr double kEndOfZeros = 1.0001e-12;

std::vector<double> Converted(DType dtype, std::span<const std::byte> bytes) {
  std::vector<double> elements(std::min(bytes.size() / ElementBytes(dtype), 3 * kMaxBuckets + 1));
  if (!elements.empty()) ConvertElements(dtype, bytes, elements);
  return elements;
}

// Nothing for an unknown dtype.
std::vector<double> ElementsOf(const tfevents::Tensor& tensor) {
  const auto* known = std::ranges::find(kDTypes, tensor.dtype(), &std::pair<int, DType>::first);
  if (known == std::end(kDTypes)) return {};
  const auto all = [](const auto& list) { return std::vector<double>(list.begin(), list.end()); };
  const DType dtype = known->second;
  if (!tensor.content().empty())
    return Converted(dtype, std::as_bytes(std::span(tensor.content())));
  if (dtype == DType::kFloat32) return all(tensor.floats());
  if (dtype == DType::kFloat64) return all(tensor.doubles());
  if (dtype == DType::kInt64) return all(tensor.large_integers());
  if (dtype == DType::kBool) return all(tensor.bools());
  if (!IsFloat(dtype)) return all(tensor.small_integers());
  const std::vector<uint16_t> halves(tensor.halves().begin(), tensor.halves().end());
  return Converted(dtype, std::as_bytes(std::span(halves)));
}

struct Bucket {
  double low = 0;
  double high = 0;
  double count = 0;

  double middle() const { return low / 2 + high / 2; }
};

using Side = absl::btree_map<int32_t, uint64_t>;

// Of magnitudes, where high > 0.
void Spread(double low, double high, uint64_t count, Side& side) {
  const int32_t last = BinOf(high);
  const int32_t first = std::max(low > 0 ? BinOf(low) : kLowestBin, last - kMaxBinsOfBucket);
  uint64_t placed = 0;
  for (int32_t bin = first; bin <= last && placed < count; ++bin) {
    const double share = bin == last ? 1 : (BinLowerEdge(bin + 1) - low) / (high - low);
    const uint64_t so_far = std::llround(count * std::clamp(share, 0.0, 1.0));
    if (so_far <= placed) continue;
    side[bin] += so_far - placed;
    placed = so_far;
  }
}

std::vector<HistogramBin> BinsOf(const Side& side) {
  std::vector<HistogramBin> bins;
  bins.reserve(side.size());
  for (const auto& [index, count] : side) bins.push_back({index, count});
  return bins;
}

void EstimateMoments(std::span<const Bucket> buckets, TensorSummary& summary) {
  // In units of the largest magnitude, so that no square overflows.
  const double unit = std::max({-summary.min, summary.max, 0x1p-1000});
  double mean = 0;
  for (const Bucket& bucket : buckets)
    mean += bucket.middle() / unit * bucket.count / summary.count;
  double variance = 0;
  for (const Bucket& bucket : buckets) {
    const double width = bucket.high / unit - bucket.low / unit;
    const double spread = std::pow(bucket.middle() / unit - mean, 2) + width * width / 12;
    variance += spread * bucket.count / summary.count;
  }
  summary.mean = std::clamp(mean * unit, summary.min, summary.max);
  summary.std = std::min(std::sqrt(variance), 1.0) * unit;
}

std::optional<TensorSummary> Summarise(std::vector<Bucket> buckets) {
  std::erase_if(buckets, [](const Bucket& bucket) { return bucket.count == 0; });
  TensorSummary summary;
  if (buckets.empty()) return summary;
  Side negative, positive;
  for (const auto& [low, high, count] : buckets) {
    const bool valid = std::isfinite(low) && std::isfinite(high) && low <= high && count > 0 &&
                       count == std::floor(count) && summary.count + count < kMaxCount;
    if (!valid || buckets.size() > kMaxBuckets) return std::nullopt;
    const auto whole = static_cast<uint64_t>(count);
    summary.count += whole;
    summary.min = std::fmin(summary.min, low);
    summary.max = std::fmax(summary.max, high);
    if (low == 0 && high <= kEndOfZeros) {
      summary.zero_count += whole;
      continue;
    }
    uint64_t below = high <= 0 ? whole : 0;
    if (low < 0 && high > 0) below = std::llround(count / (1 + high / -low));
    if (below > 0) Spread(std::max(-high, 0.0), -low, below, negative);
    if (below < whole) Spread(std::max(low, 0.0), high, whole - below, positive);
  }
  summary.histogram = {BinsOf(negative), BinsOf(positive)};
  EstimateMoments(buckets, summary);
  return summary.Validate().ok() ? std::optional(std::move(summary)) : std::nullopt;
}

}  // namespace

std::optional<double> ScalarOf(const tfevents::Tensor& tensor) {
  const std::vector<double> elements = ElementsOf(tensor);
  return elements.size() == 1 ? std::optional(elements[0]) : std::nullopt;
}

std::optional<TensorSummary> SummaryOf(const tfevents::Histogram& histogram) {
  const double min = histogram.min(), max = histogram.max();
  if (histogram.count() == 0) return TensorSummary();
  if (histogram.limits_size() != histogram.counts_size() || !(min <= max)) return std::nullopt;
  std::vector<Bucket> buckets;
  buckets.reserve(histogram.counts_size());
  for (int i = 0; i < histogram.counts_size(); ++i) {
    const double low = i == 0 ? min : std::clamp(histogram.limits(i - 1), min, max);
    buckets.push_back({low, std::clamp(histogram.limits(i), min, max), histogram.counts(i)});
  }
  std::optional<TensorSummary> summary = Summarise(std::move(buckets));
  if (!summary || summary->count == 0 || !std::isfinite(min) || !std::isfinite(max))
    return std::nullopt;
  // PyTorch's buckets leave out magnitudes past 1e20, which its count includes.
  if (histogram.count() > summary->count && histogram.count() < kMaxCount) {
    summary->count = histogram.count();
    summary->histogram = {};
  }
  summary->min = min;
  summary->max = max;
  const double mean = histogram.sum() / summary->count;
  const double variance = histogram.sum_of_squares() / summary->count - mean * mean;
  if (std::isfinite(variance)) {
    summary->mean = std::clamp(mean, min, max);
    summary->std = std::sqrt(std::max(variance, 0.0));
  }
  return summary;
}

std::optional<TensorSummary> SummaryOf(const tfevents::Tensor& buckets) {
  const std::vector<double> elements = ElementsOf(buckets);
  if (elements.size() % 3 != 0) return std::nullopt;
  std::vector<Bucket> rows(elements.size() / 3);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = {elements[3 * i], elements[3 * i + 1], elements[3 * i + 2]};
  }
  return Summarise(std::move(rows));
}

std::string JsonOf(const tfevents::HParam::Value& value) {
  if (value.has_text()) return JsonString(value.text());
  if (value.has_truth()) return value.truth() ? "true" : "false";
  if (!value.has_number()) return "null";
  // Whole numbers are stored as doubles too, whose shortest form may be 1e+05.
  const double number = value.number();
  if (std::trunc(number) == number && std::abs(number) < kMaxCount) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::string json;
  AppendJsonNumber(number, json);
  return json;
}

void ToHistogram(const TensorSummary& summary, tfevents::Histogram& histogram) {
  const auto count = static_cast<double>(summary.finite_count());
  if (count == 0) return;
  histogram.set_min(summary.min);
  histogram.set_max(summary.max);
  histogram.set_count(count);
  histogram.set_sum(summary.mean * count);
  histogram.set_sum_of_squares((summary.std * summary.std + summary.mean * summary.mean) * count);
  const auto add = [&](double low, double high, uint64_t values) {
    // A bucket begins where the last one ended, so a gap needs an empty one.
    if (histogram.limits().empty() || *histogram.limits().rbegin() < low) {
      histogram.add_limits(low);
      histogram.add_counts(0);
    }
    histogram.add_limits(high);
    histogram.add_counts(values);
  };
  if (!summary.HasHistogram()) return add(summary.min, summary.max, summary.finite_count());
  for (const HistogramBin& bin : std::views::reverse(summary.histogram.negative)) {
    add(-BinLowerEdge(bin.index + 1), -BinLowerEdge(bin.index), bin.count);
  }
  if (summary.zero_count > 0) add(0, 0, summary.zero_count);
  for (const HistogramBin& bin : summary.histogram.positive) {
    add(BinLowerEdge(bin.index), BinLowerEdge(bin.index + 1), bin.count);
  }
}

}  // namespace outfeed::logs
