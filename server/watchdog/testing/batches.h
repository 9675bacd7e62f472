// Batches for tests, as they are once cleaned.

#ifndef OUTFEED_SERVER_WATCHDOG_TESTING_BATCHES_H_
#define OUTFEED_SERVER_WATCHDOG_TESTING_BATCHES_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "outfeed/v1/batch.pb.h"

namespace outfeed::watchdog {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

using Values = std::vector<double>;

inline Values Flat(size_t count, double value) { return Values(count, value); }

inline Values operator+(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <typename Function>
Values Curve(int count, Function value_at) {
  Values values(count);
  for (int i = 0; i < count; ++i) values[i] = value_at(i);
  return values;
}

inline uint32_t NameIndex(std::string_view name, v1::Batch& batch) {
  const auto index =
      std::find(batch.names().begin(), batch.names().end(), name) - batch.names().begin();
  if (index == batch.names_size()) batch.add_names(name);
  return index;
}

inline void AddPoint(std::string_view name, int64_t step, double value, v1::Batch& batch) {
  v1::ScalarRows& rows = *batch.mutable_scalars();
  rows.add_steps(step);
  rows.add_times_ms(1'800'000'000'000);
  rows.add_sizes(1);
  rows.add_name_indexes(NameIndex(name, batch));
  rows.add_values(value);
}

// Of float32, summarised without a histogram. Tensors are in the order in which they are added.
inline v1::TensorRecord& AddTensor(std::string_view name, int64_t step, const Values& values,
                                   v1::TensorRole role, v1::Batch& batch) {
  v1::TensorRecord& record = *batch.add_tensors();
  record.set_name_index(NameIndex(name, batch));
  record.set_step(step);
  record.set_role(role);
  record.set_order(batch.tensors_size());
  record.mutable_tensor()->set_dtype(v1::D_TYPE_FLOAT32);
  record.mutable_tensor()->add_shape(values.size());
  v1::TensorSummary& summary = *record.mutable_summary();
  summary.set_count(values.size());
  summary.set_pos_inf_count(std::ranges::count(values, kInf));
  summary.set_neg_inf_count(std::ranges::count(values, -kInf));
  summary.set_zero_count(std::ranges::count(values, 0.0));
  Values finite = values;
  summary.set_nan_count(std::erase_if(finite, [](double value) { return std::isnan(value); }));
  std::erase_if(finite, [](double value) { return std::isinf(value); });
  double mean = 0;
  double variance = 0;
  for (const double value : finite) mean += value / finite.size();
  for (const double value : finite) variance += (value - mean) * (value - mean) / finite.size();
  summary.set_min(finite.empty() ? kNan : std::ranges::min(finite));
  summary.set_max(finite.empty() ? kNan : std::ranges::max(finite));
  summary.set_mean(finite.empty() ? kNan : mean);
  summary.set_std(finite.empty() ? kNan : std::sqrt(variance));
  return record;
}

// Sixteen values whose mean is 0 and whose magnitudes are all `size`.
inline Values OfSize(double size) { return Flat(8, size) + Flat(8, -size); }

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_TESTING_BATCHES_H_
