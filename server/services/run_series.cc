#include "server/services/run_series.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"
#include "server/base/log.h"
#include "server/query/latest_values.h"
#include "server/runs/run_status.h"

namespace outfeed::metrics {
namespace {

using Label = prometheus::ClientMetric::Label;

// Prometheus gives a scrape ten seconds, and a late one would lose the server's health too.
constexpr absl::Duration kTimeForRuns = absl::Seconds(4);

struct ShownRun {
  std::string name;
  RunProgress progress;
  // How many of the names in `progress` there is room for.
  size_t share = 0;
  std::vector<CurrentValue> values;
};

// One at a time to each run that wants more, so that no room is left while any does.
void ShareOut(size_t room, std::vector<ShownRun>& runs) {
  for (size_t before = 0; room != before;) {
    before = room;
    for (ShownRun& run : runs) {
      if (room == 0 || run.share == run.progress.names.size()) continue;
      ++run.share;
      --room;
    }
  }
}

prometheus::MetricFamily Family(std::string name, std::string help) {
  return {std::move(name), std::move(help), prometheus::MetricType::Gauge};
}

void Add(prometheus::MetricFamily& family, std::vector<Label> labels, double value) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.gauge.value = value;
}

// `unread` runs are not among `runs`, for the cap, for lack of time or for an error.
std::string Render(const std::vector<ShownRun>& runs, size_t unread) {
  auto values =
      Family("outfeed_run_value", "The latest value of a series, averaged over the ranks.");
  auto steps = Family("outfeed_run_step", "The highest step of the series that a run logs most.");
  auto times = Family("outfeed_run_logged_timestamp_seconds", "When a run last logged a value.");
  size_t omitted_values = 0;
  for (const ShownRun& run : runs) {
    const Label project = {"project", run.name.substr(0, run.name.find('/'))};
    const Label name = {"run", run.name};
    for (const CurrentValue& latest : run.values) {
      Add(values, {project, name, {"series", latest.name}}, latest.value);
    }
    omitted_values += run.progress.names.size() - run.values.size();
    if (!run.progress.step.has_value()) continue;
    Add(steps, {project, name}, *run.progress.step);
    Add(times, {project, name}, run.progress.time_ms / 1000.0);
  }
  auto running = Family("outfeed_running_runs", "Running runs with a writer on this server.");
  auto omitted = Family("outfeed_run_values_omitted",
                        "Chosen series that are left out; a run that was not read counts as one.");
  Add(running, {}, runs.size() + unread);
  Add(omitted, {}, omitted_values + unread);
  return prometheus::TextSerializer().Serialize({running, omitted, values, steps, times});
}

// One run's trouble must not hide the server's health, which may well explain it.
void NoteFailure(const absl::Status& status) {
  static LogThrottle throttle;
  if (absl::IsNotFound(status) || !throttle.Allows()) return;
  LogWarning(absl::StrCat("/metrics leaves out a run: ", status.message()));
}

class RunSeries {
 public:
  RunSeries(const QueryParts& parts, std::function<std::vector<std::string>()> connected,
            const Reloadable<RunSeriesOptions>& options)
      : parts_(parts), connected_(std::move(connected)), options_(options) {}

  std::string Expose(std::string_view project) {
    // Scrapes take turns, so that however many there are, they take one core at most.
    const std::unique_lock turn(mutex_, absl::ToChronoMilliseconds(kTimeForRuns / 2));
    if (!turn.owns_lock()) return "";
    const auto options = options_.Get();
    const absl::Time start = absl::Now();
    const std::vector<std::string> names = RunningRuns(project, start + kTimeForRuns / 4);
    std::vector<ShownRun> runs;
    for (const std::string& name : names) {
      if (runs.size() == options->max_values || absl::Now() > start + kTimeForRuns / 2) break;
      auto progress =
          Read(name, [&](const Scope& scope) { return ReadProgress(scope, options->patterns); });
      if (progress.ok()) runs.push_back({name, *std::move(progress)});
    }
    ShareOut(options->max_values, runs);
    for (ShownRun& run : runs) {
      if (run.share == 0 || absl::Now() > start + kTimeForRuns) continue;
      const auto chosen = std::span(run.progress.names).first(run.share);
      auto values =
          Read(run.name, [&](const Scope& scope) { return ReadLatestValues(scope, chosen); });
      if (values.ok()) run.values = *std::move(values);
    }
    return Render(runs, names.size() - runs.size());
  }

 private:
  absl::StatusOr<std::optional<std::string>> NameIfRunning(const std::string& run_id,
                                                           std::string_view project) const {
    OUTFEED_ASSIGN_OR_RETURN(const RunView run, parts_.catalog.ViewById(run_id));
    if (!project.empty() && !run.name.starts_with(absl::StrCat(project, "/"))) return std::nullopt;
    if (StatusOf(run, parts_.catalog.Now()).state != v1::RUN_STATE_RUNNING) return std::nullopt;
    return run.name;
  }

  // In order of name, so that the same series are left out each time.
  std::vector<std::string> RunningRuns(std::string_view project, absl::Time deadline) const {
    std::vector<std::string> names;
    // Waiting for a store that is down would make the scrape time out.
    if (!parts_.catalog.store().Health().ok()) return names;
    for (const std::string& run_id : connected_()) {
      if (absl::Now() > deadline) break;
      const auto name = NameIfRunning(run_id, project);
      if (!name.ok()) NoteFailure(name.status());
      if (name.ok() && name->has_value()) names.push_back(**name);
    }
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  template <typename Query>
  std::invoke_result_t<Query, const Scope&> Read(const std::string& run, Query query) const {
    const Call call;
    const auto read = [&]() -> std::invoke_result_t<Query, const Scope&> {
      OUTFEED_ASSIGN_OR_RETURN(const Scope scope, Scope::Open(parts_, call, run));
      return query(scope);
    };
    auto result = read();
    if (absl::IsAborted(result.status())) result = read();
    if (!result.ok()) NoteFailure(result.status());
    return result;
  }

  const QueryParts parts_;
  const std::function<std::vector<std::string>()> connected_;
  const Reloadable<RunSeriesOptions>& options_;
  std::timed_mutex mutex_;
};

}  // namespace

RunExposition ExposeRuns(const QueryParts& parts,
                         std::function<std::vector<std::string>()> connected,
                         const Reloadable<RunSeriesOptions>& options) {
  return [series = std::make_shared<RunSeries>(parts, std::move(connected), options)](
             std::string_view project) { return series->Expose(project); };
}

}  // namespace outfeed::metrics
