#include "tensor/summarize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "status/macros.h"
#include "tensor/convert.h"
#include "tensor/histogram_builder.h"
#include "tensor/kernels.h"
#include "tensor/moments.h"
#include "tensor/padding.h"

namespace outfeed {
namespace {

using Bytes = std::span<const std::byte>;

double LargestMagnitude(const BlockSums& sums) { return std::max(-sums.min, sums.max); }

// For doubles whose squares overflow or underflow. A power of two scales them exactly.
Moments RescaledMoments(std::span<const double> block, size_t count, double scale) {
  std::array<double, kBlockElements> scaled;
  for (size_t i = 0; i < block.size(); ++i) scaled[i] = block[i] * scale;
  const BlockSums sums = SumBlock<double>(std::span(scaled).first(block.size()));
  const WideFloat undo = 1 / scale;
  return Moments::FromSums(count, block[0], sums.sum * undo, sums.sum_squares * undo * undo);
}

// For 64-bit integers less than 2^63 apart, which doubles cannot tell from their neighbours.
Moments IntegerMoments(DType dtype, Bytes bytes) {
  const size_t count = bytes.size() / sizeof(uint64_t);
  std::array<uint64_t, kBlockElements> integers;
  std::memcpy(integers.data(), bytes.data(), bytes.size());
  const uint64_t first = integers[0];
  for (size_t i = 0; i < count; ++i) integers[i] -= first;
  std::array<double, kBlockElements> distances;
  ConvertElements(DType::kInt64, std::as_bytes(std::span(integers)),
                  std::span(distances).first(count));
  const BlockSums sums = SumBlock<double>(std::span(distances).first(count));
  const WideFloat anchor = dtype == DType::kInt64
                               ? static_cast<WideFloat>(static_cast<int64_t>(first))
                               : static_cast<WideFloat>(first);
  return Moments::FromSums(count, anchor, sums.sum, sums.sum_squares);
}

// Summarises elements a block at a time, as values of type T. Only the first look at a block goes
// to memory; the rare blocks that need more care are read again from the cache.
template <typename T>
class Summarizer {
 public:
  Summarizer(DType dtype, SummaryDetail detail) : dtype_(dtype), detail_(detail) {}

  TensorSummary Run(std::span<const Bytes> runs) && {
    const size_t block_bytes = kBlockElements * ElementBytes(dtype_);
    // A block has a fixed cost, so short runs between padded rows are put together first.
    std::vector<std::byte> gathered;
    for (const Bytes run : runs) {
      if (runs.size() == 1 || run.size() >= block_bytes / 4) {
        AddRun(run, block_bytes);
        continue;
      }
      if (gathered.size() + run.size() > block_bytes) {
        AddRun(gathered, block_bytes);
        gathered.clear();
      }
      gathered.insert(gathered.end(), run.begin(), run.end());
    }
    AddRun(gathered, block_bytes);
    if (moments_.count != 0) {
      summary_.min = min_;
      summary_.max = max_;
      summary_.mean = moments_.Mean(min_, max_);
      summary_.std = moments_.Std();
    }
    summary_.histogram = std::move(histogram_).Finish();
    return std::move(summary_);
  }

 private:
  void AddRun(Bytes run, size_t block_bytes) {
    while (!run.empty()) {
      const Bytes block = run.first(std::min(run.size(), block_bytes));
      run = run.subspan(block.size());
      AddBlock(block, run.first(std::min(run.size(), block_bytes)));
    }
  }

  void AddBlock(Bytes bytes, Bytes upcoming) {
    const std::span<const T> values = ValuesOf(bytes);
    summary_.count += values.size();
    std::span<const T> finite = values;
    size_t replaced = 0;
    BlockSums sums = SumBlock(values);
    if (!std::isfinite(sums.sum_squares)) {
      // Copies of the first finite value add nothing to the sums, and move neither extreme.
      const auto first = std::ranges::find_if(values, [](T x) { return std::isfinite(x); });
      const NonFiniteCounts counts =
          ReplaceNonFinite(values, first == values.end() ? 0 : *first, replaced_.data());
      summary_.nan_count += counts.nan;
      summary_.pos_inf_count += counts.pos_inf;
      summary_.neg_inf_count += counts.neg_inf;
      if (first == values.end()) return;
      replaced = counts.total();
      finite = std::span(replaced_).first(values.size());
      sums = SumBlock(finite);
    }
    summary_.zero_count += sums.zero_count - (finite[0] == 0 ? replaced : 0);
    min_ = std::min(min_, sums.min);
    max_ = std::max(max_, sums.max);
    moments_.Merge(MomentsOf(bytes, finite, values.size() - replaced, sums));
    if (detail_ == SummaryDetail::kMomentsAndHistogram) {
      histogram_.Add(values, static_cast<T>(LargestMagnitude(sums)), upcoming);
    }
  }

  std::span<const T> ValuesOf(Bytes bytes) {
    constexpr DType kOwnDType = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;
    if (dtype_ == kOwnDType && reinterpret_cast<uintptr_t>(bytes.data()) % alignof(T) == 0) {
      return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
    }
    const std::span<T> values = std::span(converted_).first(bytes.size() / ElementBytes(dtype_));
    ConvertElements(dtype_, bytes, values);
    return values;
  }

  Moments MomentsOf(Bytes bytes, std::span<const T> finite, size_t count,
                    const BlockSums& sums) const {
    if constexpr (std::is_same_v<T, double>) {
      const double largest = LargestMagnitude(sums);
      if (largest > 0x1p400) return RescaledMoments(finite, count, 0x1p-600);
      if (largest < 0x1p-400 && largest != 0) return RescaledMoments(finite, count, 0x1p600);
      // Beside a spread wider than this, the rounding of the integers does not show.
      if (!IsFloat(dtype_) && largest >= 0x1p53 && sums.max - sums.min < 0x1p62) {
        return IntegerMoments(dtype_, bytes);
      }
    }
    return Moments::FromSums(count, finite[0], sums.sum, sums.sum_squares);
  }

  const DType dtype_;
  const SummaryDetail detail_;
  TensorSummary summary_;
  Moments moments_;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  HistogramBuilder<T> histogram_;
  alignas(64) std::array<T, kBlockElements> converted_;
  alignas(64) std::array<T, kBlockElements> replaced_;
};

}  // namespace

absl::StatusOr<TensorSummary> Summarize(const TensorView& tensor, const RowMask& mask,
                                        SummaryDetail detail) {
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<Bytes> runs, RealRowBytes(tensor, mask));
  if (FitsFloat(tensor.dtype())) return Summarizer<float>(tensor.dtype(), detail).Run(runs);
  return Summarizer<double>(tensor.dtype(), detail).Run(runs);
}

}  // namespace outfeed
