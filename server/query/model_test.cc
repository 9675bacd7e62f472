// Seeded random histories, logged both to a store and to a PlainModel. Every query must agree with
// the model at every moment of sealing, through races and crashes.

#include <bit>
#include <cmath>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "proto/tensor_conversion.h"
#include "server/query/plain_model.h"
#include "server/query/queries.h"
#include "server/series/manifest.h"
#include "server/series/seal.h"
#include "server/series/tensor_kind.h"
#include "server/store/memory_store.h"
#include "status/test_macros.h"
#include "tensor/summarize.h"

namespace outfeed {
namespace {

using Entry = PlainModel::Entry;
using Entries = std::vector<const Entry*>;

constexpr char kRun[] = "test/model";
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// Rank 70 is in another shard than the others.
constexpr uint32_t kRanks[] = {0, 1, 70};

void ExpectClose(double actual, long double expected, long double scale) {
  if (std::isnan(expected)) {
    EXPECT_TRUE(std::isnan(actual)) << actual;
  } else if (std::isinf(expected)) {
    EXPECT_EQ(actual, expected);
  } else {
    EXPECT_LE(std::abs(actual - expected), 1e-12L * scale) << actual << " for " << expected;
  }
}

// Of some entries' values, in arithmetic wide enough that nothing overflows.
struct Tally {
  explicit Tally(const Entries& entries) {
    for (const Entry* entry : entries) {
      for (const double value : entry->values) {
        ++count;
        nans += std::isnan(value) ? 1 : 0;
        infs += std::isinf(value) ? 1 : 0;
        if (!std::isfinite(value)) {
          non_finite_sum += value;
          continue;
        }
        min = std::fmin(min, value);
        max = std::fmax(max, value);
        scale = std::max<long double>(scale, std::abs(value));
        sum += static_cast<long double>(value) * entry->count;
        weight += entry->count;
        if (value > 0) ++positive_bins[BinOf(value)];
      }
    }
  }

  uint64_t count = 0, nans = 0, infs = 0;
  double min = kNan, max = kNan, non_finite_sum = 0;
  long double sum = 0, weight = 0, scale = 0;
  std::map<int32_t, uint64_t> positive_bins;
};

Entries InSteps(const Entries& entries, int64_t first, int64_t last) {
  Entries inside;
  std::ranges::copy_if(entries, std::back_inserter(inside),
                       [&](const Entry* e) { return e->step >= first && e->step <= last; });
  return inside;
}

class World {
 public:
  explicit World(uint64_t seed) : random_(seed) {
    for (int attempt = 0, count = Between(1, 3); attempt < count; ++attempt) AddAttempt(attempt);
    AddWriter({PlainModel::kSideJob, 0}).set_kind(v1::WRITER_KIND_SIDE_JOB);
    // Writers reach the server in any order.
    std::vector<size_t> arrivals(jobs_.size());
    std::iota(arrivals.begin(), arrivals.end(), 0);
    std::ranges::shuffle(arrivals, random_);
    for (const size_t i : arrivals) jobs_[i].enrolment = *catalog_.Enrol(jobs_[i].hello, now_);
    run_ = *catalog_.View(kRun);
    EXPECT_EQ(run_.attempts.size(), model_.attempts.size());
    for (size_t i = 0; i < model_.attempts.size(); ++i) model_.attempts[i].id = run_.attempts[i].id;
  }

  MemoryStore& store() { return store_; }
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  void LogBatches(int count) {
    for (int i = 0; i < count; ++i) LogBatch(Between(0, jobs_.size() - 1));
  }

  absl::Status SealOnce(uint32_t shard) {
    now_ += absl::Seconds(1);
    const SealOptions options = {.max_journal_bytes = static_cast<size_t>(Between(500, 20'000)),
                                 .max_chunk_points = 12,
                                 .max_chunk_tensors = 8,
                                 .fanout = 3,
                                 .page_bytes = 150};
    return Seal(blobs_, {run_.id, shard}, now_, options).status();
  }

  void SealSome() {
    for (const auto& [shard, slots] : run_.shards) {
      if (Between(0, 3) == 0) continue;
      ASSERT_OK(SealOnce(shard));
    }
  }

  void ClearAverages() {
    Ask(ClearAverage, v1::ClearAverageRequest());
    for (Entry& entry : model_.entries) entry.cleared = true;
  }

  // Checks one randomly chosen query.
  void CheckOne() {
    const std::vector<std::string> names = model_.Names(false);
    const std::string& name = names[Between(0, names.size() - 1)];
    const std::function<void()> checks[] = {[&] { CheckHistory(name); }, [&] { CheckChart(name); },
                                            [&] { CheckAverage(); },     [&] { CheckListing(); },
                                            [&] { CheckTensors(); },     [&] { CheckTail(); }};
    checks[Between(0, std::size(checks) - 1)]();
  }

  void CheckAll() {
    for (const std::string& name : model_.Names(false)) {
      CheckHistory(name);
      CheckChart(name);
    }
    CheckAverage();
    CheckListing();
    CheckTensors();
    CheckTail();
  }

  // Once all is sealed and collected, the shards hold what their manifests lead to and no more.
  void CheckNoGarbage() {
    std::set<std::string> segments;
    for (const auto& [number, slots] : run_.shards) {
      const ShardId shard = {run_.id, number};
      while (Seal(blobs_, shard, now_)->committed) continue;
      ASSERT_OK(CollectGarbage(store_, shard, absl::InfiniteFuture()));
      const Manifest manifest = *Manifest::Read(store_, shard.partition());
      for (const Segment& segment : manifest.segments) {
        segments.insert(segment.index.commit.KeyPrefix(kSegmentTag));
      }
    }
    size_t chunks = 0;
    for (const auto& [place, value] : store_.contents()) {
      const auto& [partition, key] = place;
      if (!partition.starts_with(RunPartition(run_.id) + "/") || key[0] == kManifestTag) continue;
      chunks += key[0] == kChunkTag ? 1 : 0;
      EXPECT_TRUE(key[0] == kChunkTag || segments.contains(key.substr(0, 17))) << key[0];
    }
    EXPECT_EQ(chunks, CountBlobs<ScalarKind>() + CountBlobs<TensorKind>());
  }

 private:
  struct Job {
    v1::Hello hello;
    Enrolment enrolment;
    uint64_t batches = 0;
    int64_t step = 0;
  };

  void AddAttempt(int attempt) {
    PlainModel::Attempt& added = model_.attempts.emplace_back();
    if (Between(0, 2) == 0) added.resume_step = Between(0, 200);
    const bool named = Between(0, 1) == 0;
    const int ranks = Between(1, 3);
    for (const uint32_t rank : std::span(kRanks).first(ranks)) {
      v1::Writer& writer = AddWriter({attempt, rank});
      writer.set_world_size(ranks);
      if (named) writer.set_launch_id(absl::StrCat("launch", attempt));
      if (added.resume_step.has_value()) writer.set_resume_step(*added.resume_step);
      if (Between(0, 3) > 0) continue;
      const v1::Writer parent = writer;
      v1::Writer& child = AddWriter({attempt, rank, true});
      const v1::Writer own = std::exchange(child, parent);
      child.MergeFrom(own);
      child.set_kind(v1::WRITER_KIND_CHILD);
      child.set_parent_id(parent.id());
      child.set_parent_start_time_us(parent.start_time_us());
    }
  }

  v1::Writer& AddWriter(PlainModel::Writer described) {
    model_.writers.push_back(described);
    Job& job = jobs_.emplace_back();
    job.step = described.attempt % 10 * Between(0, 80);
    v1::Writer& writer = *job.hello.mutable_writer();
    writer.set_id(absl::StrCat("writer", jobs_.size()));
    writer.set_run(kRun);
    writer.set_rank(described.rank);
    writer.set_start_time_us(1000 * jobs_.size());
    return writer;
  }

  double RandomValue() {
    const double specials[] = {kNan, kInf, -kInf, 1.7e308, -1.7e308, 5e-324, -0.0, 1e300};
    if (Between(0, 150) == 0) return specials[Between(0, std::size(specials) - 1)];
    const double value = Between(-100'000, 1'000'000) / 7777.0;
    return Between(0, 20) == 0 ? value : static_cast<float>(value);
  }

  int64_t NextStep(Job& job) {
    if (Between(0, 3000) == 0) return Between(0, 1) == 0 ? Interval::kMax : Interval::kMin;
    return job.step += Between(0, 30) == 0 ? Between(-40, 5) : Between(0, 2);
  }

  void LogBatch(size_t writer) {
    Job& job = jobs_[writer];
    v1::Batch batch;
    for (const char* name : {"loss", "step_time", "image", "system/cpu", "rare", "weights"}) {
      batch.add_names(name);
    }
    v1::ScalarRows& rows = *batch.mutable_scalars();
    for (int left = Between(0, 8) == 0 ? Between(10, 60) : Between(1, 3); left > 0; --left) {
      Entry entry{.writer = writer, .step = NextStep(job), .time_ms = ++time_ms_};
      entry.epoch = Between(0, 9) == 0 ? -1 : std::abs(job.step) / 50;
      entry.count = Between(0, 5);
      rows.add_steps(entry.step);
      rows.add_times_ms(entry.time_ms);
      rows.add_epochs(entry.epoch);
      rows.add_counts(entry.count);
      rows.add_sizes(0);
      for (int name = 0; name < 5; ++name) {
        if (Between(0, name * name) > 0) continue;
        entry.name = batch.names(name);
        entry.values = {RandomValue()};
        rows.add_name_indexes(name);
        rows.add_values(entry.values[0]);
        ++*rows.mutable_sizes()->rbegin();
        model_.entries.push_back(entry);
      }
      if (Between(0, 3) == 0) AddTensor(entry, batch);
    }
    std::vector<Store::Entry> entries;
    ++job.batches;
    AppendToJournal(job.enrolment.shard().partition(), job.enrolment.seat.slot, job.batches,
                    job.batches, batch.SerializeAsString(), entries);
    ASSERT_OK(store_.Insert(entries));
    // As a stale connection might: a batch is stored again, perhaps after it was sealed.
    if (Between(0, 20) > 0) return;
    ASSERT_OK(store_.Insert(std::exchange(stale_, entries)));
  }

  void AddTensor(Entry entry, v1::Batch& batch) {
    entry.name = "weights";
    entry.tensor = true;
    entry.count = 1;
    entry.values.resize(Between(0, 5));
    std::ranges::generate(entry.values, [this] { return RandomValue(); });
    const int64_t shape[] = {static_cast<int64_t>(entry.values.size())};
    const TensorView view =
        *TensorView::Create(DType::kFloat64, shape, std::as_bytes(std::span(entry.values)));
    v1::TensorRecord& record = *batch.add_tensors();
    record.set_name_index(5);
    record.set_step(entry.step);
    record.set_time_ms(entry.time_ms);
    if (entry.epoch >= 0) record.set_epoch(entry.epoch);
    ToProto(*Summarize(view), *record.mutable_summary());
    model_.entries.push_back(std::move(entry));
  }

  v1::Selection RandomSelection() {
    v1::Selection s;
    if (Between(0, 4) == 0) s.set_rank(kRanks[Between(0, 2)]);
    if (Between(0, 4) == 0)
      s.set_attempt_id(run_.attempts[Between(0, run_.attempts.size() - 1)].id);
    if (Between(0, 3) == 0) s.set_first_step(Between(-10, 150));
    if (Between(0, 3) == 0) s.set_last_step(Between(50, 600));
    if (Between(0, 7) == 0) s.set_first_time_ms(Between(0, time_ms_));
    if (Between(0, 7) == 0) s.set_last_time_ms(Between(0, time_ms_));
    if (Between(0, 9) == 0) s.set_epoch(Between(0, 3));
    return s;
  }

  template <typename Request, typename Response>
  Response Ask(absl::Status (*query)(const QueryParts&, const Call&, const Request&, Response&),
               const Request& given) {
    Request request;
    request.MergeFrom(given);
    if constexpr (requires { request.set_run(kRun); }) request.set_run(kRun);
    Response response;
    EXPECT_OK(query({catalog_, blobs_, areas_}, call_, request, response));
    return response;
  }

  using Row = std::tuple<int64_t, uint64_t, uint64_t, uint32_t, int64_t, int64_t, std::string>;
  static Row RowOf(const v1::Points& p, int i) {
    return {
        p.steps(i),    std::bit_cast<uint64_t>(p.values(i)), p.counts(i), p.ranks(i), p.epochs(i),
        p.times_ms(i), p.attempt_ids(p.attempt_indexes(i))};
  }
  Row RowOf(const Entry& e) const {
    const PlainModel::Writer& writer = model_.writers[e.writer];
    return {e.step,
            std::bit_cast<uint64_t>(e.values[0]),
            e.count,
            writer.rank,
            e.epoch,
            e.time_ms,
            writer.attempt == PlainModel::kSideJob ? "" : model_.attempts[writer.attempt].id};
  }

  void CheckHistory(const std::string& name) {
    v1::GetHistoryRequest request;
    request.set_name(name);
    request.set_page_size(Between(0, 1) == 0 ? 0 : Between(20, 200));
    *request.mutable_selection() = RandomSelection();
    std::vector<Row> actual;
    do {
      const auto page = Ask(GetHistory, request);
      for (int i = 0; i < page.points().steps_size(); ++i)
        actual.push_back(RowOf(page.points(), i));
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());

    Entries chosen = model_.Select(name, request.selection());
    std::ranges::stable_sort(chosen, {}, [&](const Entry* e) {
      const PlainModel::Writer& writer = model_.writers[e->writer];
      return std::tuple(e->step, writer.attempt, writer.rank, e->writer);
    });
    std::vector<Row> expected;
    for (const Entry* entry : chosen) expected.push_back(RowOf(*entry));
    ASSERT_EQ(actual, expected) << name;
  }

  void CheckChart(const std::string& name) {
    v1::GetChartsRequest request;
    request.add_runs(kRun);
    request.add_names(name);
    request.set_buckets(Between(0, 3) == 0 ? 1000 : Between(1, 30));
    request.set_split_by_rank(Between(0, 3) == 0);
    *request.mutable_selection() = RandomSelection();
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

  void CheckAverage() {
    v1::GetAverageRequest request;
    request.set_last(Between(0, 2) == 0 ? 0 : Between(1, 80));
    request.set_include_system(Between(0, 1) == 0);
    *request.mutable_selection() = RandomSelection();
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
      for (const uint32_t rank : kRanks) {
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

  void CheckListing() {
    const auto response = Ask(ListSeries, v1::ListSeriesRequest());
    std::vector<std::pair<std::string, uint64_t>> actual;
    std::vector<std::pair<std::string, uint64_t>> expected;
    for (const auto& series : response.series()) actual.emplace_back(series.name(), series.count());
    size_t visible = model_.Select("weights").size();
    for (const std::string& name : model_.Names(false)) {
      visible += expected.emplace_back(name, model_.Select(name).size()).second;
    }
    EXPECT_EQ(actual, expected);
    EXPECT_EQ(CountRun(*Scope::Open({catalog_, blobs_, areas_}, call_, kRun))->superseded,
              model_.entries.size() - visible);
  }

  static void ExpectSummary(const v1::TensorSummary& summary, const Entries& of, bool histogram) {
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

  void CheckTensors() {
    v1::GetTensorStatsRequest request;
    request.set_include_histograms(Between(0, 1) == 0);
    *request.mutable_selection() = RandomSelection();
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

  void CheckTail() {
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
      if (!entry.tensor && entry.name != "system/cpu") expected.emplace(entry.name, RowOf(entry));
    }
    EXPECT_EQ(actual, expected);
  }

  template <typename Kind>
  size_t CountBlobs() {
    size_t blobs = 0;
    const auto count = [&](const Piece& piece) {
      blobs += piece.form == Piece::Form::kLoose ? 0 : 1;
      return piece.form != Piece::Form::kNode;
    };
    const Snapshot<Kind> snapshot = *ReadSnapshot<Kind>(blobs_, run_, {});
    for (const auto& series : snapshot.series) {
      for (const auto& stream : series.streams) {
        EXPECT_OK(StreamReader<Kind>(blobs_, call_, run_, stream)
                      .Walk(Box::Everything(), count, [](const auto&) {}));
      }
    }
    return blobs;
  }

  std::mt19937_64 random_;
  absl::Time now_ = absl::FromUnixSeconds(1000);
  int64_t time_ms_ = 0;
  MemoryStore store_;
  Catalog catalog_{store_, [this] { return now_; }};
  // With no room, so that a blob deleted too early is missed.
  BlobCache blobs_{store_, 0};
  AucCache areas_;
  Call call_;
  RunView run_;
  std::deque<Job> jobs_;
  std::vector<Store::Entry> stale_;
  PlainModel model_;
  v1::TailRequest tail_;
  size_t tailed_ = 0;
};

// Runs `outer`, and at each step that it takes in the store calls `between` with the step's number.
// Returns how many it took.
int Interleave(World& world, const std::function<void()>& outer,
               const std::function<absl::Status(int)>& between) {
  int steps = 0;
  bool inside = false;
  world.store().before_step = [&] {
    if (std::exchange(inside, true)) return absl::OkStatus();
    absl::Status status = between(steps++);
    inside = false;
    return status;
  };
  outer();
  world.store().before_step = nullptr;
  return steps;
}

void GrowHistory(World& world, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    world.LogBatches(world.Between(1, 8));
    world.SealSome();
  }
  world.LogBatches(6);
}

// Calls `scenario(world, step)` on identical worlds for step 0, 1... until it says it took fewer.
void AtEveryStep(const std::function<int(World&, int)>& scenario) {
  for (uint64_t seed = 1; seed <= 2; ++seed) {
    int steps = 1;
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", step));
      World world(seed);
      GrowHistory(world, 4);
      steps = scenario(world, step);
      world.CheckAll();
      world.CheckNoGarbage();
      world.CheckAll();
    }
    EXPECT_GT(steps, 20);
  }
}

TEST(ModelTest, EveryQueryAgreesThroughARandomHistory) {
  for (uint64_t seed = 1; seed <= 25 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    World world(seed);
    for (int round = 0; round < 12; ++round) {
      GrowHistory(world, world.Between(0, 6));
      if (world.Between(0, 12) == 0) world.ClearAverages();
      world.CheckAll();
    }
    world.CheckNoGarbage();
    world.CheckAll();
  }
}

TEST(ModelTest, QueriesAgreeAtEachStepOfSealing) {
  for (uint64_t seed = 1; seed <= 4 && !HasFailure(); ++seed) {
    World world(seed);
    GrowHistory(world, 5);
    const int steps = Interleave(
        world, [&] { ASSERT_OK(world.SealOnce(0)); },
        [&](int) {
          world.CheckAll();
          return absl::OkStatus();
        });
    EXPECT_GT(steps, 20);
  }
}

TEST(ModelTest, ReaderPausedAtAnyStepIsUnharmedByASeal) {
  for (uint64_t seed = 1; seed <= 6 && !HasFailure(); ++seed) {
    World world(seed);
    for (int pause_at = 0; pause_at < 60; ++pause_at) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", pause_at));
      world.LogBatches(3);
      Interleave(
          world, [&] { world.CheckOne(); },
          [&](int step) { return step == pause_at ? world.SealOnce(0) : absl::OkStatus(); });
    }
  }
}

TEST(ModelTest, TwoSealersRacingDoNoHarm) {
  AtEveryStep([](World& world, int race_at) {
    const auto overtake = [&](int step) {
      if (step != race_at) return absl::OkStatus();
      OUTFEED_RETURN_IF_ERROR(world.SealOnce(0));
      world.LogBatches(2);
      return world.SealOnce(0);
    };
    return Interleave(world, [&] { EXPECT_OK(world.SealOnce(0)); }, overtake);
  });
}

TEST(ModelTest, SealerThatCrashesAtAnyStepLosesAndLeaksNothing) {
  AtEveryStep([](World& world, int crash_at) {
    bool crashed = false;
    Interleave(
        world, [&] { crashed = !world.SealOnce(0).ok(); },
        [&](int step) { return step >= crash_at ? absl::UnavailableError("") : absl::OkStatus(); });
    return crashed ? crash_at + 2 : crash_at;
  });
}

}  // namespace
}  // namespace outfeed
