// The commands that list a run's series and print their points and statistics.

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_parameters.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/text/quote.h"

namespace outfeed::cli {
namespace {

std::vector<Column> PointColumns() {
  return {{"step", "Step"}, {"value", "Value"},        {"count", "Count"}, {"epoch", "Epoch"},
          {"rank", "Rank"}, {"time_ms", "Time (UTC)"}, {"attempt_id", ""}};
}

std::vector<Cell> PointRow(const v1::Points& points, int i) {
  const std::string& attempt = points.attempt_ids(static_cast<int>(points.attempt_indexes(i)));
  return {points.steps(i),     Cell::Exact(points.values(i)),
          points.counts(i),    points.epochs(i) < 0 ? Cell() : points.epochs(i),
          points.ranks(i),     Cell::Time(points.times_ms(i), /*show_milliseconds=*/true),
          UnlessEmpty(attempt)};
}

class SeriesCommand : public Command {
  Usage Describe() override {
    return {
        .name = "series",
        .summary = "List a run's scalar and tensor series",
        .parameters =
            {
                RunArgument(run_),
                Argument("PATTERN", "Only names that match, with * and ?", Into(pattern_))
                    .Optional(),
                Option("--kind", "KIND", "Only scalar or only tensor",
                       OneOf({"scalar", "tensor"}, [this](size_t i) { kinds_ = {kinds_[i]}; })),
            },
        .examples = {"outfeed series speech/baseline",
                     "outfeed series speech/baseline '*/grad' --kind tensor"},
    };
  }

  absl::Status Execute(const Context& context) override {
    Table table({{"name", "Name"},
                 {"kind", "Kind"},
                 {"count", "Count"},
                 {"first_step", "First step"},
                 {"last_step", "Last step"}},
                context.json);
    for (const v1::SeriesKind kind : kinds_) {
      OUTFEED_ASSIGN_OR_RETURN(const auto all, context.client.Series(run_, {kind, pattern_}));
      for (const v1::Series& series : all) {
        table.Add({series.name(), WordFor(v1::SeriesKind_Name(kind), "SERIES_KIND_"),
                   series.count(), series.first_step(), series.last_step()});
      }
    }
    table.Finish("no series were found");
    return absl::OkStatus();
  }

  std::string run_;
  std::string pattern_;
  std::vector<v1::SeriesKind> kinds_ = {v1::SERIES_KIND_SCALAR, v1::SERIES_KIND_TENSOR};
};

class HistoryCommand : public Command {
  Usage Describe() override {
    return {
        .name = "history",
        .summary = "Print every point of a series, in step order",
        .parameters = WithSelection(
            {RunArgument(run_), Argument("NAME", "The series", Into(name_)),
             Option("--limit", "N", "Only the first so many points", Into(limit_, 1))},
            selection_),
        .examples = {"outfeed history speech/baseline loss --first-step 100 --last-step 200",
                     "outfeed history speech/baseline loss --rank 0 --since 15m --json"},
    };
  }

  absl::Status Execute(const Context& context) override {
    Table table(PointColumns(), context.json);
    uint64_t pending = 0;
    const auto print = [&](const v1::GetHistoryResponse& page) {
      for (int i = 0; i < page.points().steps_size() && limit_ > 0; ++i, --limit_) {
        table.Add(PointRow(page.points(), i));
      }
      table.Flush();
      pending = page.pending_evaluations();
      return limit_ > 0 && FlushOutput().ok();
    };
    OUTFEED_RETURN_IF_ERROR(context.client.ReadHistory(run_, name_, selection_, print));
    table.Finish("no points were found");
    if (pending > 0) PrintNotice(absl::StrCat(pending, " evaluations are still being decoded"));
    return absl::OkStatus();
  }

  std::string run_;
  std::string name_;
  uint64_t limit_ = std::numeric_limits<uint64_t>::max();
  PointSelection selection_;
};

class AverageCommand : public Command {
  Usage Describe() override {
    const auto rule_option = [this](std::string name, std::string help, v1::AverageRule rule) {
      const Setter set = [this, rule](std::string_view word) {
        std::string series;
        OUTFEED_RETURN_IF_ERROR(Into(series)(word));
        options_.rules[series] = rule;
        return absl::OkStatus();
      };
      return Option(std::move(name), "NAME", std::move(help), set).Repeated();
    };
    return {
        .name = "average",
        .summary = "Print the count-weighted mean of each series",
        .parameters = WithSelection(
            {
                RunArgument(run_),
                Option("-n,--last", "N", "Only each rank's last N points (default 0: all)",
                       Into(options_.last)),
                rule_option("--mean", "Take this series' mean", v1::AVERAGE_RULE_MEAN),
                rule_option("--last-value", "Take this series' last value", v1::AVERAGE_RULE_LAST),
                rule_option("--skip", "Leave this series out", v1::AVERAGE_RULE_SKIP),
                Flag("--system", "Include the series under system/", options_.include_system),
                Flag("--cleared", "Include what came before the last --clear",
                     options_.include_cleared),
                Flag("--clear", "Then empty the buffer; no history is deleted", clear_),
            },
            options_.selection),
        .notes =
            "By default a name with the word \"time\", as in data_time, gives its last value, and\n"
            "otherwise one with the word \"image\", as in input_image, is skipped.",
        .examples = {"outfeed average speech/baseline --last 50",
                     "outfeed average speech/baseline --epoch 3 --mean data_time"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto reply, context.client.Average(run_, options_));
    Table table({{"name", "Name"}, {"value", "Value"}, {"points", "Points"}, {"rule", "Rule"}},
                context.json);
    for (const v1::Average& average : reply.averages()) {
      table.Add({average.name(), average.value(), average.points(),
                 WordFor(v1::AverageRule_Name(average.rule()), "AVERAGE_RULE_")});
    }
    for (const std::string& name : reply.skipped_names()) table.Add({name, {}, {}, "skip"});
    table.Finish("no points were found");
    return clear_ ? context.client.ClearAverage(run_) : absl::OkStatus();
  }

  std::string run_;
  AverageOptions options_;
  bool clear_ = false;
};

class StatsCommand : public Command {
  Usage Describe() override {
    const Setter add_quantile = [this](std::string_view word) {
      OUTFEED_RETURN_IF_ERROR(Into(quantiles_)(word));
      if (quantiles_.back() >= 0 && quantiles_.back() <= 1) return absl::OkStatus();
      return absl::InvalidArgumentError(absl::StrCat(Quoted(word), " is not from 0 to 1"));
    };
    return {
        .name = "stats",
        .summary = "Print the statistics of a run's tensors",
        .parameters = WithSelection(
            {
                RunArgument(run_),
                Argument("PATTERN", "Only names that match, with * and ?",
                         Into(options_.name_pattern))
                    .Optional(),
                Option("-q,--quantile", "Q", "Add this quantile, from 0 to 1", add_quantile)
                    .Repeated(),
            },
            options_.selection),
        .notes =
            "Each row merges all the steps and ranks chosen. Mean, Std, Minimum and Maximum\n"
            "describe the finite values; Count includes the others, but no padding.",
        .examples = {"outfeed stats speech/baseline --epoch 3",
                     "outfeed stats speech/baseline '*/grad' --step 1200 -q 0.5 -q 0.99"},
    };
  }

  absl::Status Execute(const Context& context) override {
    options_.include_histograms = !quantiles_.empty();
    OUTFEED_ASSIGN_OR_RETURN(const auto tensors, context.client.TensorStats(run_, options_));
    std::vector<Column> columns = {
        {"", "Index"},         {"name", "Name"},        {"mean", "Mean"},
        {"std", "Std"},        {"min", "Minimum"},      {"max", "Maximum"},
        {"nan_count", "NaNs"}, {"inf_count", "infs"},   {"pos_inf_count", ""},
        {"neg_inf_count", ""}, {"zero_count", "Zeros"}, {"count", "Count"},
        {"dtype", "Dtype"},    {"shape", "Shape"},      {"role", ""},
        {"records", ""},       {"first_step", ""},      {"last_step", ""}};
    for (const double q : quantiles_) {
      columns.push_back({absl::StrCat("p", 100 * q), absl::StrCat("p", 100 * q)});
    }
    Table table(std::move(columns), context.json);
    for (size_t index = 0; index < tensors.size(); ++index) {
      const v1::TensorStats& stats = tensors[index];
      const v1::TensorSummary& summary = stats.summary();
      const Json shape = Json::Array({stats.shape().begin(), stats.shape().end()});
      std::vector<Cell> row = {index,
                               stats.name(),
                               summary.mean(),
                               summary.std(),
                               summary.min(),
                               summary.max(),
                               summary.nan_count(),
                               summary.pos_inf_count() + summary.neg_inf_count(),
                               summary.pos_inf_count(),
                               summary.neg_inf_count(),
                               summary.zero_count(),
                               summary.count(),
                               WordFor(v1::DType_Name(stats.dtype()), "D_TYPE_"),
                               Cell::Of(shape.text(), shape),
                               WordFor(v1::TensorRole_Name(stats.role()), "TENSOR_ROLE_"),
                               stats.records(),
                               stats.first_step(),
                               stats.last_step()};
      for (const double q : quantiles_) row.emplace_back(Quantile(stats, q));
      table.Add(std::move(row));
    }
    table.Finish("no tensors were found");
    return absl::OkStatus();
  }

  std::string run_;
  TensorStatsOptions options_;
  std::vector<double> quantiles_;
};

class TailCommand : public Command {
  Usage Describe() override {
    return {
        .name = "tail",
        .summary = "Print a run's latest points, and follow it while it runs",
        .parameters =
            {
                RunArgument(run_),
                Argument("PATTERN", "Only names that match (default: all but system/*)",
                         Into(options_.name_patterns))
                    .Optional()
                    .Repeated(),
                Option("-n,--last", "N", "Begin with the last N points of each name (default 10)",
                       Into(options_.last, 0, 10'000)),
                Flag("--from-start", "Begin with the run's first point", options_.from_start)
                    .Excludes("--last"),
                Flag("-f,--follow", "Keep waiting when the run ends, for a restart", follow_),
                Flag("--no-follow", "Print what is there and exit", no_follow_)
                    .Excludes("--follow"),
            },
        .notes =
            "It waits out a restart of the server, and misses and repeats nothing.\n"
            "With --json it prints one object a line.",
        .examples = {"outfeed tail speech/baseline", "outfeed tail speech/baseline 'eval/*' -n 1"},
    };
  }

  absl::Status Execute(const Context& context) override {
    std::vector<Column> columns = PointColumns();
    columns.insert(columns.begin(), {"name", "Name"});
    Table table(std::move(columns),
                context.json ? Table::Format::kJsonLines : Table::Format::kText);
    bool was_running = false;
    while (true) {
      OUTFEED_ASSIGN_OR_RETURN(const v1::TailResponse reply, Next(context.client));
      Print(reply, table);
      OUTFEED_RETURN_IF_ERROR(FlushOutput());
      // When the run has just ended, one more reply catches what its last ranks sent meanwhile.
      const bool waits = !no_follow_ && (follow_ || reply.running());
      if (!reply.more() && !waits && !was_running) return absl::OkStatus();
      was_running = waits;
      options_.cursor = reply.cursor();
      options_.wait = waits ? absl::Seconds(2) : absl::ZeroDuration();
    }
  }

  absl::StatusOr<v1::TailResponse> Next(const Client& client) const {
    for (bool first_try = true;; first_try = false) {
      absl::StatusOr<v1::TailResponse> reply = client.Tail(run_, options_);
      const bool interrupted =
          absl::IsUnavailable(reply.status()) || absl::IsCancelled(reply.status());
      if (!interrupted || options_.cursor.empty() || no_follow_) return reply;
      if (first_try) PrintNotice("lost the server; waiting for it to come back");
      absl::SleepFor(absl::Milliseconds(250));
    }
  }

  static void Print(const v1::TailResponse& reply, Table& table) {
    const v1::Points& points = reply.points();
    std::vector<int> order(points.steps_size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int i) { return points.times_ms(i); });
    for (const int i : order) {
      std::vector<Cell> row = PointRow(points, i);
      row.insert(row.begin(), reply.names(static_cast<int>(reply.name_indexes(i))));
      table.Add(std::move(row));
    }
    table.Flush();
  }

  std::string run_;
  TailOptions options_;
  bool follow_ = false;
  bool no_follow_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeSeriesCommand() { return std::make_unique<SeriesCommand>(); }
std::unique_ptr<Command> MakeHistoryCommand() { return std::make_unique<HistoryCommand>(); }
std::unique_ptr<Command> MakeAverageCommand() { return std::make_unique<AverageCommand>(); }
std::unique_ptr<Command> MakeStatsCommand() { return std::make_unique<StatsCommand>(); }
std::unique_ptr<Command> MakeTailCommand() { return std::make_unique<TailCommand>(); }

}  // namespace outfeed::cli
