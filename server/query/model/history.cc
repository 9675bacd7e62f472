#include "server/query/model/history.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/tensor_conversion.h"
#include "server/runs/writer_status.h"
#include "server/series/journal.h"
#include "server/series/kinds/extent.h"
#include "server/series/seal.h"
#include "status/test_macros.h"
#include "tensor/summarize.h"

namespace outfeed {
namespace {

using Entry = PlainModel::Entry;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::string NewRunName() {
  static int count = 0;
  return absl::StrCat("test/model", ++count);
}

}  // namespace

History::History(Store& store, uint64_t seed, size_t cache_bytes)
    : store_(store), name_(NewRunName()), random_(seed), blobs_(store, cache_bytes) {
  for (int attempt = 0, count = Between(1, 3); attempt < count; ++attempt) AddAttempt(attempt);
  AddWriter({PlainModel::kSideJob, 0}).set_kind(v1::WRITER_KIND_SIDE_JOB);
  // Writers reach the server in any order.
  std::vector<size_t> arrivals(jobs_.size());
  std::iota(arrivals.begin(), arrivals.end(), 0);
  std::ranges::shuffle(arrivals, random_);
  for (const size_t i : arrivals) jobs_[i].enrolment = catalog_.Enrol(jobs_[i].hello, now_).value();
  // Each attempt resumes the one before it, whatever steps are drawn.
  for (size_t i = 0; i < jobs_.size(); ++i) {
    storage::Activity activity;
    storage::SeriesStart& loss = *activity.add_series();
    loss.set_is_loss(true);
    loss.set_first_step(model_.writers[i].attempt);
    activity.set_first_logged_us(1);
    activity.set_last_step(1000);
    EXPECT_OK(RecordHeartbeat(store_, jobs_[i].enrolment, now_, activity));
  }
  run_ = catalog_.View(name_).value();
  EXPECT_EQ(run_.attempts.size(), model_.attempts.size());
  for (size_t i = 0; i < model_.attempts.size(); ++i) model_.attempts[i].id = run_.attempts[i].id;
}

void History::LogBatches(int count) {
  for (int i = 0; i < count; ++i) LogBatch(Between(0, jobs_.size() - 1));
}

absl::Status History::SealOnce(uint32_t shard) {
  now_ += absl::Seconds(1);
  const SealOptions options = {.max_journal_bytes = static_cast<size_t>(Between(500, 20'000)),
                               .max_chunk_records = 8,
                               .fanout = 3,
                               .page_bytes = 150};
  return Seal(blobs_, {run_.id, shard}, now_, options).status();
}

void History::Grow(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    LogBatches(Between(1, 8));
    for (const auto& [shard, slots] : run_.shards) {
      if (Between(0, 3) == 0) continue;
      ASSERT_OK(SealOnce(shard));
    }
  }
  LogBatches(6);
}

void History::AddAttempt(int attempt) {
  PlainModel::Attempt& added = model_.attempts.emplace_back();
  if (Between(0, 2) == 0) added.resume_step = Between(1, 200);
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

v1::Writer& History::AddWriter(PlainModel::Writer described) {
  model_.writers.push_back(described);
  Job& job = jobs_.emplace_back();
  job.step = described.attempt % 10 * Between(0, 80);
  v1::Writer& writer = *job.hello.mutable_writer();
  writer.set_id(absl::StrCat("writer", jobs_.size()));
  writer.set_run(name_);
  writer.set_rank(described.rank);
  writer.set_start_time_us(1000 * jobs_.size());
  return writer;
}

double History::RandomValue() {
  const double specials[] = {kNan, kInf, -kInf, 1.7e308, -1.7e308, 5e-324, -0.0, 1e300};
  if (Between(0, 150) == 0) return specials[Between(0, std::size(specials) - 1)];
  const double value = Between(-100'000, 1'000'000) / 7777.0;
  return Between(0, 20) == 0 ? value : static_cast<float>(value);
}

int64_t History::NextStep(Job& job) {
  if (Between(0, 3000) == 0) return Between(0, 1) == 0 ? Interval::kMax : Interval::kMin;
  return job.step += Between(0, 30) == 0 ? Between(-40, 5) : Between(0, 2);
}

void History::LogBatch(size_t writer) {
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
  AppendToJournal(job.enrolment.shard().partition(), job.enrolment.slot.index, job.batches,
                  job.batches, batch.SerializeAsString(), entries);
  ASSERT_OK(store_.Insert(entries));
  // As a stale connection might: a batch is stored again, perhaps after it was sealed.
  if (Between(0, 20) > 0) return;
  ASSERT_OK(store_.Insert(std::exchange(stale_, entries)));
}

void History::AddTensor(Entry entry, v1::Batch& batch) {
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

v1::Selection History::RandomSelection() {
  v1::Selection s;
  if (Between(0, 4) == 0) s.set_rank(kRanks[Between(0, 2)]);
  if (Between(0, 4) == 0) s.set_attempt_id(run_.attempts[Between(0, run_.attempts.size() - 1)].id);
  if (Between(0, 3) == 0) s.set_first_step(Between(-10, 150));
  if (Between(0, 3) == 0) s.set_last_step(Between(50, 600));
  if (Between(0, 7) == 0) s.set_first_time_ms(Between(0, time_ms_));
  if (Between(0, 7) == 0) s.set_last_time_ms(Between(0, time_ms_));
  if (Between(0, 9) == 0) s.set_epoch(Between(0, 3));
  return s;
}

}  // namespace outfeed
