#include "client/cli/output/text_chart.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace outfeed::cli {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kLabelWidth = 11;

// The buckets that fall in one column of characters.
struct ChartColumn {
  double min = kInfinity;
  double max = -kInfinity;
  double mean = 0;
  double weight = 0;
  bool has_nan = false;
  bool has_inf = false;

  bool has_finite() const { return min <= max; }
  bool empty() const { return !has_finite() && !has_nan && !has_inf; }
};

// Maps values to rows, 0 being the lowest.
class Scale {
 public:
  Scale(const std::vector<ChartColumn>& columns, const TextChartOptions& options)
      : log_(options.log_scale), top_row_(options.height - 1) {
    for (const ChartColumn& column : columns) {
      if (!column.has_finite()) continue;
      for (const double value : {column.min, column.mean, column.max}) {
        if (!Shows(value)) continue;
        low_ = std::min(low_, value);
        high_ = std::max(high_, value);
      }
    }
  }

  bool empty() const { return low_ > high_; }
  bool Shows(double value) const { return !log_ || value > 0; }

  int RowOf(double value) const {
    if (!Shows(value)) return 0;
    const double range = Position(high_) - Position(low_);
    if (range <= 0) return top_row_ / 2;
    const double fraction = std::clamp((Position(value) - Position(low_)) / range, 0.0, 1.0);
    return static_cast<int>(std::lround(fraction * top_row_));
  }

  std::string LabelOf(int row) const {
    if (row == RowOf(high_)) return Format(high_);
    if (row == RowOf(low_)) return Format(low_);
    if (RowOf(low_) == RowOf(high_) || row != top_row_ / 2) return "";
    const double position =
        std::lerp(Position(low_), Position(high_), static_cast<double>(row) / top_row_);
    return Format(log_ ? std::exp(position) : 2 * position);
  }

 private:
  // Halved, so that the distance between any two doubles is finite.
  double Position(double value) const { return log_ ? std::log(value) : value / 2; }

  // With enough digits to tell the ends of the axis apart.
  std::string Format(double value) const {
    int digits = 4;
    while (digits < 17 && low_ != high_ &&
           absl::StrFormat("%.*g", digits - 1, low_) ==
               absl::StrFormat("%.*g", digits - 1, high_)) {
      ++digits;
    }
    return absl::StrFormat("%.*g", digits, value);
  }

  bool log_;
  int top_row_;
  double low_ = kInfinity;
  double high_ = -kInfinity;
};

std::vector<ChartColumn> ToColumns(const v1::Chart& chart, int width) {
  const auto offset = [&](int64_t step) {
    return static_cast<double>(static_cast<uint64_t>(step) -
                               static_cast<uint64_t>(chart.first_steps(0)));
  };
  const double span = offset(*chart.last_steps().rbegin());
  std::vector<ChartColumn> columns(width);
  for (int i = 0; i < chart.first_steps_size(); ++i) {
    const double middle = std::midpoint(offset(chart.first_steps(i)), offset(chart.last_steps(i)));
    const double fraction = span > 0 ? std::clamp(middle / span, 0.0, 1.0) : 0;
    ChartColumn& column = columns[std::lround(fraction * (width - 1))];
    column.has_nan |= chart.nan_counts(i) > 0;
    column.has_inf |= chart.inf_counts(i) > 0;
    const uint64_t finite = chart.counts(i) - chart.nan_counts(i) - chart.inf_counts(i);
    if (finite == 0) continue;
    column.min = std::min(column.min, chart.mins(i));
    column.max = std::max(column.max, chart.maxes(i));
    const double mean = std::isfinite(chart.means(i))
                            ? chart.means(i)
                            : std::midpoint(chart.mins(i), chart.maxes(i));
    column.weight += static_cast<double>(finite);
    column.mean = std::lerp(column.mean, mean, static_cast<double>(finite) / column.weight);
  }
  return columns;
}

using Canvas = std::vector<std::vector<std::string_view>>;

Canvas Paint(const std::vector<ChartColumn>& columns, const Scale& scale, int height) {
  Canvas canvas(height, std::vector<std::string_view>(columns.size(), " "));
  std::optional<size_t> previous;
  for (size_t x = 0; x < columns.size(); ++x) {
    const ChartColumn& column = columns[x];
    if (column.empty()) continue;
    if (!column.has_finite() || !scale.Shows(column.max)) {
      previous.reset();
      continue;
    }
    for (int y = scale.RowOf(column.min); y <= scale.RowOf(column.max); ++y) canvas[y][x] = "│";
    const int row = scale.RowOf(column.mean);
    canvas[row][x] = "•";
    if (previous) {
      const int from = scale.RowOf(columns[*previous].mean);
      for (size_t between = *previous + 1; between < x; ++between) {
        const double part =
            static_cast<double>(between - *previous) / static_cast<double>(x - *previous);
        canvas[std::lround(std::lerp(from, row, part))][between] = "·";
      }
    }
    previous = x;
  }
  return canvas;
}

std::string_view AxisMark(const ChartColumn& column, const Scale& scale) {
  if (column.has_nan) return column.has_inf ? "!" : "N";
  if (column.has_inf) return "∞";
  return column.has_finite() && !scale.Shows(column.min) ? "v" : "─";
}

}  // namespace

std::vector<std::string> DrawChart(const v1::Chart& chart, const TextChartOptions& options) {
  // Labels are rarely longer than planned for; the columns then give way to them.
  int label_width = kLabelWidth;
  const Scale trial(ToColumns(chart, options.width), options);
  for (int row = 0; row < options.height && !trial.empty(); ++row) {
    label_width = std::max(label_width, static_cast<int>(trial.LabelOf(row).size()));
  }
  const int width = std::max(options.width - label_width - 2, 2);
  const std::vector<ChartColumn> columns = ToColumns(chart, width);
  const Scale scale(columns, options);

  std::vector<std::string> lines;
  if (!scale.empty()) {
    const Canvas canvas = Paint(columns, scale, options.height);
    for (int row = options.height - 1; row >= 0; --row) {
      const std::string label = scale.LabelOf(row);
      lines.push_back(absl::StrFormat("%*s %s%s", label_width, label, label.empty() ? "┆" : "┤",
                                      absl::StrJoin(canvas[row], "")));
      absl::StripTrailingAsciiWhitespace(&lines.back());
    }
  }
  std::string axis = absl::StrFormat("%*s └", label_width, "");
  for (const ChartColumn& column : columns) axis += AxisMark(column, scale);
  lines.push_back(std::move(axis));

  const std::string first = absl::StrCat(chart.first_steps(0));
  const std::string last = absl::StrCat(" ", *chart.last_steps().rbegin());
  lines.push_back(absl::StrFormat("%*s  %s", label_width, "step", first));
  if (chart.first_steps(0) != *chart.last_steps().rbegin()) {
    const int room = std::max(width - static_cast<int>(first.size()), 0);
    absl::StrAppendFormat(&lines.back(), "%*s", room, last);
  }
  return lines;
}

}  // namespace outfeed::cli
