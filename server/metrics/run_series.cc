#include "server/metrics/run_series.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"
#include "server/log/log.h"
#include "server/query/latest_values.h"
#include "server/runs/user_text.h"
#include "server/runs/writer_status.h"

namespace outfeed::metrics {
namespace {

using Label = prometheus::ClientMetric::Label;

class Page {
 public:
  void AddRun(const std::string& run, const LatestValues& latest) {
    omitted_ += latest.omitted;
    if (latest.values.empty()) return;
    const std::vector<Label> labels = {{"project", run.substr(0, run.find('/'))}, {"run", run}};
    int64_t step = std::numeric_limits<int64_t>::min();
    int64_t time_ms = step;
    for (const LatestValues::Value& value : latest.values) {
      Add(values_, {labels[0], labels[1], {"series", value.name}}, value.value);
      step = std::max(step, value.step);
      time_ms = std::max(time_ms, value.time_ms);
    }
    Add(steps_, labels, step);
    Add(times_, labels, time_ms / 1000.0);
  }

  std::string Finish(size_t running) && {
    auto runs = Family("outfeed_running_runs", "Running runs with a writer on this server.");
    auto omitted =
        Family("outfeed_run_values_omitted",
               "Chosen series left out by the cap; a run that was not read counts as one.");
    Add(runs, {}, running);
    Add(omitted, {}, omitted_);
    return prometheus::TextSerializer().Serialize({runs, omitted, values_, steps_, times_});
  }

 private:
  static prometheus::MetricFamily Family(std::string name, std::string help) {
    return {std::move(name), std::move(help), prometheus::MetricType::Gauge};
  }

  static void Add(prometheus::MetricFamily& family, std::vector<Label> labels, double value) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.gauge.value = value;
  }

  prometheus::MetricFamily values_ =
      Family("outfeed_run_value", "The latest value of a series, averaged over the ranks.");
  prometheus::MetricFamily steps_ =
      Family("outfeed_run_step", "The highest step among the run's values.");
  prometheus::MetricFamily times_ = Family("outfeed_run_logged_timestamp_seconds",
                                           "When the latest of the run's values was logged.");
  size_t omitted_ = 0;
};

// One run's trouble must not hide the server's health, which may well explain it.
void NoteFailure(const absl::Status& status) {
  static LogThrottle throttle;
  if (absl::IsNotFound(status) || !throttle.Allows()) return;
  LogWarning(absl::StrCat("/metrics leaves out a run: ", status.message()));
}

class RunSeries {
 public:
  RunSeries(const QueryParts& parts, std::function<std::vector<std::string>()> connected,
            RunSeriesOptions options)
      : parts_(parts), connected_(std::move(connected)), options_(std::move(options)) {}

  std::string Expose(std::string_view project) {
    // Scrapes take turns, so that however many there are, they take one core at most.
    absl::MutexLock lock(mutex_);
    const std::vector<std::string> runs = RunningRuns(project);
    Page page;
    size_t room = options_.max_values;
    for (size_t i = 0; i < runs.size() && options_.max_values > 0; ++i) {
      const size_t share = (room + runs.size() - i - 1) / (runs.size() - i);
      LatestValues latest = {.omitted = 1};
      if (share > 0) latest = Read(runs[i], share).value_or(latest);
      room -= latest.values.size();
      page.AddRun(runs[i], latest);
    }
    return std::move(page).Finish(runs.size());
  }

 private:
  absl::StatusOr<std::optional<std::string>> NameIfRunning(const std::string& run_id,
                                                           std::string_view project) const {
    OUTFEED_ASSIGN_OR_RETURN(const RunView run, parts_.catalog.ViewById(run_id));
    if (!project.empty() && !run.name.starts_with(absl::StrCat(project, "/"))) return std::nullopt;
    OUTFEED_ASSIGN_OR_RETURN(const RunStatus status,
                             ReadRunStatus(parts_.catalog.store(), run, parts_.catalog.Now()));
    if (status.state != v1::RUN_STATE_RUNNING) return std::nullopt;
    return run.name;
  }

  // In order of name, so that the same series are left out each time.
  std::vector<std::string> RunningRuns(std::string_view project) const {
    std::vector<std::string> names;
    // Waiting for a store that is down would make the scrape time out.
    if (!parts_.catalog.store().Health().ok()) return names;
    for (const std::string& run_id : connected_()) {
      const auto name = NameIfRunning(run_id, project);
      if (!name.ok()) NoteFailure(name.status());
      if (name.ok() && name->has_value()) names.push_back(**name);
    }
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  absl::StatusOr<LatestValues> Read(const std::string& run, size_t limit) const {
    const NameFilter filter = {[this](std::string_view name) {
      return std::ranges::any_of(
          options_.patterns, [&](const auto& pattern) { return MatchesPattern(pattern, name); });
    }};
    const Call call;
    const auto read = [&]() -> absl::StatusOr<LatestValues> {
      OUTFEED_ASSIGN_OR_RETURN(const Scope scope, Scope::Open(parts_, call, run));
      return ReadLatestValues(scope, filter, limit);
    };
    absl::StatusOr<LatestValues> latest = read();
    if (absl::IsAborted(latest.status())) latest = read();
    if (!latest.ok()) NoteFailure(latest.status());
    return latest;
  }

  const QueryParts parts_;
  const std::function<std::vector<std::string>()> connected_;
  const RunSeriesOptions options_;
  absl::Mutex mutex_;
};

}  // namespace

RunExposition ExposeRuns(const QueryParts& parts,
                         std::function<std::vector<std::string>()> connected,
                         RunSeriesOptions options) {
  return [series = std::make_shared<RunSeries>(parts, std::move(connected), std::move(options))](
             std::string_view project) { return series->Expose(project); };
}

}  // namespace outfeed::metrics
