#include "server/query/model/query_checker.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "server/query/model/tally.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using Entry = PlainModel::Entry;
using Entries = std::vector<const Entry*>;

void ExpectClose(double actual, long double expected, long double scale) {
  if (std::isnan(expected)) {
    EXPECT_TRUE(std::isnan(actual)) << actual;
  } else if (std::isinf(expected)) {
    EXPECT_EQ(actual, expected);
  } else {
    EXPECT_LE(std::abs(actual - expected), 1e-12L * scale) << actual << " for " << expected;
  }
}

void ExpectSummary(const v1::TensorSummary& summary, const Entries& of, bool histogram) {
  const Tally tally(of);
  EXPECT_EQ(summary.count(), tally.count);
  EXPECT_EQ(summary.nan_count(), tally.nans);
  EXPECT_EQ(summary.pos_inf_count() + summary.neg_inf_count(), tally.infs);
  ExpectClose(summary.min(), tally.min, 0);
  ExpectClose(summary.max(), tally.max, 0);
  ExpectClose(summary.mean(), tally.sum / tally.weight, tally.scale);
  std::map<int32_t, uint64_t> bins;
  for (int i = 0; i < summary.histogram().positive_bins_size(); ++i) {
    bins[summary.histogram().positive_bins(i)] = summary.histogram().positive_counts(i);
  }
  EXPECT_EQ(bins, histogram ? tally.positive_bins : decltype(bins)());
}

Entries InSteps(const Entries& entries, int64_t first, int64_t last) {
  Entries inside;
  std::ranges::copy_if(entries, std::back_inserter(inside),
                       [&](const Entry* e) { return e->step >= first && e->step <= last; });
  return inside;
}

using Row = std::tuple<int64_t, uint64_t, uint64_t, uint32_t, int64_t, int64_t, std::string>;

Row RowOf(const v1::Points& p, int i) {
  return {p.steps(i),    std::bit_cast<uint64_t>(p.values(i)), p.counts(i), p.ranks(i), p.epochs(i),
          p.times_ms(i), p.attempt_ids(p.attempt_indexes(i))};
}

Row RowOf(const PlainModel& model, const Entry& e) {
  const PlainModel::Writer& writer = model.writers[e.writer];
  return {e.step,
          std::bit_cast<uint64_t>(e.values[0]),
          e.count,
          writer.rank,
          e.epoch,
          e.time_ms,
          writer.attempt == PlainModel::kSideJob ? "" : model.attempts[writer.attempt].id};
}

}  // namespace

template <typename Request, typename Response>
Response QueryChecker::Ask(absl::Status (*query)(const QueryParts&, const Call&, const Request&,
                                                 Response&),
                           const Request& given) {
  Request request;
  request.MergeFrom(given);
  if constexpr (requires { request.set_run(""); }) request.set_run(history_.run().name);
  Response response;
  EXPECT_OK(query(parts_, call_, request, response));
  return response;
}

void QueryChecker::ClearAverages() {
  Ask(ClearAverage, v1::ClearAverageRequest());
  for (Entry& entry : model_.entries) entry.cleared = true;
}

void QueryChecker::CheckOne() {
  const std::vector<std::string> names = model_.Names(false);
  const std::string& name = names[Between(0, names.size() - 1)];
  const std::function<void()> checks[] = {[&] { CheckHistory(name); }, [&] { CheckChart(name); },
                                          [&] { CheckAverage(); },     [&] { CheckListing(); },
                                          [&] { CheckTensors(); },     [&] { CheckTail(); }};
  checks[Between(0, std::size(checks) - 1)]();
}

void QueryChecker::CheckAll() {
  for (const std::string& name : model_.Names(false)) {
    CheckHistory(name);
    CheckChart(name);
  }
  CheckAverage();
  CheckListing();
  CheckTensors();
  CheckTail();
}

void QueryChecker::CheckHistory(const std::string& name) {
  v1::GetHistoryRequest request;
  request.set_name(name);
  request.set_page_size(Between(0, 1) == 0 ? 0 : Between(20, 200));
  *request.mutable_selection() = history_.RandomSelection();
  std::vector<Row> actual;
  do {
    const auto page = Ask(GetHistory, request);
    for (int i = 0; i < page.points().steps_size(); ++i) actual.push_back(RowOf(page.points(), i));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());

  Entries chosen = model_.Select(name, request.selection());
  std::ranges::stable_sort(chosen, {}, [&](const Entry* e) {
    const PlainModel::Writer& writer = model_.writers[e->writer];
    return std::tuple(e->step, writer.attempt, writer.rank, e->writer);
  });
  std::vector<Row> expected;
  for (const Entry* entry : chosen) expected.push_back(RowOf(model_, *entry));
  ASSERT_EQ(actual, expected) << name;
}

void QueryChecker::CheckChart(const std::string& name) {
  v1::GetChartsRequest request;
  request.add_runs(history_.run().name);
  request.add_names(name);
  request.set_buckets(Between(0, 3) == 0 ? 1000 : Between(1, 30));
  request.set_split_by_rank(Between(0, 3) == 0);
  *request.mutable_selection() = history_.RandomSelection();
  const auto response = Ask(GetCharts, request);
  uint64_t charted = 0;
  for (const v1::Chart& chart : response.charts()) {
    v1::Selection selection = request.selection();
    if (request.split_by_rank()) selection.set_rank(chart.rank());
    const Entries chosen = model_.Select(name, selection);
    ASSERT_LE(chart.counts_size(), request.buckets());
    for (int i = 0; i < chart.counts_size(); ++i) {
      ASSERT_TRUE(i == 0 || chart.first_steps(i) > chart.last_steps(i - 1));
      const Entries inside = InSteps(chosen, chart.first_steps(i), chart.last_steps(i));
      const Tally tally(inside);
      ASSERT_EQ(std::tuple(chart.counts(i), chart.nan_counts(i), chart.inf_counts(i)),
                std::tuple(tally.count, tally.nans, tally.infs));
      ExpectClose(chart.mins(i), tally.min, 0);
      ExpectClose(chart.maxes(i), tally.max, 0);
      ExpectClose(chart.means(i), tally.sum / tally.weight, tally.scale);
      EXPECT_EQ(chart.first_times_ms(i), inside.front()->time_ms);
      EXPECT_EQ(chart.last_times_ms(i), inside.back()->time_ms);
      EXPECT_EQ(chart.epochs(i), std::ranges::max(inside, {}, &Entry::epoch)->epoch);
      charted += tally.count;
    }
  }
  EXPECT_EQ(charted, model_.Select(name, request.selection()).size());
}

void QueryChecker::CheckAverage() {
  v1::GetAverageRequest request;
  request.set_last(Between(0, 2) == 0 ? 0 : Between(1, 80));
  request.set_include_system(Between(0, 1) == 0);
  *request.mutable_selection() = history_.RandomSelection();
  const auto response = Ask(GetAverage, request);
  int next = 0;
  int skipped = 0;
  for (const std::string& name : model_.Names(false)) {
    Entries chosen = model_.Select(name, request.selection());
    std::erase_if(chosen, [](const Entry* e) { return e->cleared; });
    if (chosen.empty() || (name == "system/cpu" && !request.include_system())) continue;
    if (name == "image") {
      ++skipped;
      continue;
    }
    const size_t last = name == "step_time" ? 1 : request.last();
    Entries window;
    for (const uint32_t rank : History::kRanks) {
      Entries latest = model_.LatestFirst(chosen, rank);
      if (last != 0 && last < latest.size()) latest.resize(last);
      window.insert(window.end(), latest.begin(), latest.end());
    }
    const Tally tally(window);
    long double expected =
        tally.nans + tally.infs > 0 ? tally.non_finite_sum : tally.sum / tally.weight;
    if (name == "step_time" && tally.nans == 0) {
      expected = std::ranges::max(window, {}, &Entry::values)->values[0];
    }
    ASSERT_LT(next, response.averages_size());
    const v1::Average& average = response.averages(next++);
    ASSERT_EQ(average.name(), name);
    EXPECT_EQ(average.points(), window.size());
    ExpectClose(average.value(), expected, tally.scale);
  }
  EXPECT_EQ(response.averages_size(), next);
  EXPECT_EQ(response.skipped_names_size(), skipped);
}

void QueryChecker::CheckListing() {
  const auto response = Ask(ListSeries, v1::ListSeriesRequest());
  std::vector<std::pair<std::string, uint64_t>> actual;
  std::vector<std::pair<std::string, uint64_t>> expected;
  for (const auto& series : response.series()) actual.emplace_back(series.name(), series.count());
  size_t visible = model_.Select("weights").size();
  for (const std::string& name : model_.Names(false)) {
    visible += expected.emplace_back(name, model_.Select(name).size()).second;
  }
  EXPECT_EQ(actual, expected);
  EXPECT_EQ(CountRun(*Scope::Open(parts_, call_, history_.run().name))->superseded,
            model_.entries.size() - visible);
}

void QueryChecker::CheckTensors() {
  v1::GetTensorStatsRequest request;
  request.set_include_histograms(Between(0, 1) == 0);
  *request.mutable_selection() = history_.RandomSelection();
  const Entries chosen = model_.Select("weights", request.selection());
  const auto stats = Ask(GetTensorStats, request);
  ASSERT_EQ(stats.tensors_size(), chosen.empty() ? 0 : 1);
  if (chosen.empty()) return;
  ExpectSummary(stats.tensors(0).summary(), chosen, request.include_histograms());

  v1::GetTensorChartsRequest over_time;
  over_time.set_buckets(Between(1, 30));
  over_time.set_include_histograms(request.include_histograms());
  *over_time.mutable_selection() = request.selection();
  const auto charts = Ask(GetTensorCharts, over_time);
  ASSERT_EQ(charts.charts_size(), 1);
  EXPECT_LE(charts.charts(0).buckets_size(), over_time.buckets());
  uint64_t records = 0;
  for (const v1::TensorBucket& bucket : charts.charts(0).buckets()) {
    ExpectSummary(bucket.summary(), InSteps(chosen, bucket.first_step(), bucket.last_step()),
                  request.include_histograms());
    records += bucket.records();
  }
  EXPECT_EQ(records, chosen.size());
}

void QueryChecker::CheckTail() {
  tail_.set_from_start(true);
  const auto response = Ask(Tail, tail_);
  tail_.set_cursor(response.cursor());
  std::multiset<std::pair<std::string, Row>> actual;
  std::multiset<std::pair<std::string, Row>> expected;
  for (int i = 0; i < response.name_indexes_size(); ++i) {
    actual.emplace(response.names(response.name_indexes(i)), RowOf(response.points(), i));
  }
  for (; tailed_ < model_.entries.size(); ++tailed_) {
    const Entry& entry = model_.entries[tailed_];
    if (!entry.tensor && entry.name != "system/cpu")
      expected.emplace(entry.name, RowOf(model_, entry));
  }
  EXPECT_EQ(actual, expected);
}

}  // namespace outfeed
