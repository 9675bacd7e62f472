// The commands that read charts, whose cost does not grow with a run's length.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_parameters.h"
#include "client/cli/output/flat_config.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cli/output/text_chart.h"
#include "client/cpp/reading/client.h"
#include "formats/text/quote.h"

namespace outfeed::cli {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

template <typename Counts>
uint64_t Sum(const Counts& counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

// Of the finite values, and NaN if there are none.
struct Extremes {
  Extremes() = default;
  explicit Extremes(const v1::Chart& chart) {
    for (const double value : chart.mins()) min = std::fmin(min, value);
    for (const double value : chart.maxes()) max = std::fmax(max, value);
  }

  double min = kNaN;
  double max = kNaN;
};

class PlotCommand : public Command {
  Usage Describe() override {
    drawing_.width = std::clamp(TerminalColumns(), 30, 1000);
    return {
        .name = "plot",
        .summary = "Draw a series in the terminal, hiding no spike",
        .parameters = WithSelection(
            {
                RunArgument(run_),
                Argument("NAME", "The series", Into(names_)).Repeated(),
                Flag("--log", "Use a logarithmic scale", drawing_.log_scale),
                Flag("--by-rank", "Draw each rank on its own", by_rank_),
                Option("--width", "N", "In characters (default: the terminal's)",
                       Into(drawing_.width, 30, 1000)),
                Option("--height", "N", "In lines (default 16)", Into(drawing_.height, 2, 200)),
                Option("--buckets", "N", "The most buckets to ask for (default 1000)",
                       Into(options_.buckets, 1, 10'000)),
            },
            options_.selection),
        .notes =
            "A column shows its mean as • and reaches from its lowest to its highest value.\n"
            "On the axis, N marks a NaN, ∞ an infinity, ! both, and v a value too low for --log.\n"
            "With --json it prints the buckets.",
        .examples = {"outfeed plot speech/baseline loss --log",
                     "outfeed plot speech/baseline loss grad_norm --first-step 9000 --by-rank"},
    };
  }

  absl::Status Execute(const Context& context) override {
    const ChartRanks ranks = by_rank_ ? ChartRanks::kSplit : ChartRanks::kMerged;
    OUTFEED_ASSIGN_OR_RETURN(const auto charts,
                             context.client.Charts({run_}, names_, options_, ranks));
    for (const std::string& name : names_) {
      if (std::ranges::find(charts, name, &v1::Chart::name) != charts.end()) continue;
      // Either the series is unknown, which this reports, or no rank has a point that was chosen.
      OUTFEED_RETURN_IF_ERROR(context.client.Chart(run_, name, {.buckets = 1}).status());
      if (!context.json) PrintNotice(absl::StrCat("no points of ", Quoted(name), " were found"));
    }
    if (context.json) {
      PrintBuckets(charts);
      return absl::OkStatus();
    }
    for (const v1::Chart& chart : charts) {
      if (&chart != &charts.front()) PrintLine();
      PrintLine(Title(chart));
      if (chart.first_steps().empty()) continue;
      for (const std::string& line : DrawChart(chart, drawing_)) PrintLine(line);
    }
    return absl::OkStatus();
  }

  static std::string Title(const v1::Chart& chart) {
    std::string title = Printable(chart.name());
    if (chart.has_rank()) absl::StrAppend(&title, ", rank ", chart.rank());
    const uint64_t points = Sum(chart.counts());
    absl::StrAppend(&title, ": ", points, points == 1 ? " point" : " points");
    if (const Extremes extremes(chart); !std::isnan(extremes.min)) {
      absl::StrAppend(&title, ", min ", extremes.min, ", max ", extremes.max);
    }
    const uint64_t nans = Sum(chart.nan_counts()), infs = Sum(chart.inf_counts());
    if (nans > 0) absl::StrAppend(&title, ", ", nans, " NaN (N)");
    if (infs > 0) absl::StrAppend(&title, ", ", infs, " infinite (∞)");
    return title;
  }

  static void PrintBuckets(const std::vector<v1::Chart>& charts) {
    Table table({{"name"},
                 {"rank"},
                 {"first_step"},
                 {"last_step"},
                 {"min"},
                 {"max"},
                 {"mean"},
                 {"count"},
                 {"nan_count"},
                 {"inf_count"}},
                /*json=*/true);
    for (const v1::Chart& chart : charts) {
      for (int i = 0; i < chart.first_steps_size(); ++i) {
        table.Add({chart.name(), chart.has_rank() ? chart.rank() : Cell(), chart.first_steps(i),
                   chart.last_steps(i), chart.mins(i), chart.maxes(i), chart.means(i),
                   chart.counts(i), chart.nan_counts(i), chart.inf_counts(i)});
      }
    }
    table.Finish();
  }

  std::string run_;
  std::vector<std::string> names_;
  ChartOptions options_;
  TextChartOptions drawing_;
  bool by_rank_ = false;
};

enum class Goal { kUnknown, kLowest, kHighest };

// Goes by the last telling word of the name, so "reward_model/loss" is a loss.
Goal GuessGoal(std::string_view name) {
  constexpr std::string_view kLowest[] = {"loss", "error", "err", "cer",        "wer", "nll",
                                          "mse",  "rmse",  "mae", "perplexity", "ppl"};
  constexpr std::string_view kHighest[] = {"accuracy", "acc",  "auc", "f1",     "precision",
                                           "recall",   "bleu", "iou", "reward", "score"};
  Goal goal = Goal::kUnknown;
  const std::string lower = absl::AsciiStrToLower(name);
  for (const std::string_view word : absl::StrSplit(lower, absl::ByAnyChar("/_-. @:"))) {
    if (std::ranges::count(kLowest, word) > 0) goal = Goal::kLowest;
    if (std::ranges::count(kHighest, word) > 0) goal = Goal::kHighest;
  }
  return goal;
}

// Values by key and run, with the keys in the order in which they were first seen.
template <typename Value>
struct Grid {
  void Set(const std::string& key, size_t run, size_t runs, Value value) {
    const auto [row, added] = rows.try_emplace(key, runs);
    if (added) keys.push_back(key);
    row->second[run] = std::move(value);
  }

  std::vector<std::string> keys;
  std::map<std::string, std::vector<std::optional<Value>>> rows;
};

class CompareCommand : public Command {
  struct Outcome {
    double last = kNaN;
    Extremes extremes;
  };

  Usage Describe() override {
    return {
        .name = "compare",
        .summary = "Compare runs: configs that differ, and last and best values",
        .parameters =
            {
                Argument("RUN", "The runs, as project/name", Into(runs_)).Repeated(),
                Option("--series", "PATTERN", "Only names that match (default: all but system/*)",
                       Into(pattern_)),
                Option("--minimize", "NAME", "This series is best when lowest", Into(minimized_))
                    .Repeated(),
                Option("--maximize", "NAME", "This series is best when highest", Into(maximized_))
                    .Repeated(),
                Flag("--all-config", "Also the config that is the same in all", all_config_),
            },
        .notes =
            "The best value is the lowest for names such as loss and wer, and the highest for\n"
            "names such as accuracy and auc. Other names show both.",
        .examples = {"outfeed compare speech/baseline speech/wide",
                     "outfeed compare speech/baseline speech/wide --series 'eval/*'"},
    };
  }

  absl::Status Execute(const Context& context) override {
    for (size_t run = 0; run < runs_.size(); ++run) {
      OUTFEED_ASSIGN_OR_RETURN(const auto details, context.client.Details(runs_[run]));
      for (auto& [key, value] : FlatConfig(details.run().config_json())) {
        config_.Set(key, run, runs_.size(), std::move(value));
      }
      OUTFEED_RETURN_IF_ERROR(ReadOutcomes(context.client, run));
    }
    std::erase_if(config_.keys, [this](const std::string& key) {
      const auto& row = config_.rows[key];
      return !all_config_ && std::cmp_equal(std::ranges::count(row, row.front()), row.size());
    });
    context.json ? PrintJson() : PrintTable();
    return absl::OkStatus();
  }

  absl::Status ReadOutcomes(const Client& client, size_t run) {
    OUTFEED_ASSIGN_OR_RETURN(const auto all, client.Series(runs_[run], {.name_pattern = pattern_}));
    std::vector<std::string> names;
    AverageOptions last = {.last = 1, .include_system = !pattern_.empty(), .include_cleared = true};
    for (const v1::Series& series : all) {
      if (pattern_.empty() && series.name().starts_with("system/")) continue;
      names.push_back(series.name());
      last.rules[series.name()] = v1::AVERAGE_RULE_MEAN;
    }
    if (names.empty()) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const auto charts, client.Charts({runs_[run]}, names, {.buckets = 1}));
    OUTFEED_ASSIGN_OR_RETURN(const auto lasts, client.Average(runs_[run], last));
    std::map<std::string_view, Outcome> outcomes;
    for (const v1::Chart& chart : charts) outcomes[chart.name()].extremes = Extremes(chart);
    for (const v1::Average& value : lasts.averages()) outcomes[value.name()].last = value.value();
    for (const std::string& name : names) outcomes_.Set(name, run, runs_.size(), outcomes[name]);
    return absl::OkStatus();
  }

  Goal GoalOf(const std::string& name) const {
    if (std::ranges::count(minimized_, name) > 0) return Goal::kLowest;
    return std::ranges::count(maximized_, name) > 0 ? Goal::kHighest : GuessGoal(name);
  }

  void PrintJson() {
    std::vector<Json> runs;
    for (size_t run = 0; run < runs_.size(); ++run) {
      Json::Members config, series;
      for (const std::string& key : config_.keys) {
        if (const auto& value = config_.rows[key][run]) config.emplace_back(key, *value);
      }
      for (const std::string& name : outcomes_.keys) {
        const std::optional<Outcome>& outcome = outcomes_.rows[name][run];
        if (!outcome) continue;
        const auto [min, max] = outcome->extremes;
        const Goal goal = GoalOf(name);
        const Json best = goal == Goal::kUnknown ? Json() : goal == Goal::kLowest ? min : max;
        series.emplace_back(
            name,
            Json::Object({{"last", outcome->last}, {"best", best}, {"min", min}, {"max", max}}));
      }
      runs.push_back(Json::Object({{"run", runs_[run]},
                                   {"config", Json::Object(config)},
                                   {"series", Json::Object(series)}}));
    }
    PrintLine(Json::Array(runs).text());
  }

  void PrintTable() {
    std::vector<Column> columns = {{"", "Name"}, {"", "What"}};
    for (const std::string& run : runs_) columns.push_back({"", run});
    Table table(std::move(columns), /*json=*/false);
    const auto add_row = [&](const std::string& key, const char* what, const auto& values,
                             auto to_cell) {
      std::vector<Cell> row = {key, what};
      for (const auto& value : values) row.push_back(value ? Cell(to_cell(*value)) : Cell());
      table.Add(std::move(row));
    };
    for (const std::string& key : config_.keys) {
      add_row(key, "config", config_.rows[key], [](const Json& value) { return value.text(); });
    }
    for (const std::string& name : outcomes_.keys) {
      const auto& values = outcomes_.rows[name];
      const Goal goal = GoalOf(name);
      add_row(name, "last", values, [](const Outcome& outcome) { return outcome.last; });
      if (goal != Goal::kHighest) {
        add_row(name, goal == Goal::kLowest ? "best (min)" : "min", values,
                [](const Outcome& outcome) { return outcome.extremes.min; });
      }
      if (goal != Goal::kLowest) {
        add_row(name, goal == Goal::kHighest ? "best (max)" : "max", values,
                [](const Outcome& outcome) { return outcome.extremes.max; });
      }
    }
    table.Finish("the runs have no series, and their configs do not differ");
  }

  std::vector<std::string> runs_;
  std::string pattern_;
  std::vector<std::string> minimized_;
  std::vector<std::string> maximized_;
  bool all_config_ = false;
  Grid<Json> config_;
  Grid<Outcome> outcomes_;
};

}  // namespace

std::unique_ptr<Command> MakePlotCommand() { return std::make_unique<PlotCommand>(); }
std::unique_ptr<Command> MakeCompareCommand() { return std::make_unique<CompareCommand>(); }

}  // namespace outfeed::cli
