#ifndef OUTFEED_CLIENT_CLI_OUTPUT_TEXT_CHART_H_
#define OUTFEED_CLIENT_CLI_OUTPUT_TEXT_CHART_H_

#include <string>
#include <vector>

#include "outfeed/v1/query.pb.h"

namespace outfeed::cli {

struct TextChartOptions {
  // In characters, the axis's labels included.
  int width = 100;
  // The rows of the plotting area.
  int height = 16;
  bool log_scale = false;
};

// Draws a chart that has at least one bucket. Each column shows its steps' mean as a dot and
// reaches from their lowest to their highest value, so no spike is averaged away. The axis below
// bears a mark wherever a value could not be drawn.
std::vector<std::string> DrawChart(const v1::Chart& chart, const TextChartOptions& options);

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_OUTPUT_TEXT_CHART_H_
