#include "client/cli/commands/decode_output.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"

namespace outfeed::cli {
namespace {

// A table of words or tokens: the columns given, then where each is and how sure it is.
template <typename Spans, typename Describe>
Table SpanTable(const Spans& spans, std::vector<Column> columns,
                std::optional<absl::Duration> frame_duration, const Describe& describe) {
  columns.insert(columns.end(), {{"start_frame", "Start"}, {"end_frame", "End"}});
  if (frame_duration) {
    columns.insert(columns.end(), {{"start_seconds", "Start (s)"}, {"end_seconds", "End (s)"}});
  }
  columns.push_back({"confidence", "Confidence"});
  Table table(std::move(columns), /*json=*/false);
  for (const auto& span : spans) {
    std::vector<Cell> row = describe(span);
    row.insert(row.end(), {span.start_frame(), span.end_frame()});
    if (frame_duration) {
      row.emplace_back(absl::ToDoubleSeconds(*frame_duration * span.start_frame()));
      row.emplace_back(absl::ToDoubleSeconds(*frame_duration * span.end_frame()));
    }
    row.emplace_back(span.confidence());
    table.Add(std::move(row));
  }
  return table;
}

}  // namespace

Parameter HypothesisPrinter::FrameDurationOption() {
  return Option("--frame-duration", "DURATION", "Such as 20ms: also give times in seconds",
                Into(frame_duration));
}

Table HypothesisPrinter::Words(const v1::Hypothesis& hypothesis) const {
  return SpanTable(hypothesis.words(), {{"text", "Word"}}, frame_duration,
                   [](const v1::Word& word) { return std::vector<Cell>{word.text()}; });
}

Table HypothesisPrinter::Tokens(const v1::Hypothesis& hypothesis) const {
  return SpanTable(hypothesis.tokens(), {{"label", "Label"}, {"text", "Token"}, {"peak_frame", ""}},
                   frame_duration, [](const v1::Token& token) {
                     return std::vector<Cell>{token.label(), token.text(), token.peak_frame()};
                   });
}

Json HypothesisPrinter::ToJson(const v1::Hypothesis& hypothesis) const {
  return Json::Object({
      {"text", hypothesis.text()},
      {"labels", Json::Array({hypothesis.labels().begin(), hypothesis.labels().end()})},
      {"log_prob", hypothesis.log_prob()},
      {"score", hypothesis.score()},
      {"words", Words(hypothesis).ToJson()},
      {"tokens", Tokens(hypothesis).ToJson()},
  });
}

Json HypothesisPrinter::ToJson(std::span<const v1::Hypothesis> hypotheses) const {
  std::vector<Json> elements;
  for (const v1::Hypothesis& hypothesis : hypotheses) elements.push_back(ToJson(hypothesis));
  return Json::Array(elements);
}

std::string TextOrLabels(const v1::Hypothesis& hypothesis) {
  const bool spelled = std::ranges::any_of(
      hypothesis.tokens(), [](const v1::Token& token) { return !token.text().empty(); });
  return spelled ? hypothesis.text() : absl::StrJoin(hypothesis.labels(), " ");
}

}  // namespace outfeed::cli
