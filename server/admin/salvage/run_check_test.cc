// Whichever entry of a store is lost, a repair leaves every run readable and names what is gone.

#include "server/admin/salvage/run_check.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "outfeed/v1/batch.pb.h"
#include "server/runs/catalog.h"
#include "server/runs/deletions.h"
#include "server/runs/gaps.h"
#include "server/series/evaluation/part_store.h"
#include "server/series/seal.h"
#include "server/series/stream_reader.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Contents = MemoryStore::Contents;
// Slot, name and step.
using Points = std::multiset<std::tuple<int, std::string, int64_t>>;

constexpr char kRun[] = "test/run";
constexpr uint64_t kBatches = 12;
constexpr int kRows = 5;

v1::Batch MakeBatch(uint64_t number) {
  v1::Batch batch;
  batch.set_number(number);
  for (const char* name : {"a", "b", "auc"}) batch.add_names(name);
  v1::ScalarRows& rows = *batch.mutable_scalars();
  for (uint64_t step = number * kRows; step < (number + 1) * kRows; ++step) {
    rows.add_steps(step);
    rows.add_times_ms(1);
    rows.add_sizes(2);
    for (const int name : {0, 1}) {
      rows.add_name_indexes(name);
      rows.add_values(step);
    }
  }
  return batch;
}

class RunCheckTest : public testing::Test {
 protected:
  // Two writers, with tall trees, several pages and segments, and three batches in the journal.
  void SetUp() override {
    MemoryStore store;
    Catalog catalog(store, absl::Now);
    BlobCache blobs(store, 1 << 20);
    for (const char* id : {"first", "second"}) {
      v1::Hello hello;
      hello.mutable_writer()->set_id(id);
      hello.mutable_writer()->set_run(kRun);
      hello.mutable_writer()->set_kind(v1::WRITER_KIND_SIDE_JOB);
      ASSERT_OK_AND_ASSIGN(const Enrolment writer, catalog.Enrol(hello, absl::Now()));
      shard_ = writer.shard();
    }
    for (uint64_t number = 1; number <= kBatches; ++number) {
      std::vector<Store::Entry> entries;
      for (const uint8_t slot : {0, 1}) {
        AppendToJournal(shard_.partition(), slot, number, number,
                        MakeBatch(number).SerializeAsString(), entries);
      }
      ASSERT_OK(store.Insert(entries));
      if (number > kBatches - 3) continue;
      ASSERT_OK(Seal(blobs, shard_, absl::Now(),
                     {.max_chunk_records = 8, .fanout = 2, .page_bytes = 100, .grace = {}}));
      manifests_.push_back(**store.Get(shard_.partition(), Key(kManifestTag)));
    }
    ASSERT_OK(CollectGarbage(blobs, shard_, absl::InfiniteFuture()));
    v1::Batch scored = MakeBatch(1);
    v1::EvaluationRecord& record = *scored.add_evaluations();
    record.set_name_index(2);
    record.mutable_predictions()->add_scores(0.5);
    record.mutable_predictions()->add_labels(true);
    ASSERT_OK(StoreEvaluations(store, shard_, 0, scored));
    sound_ = store.contents();
  }

  struct Outcome {
    std::vector<std::string> found;
    std::vector<std::string> reported;
    Points points;
    v1::GetRunResponse details;
  };

  void Repair(const Contents& contents, Outcome& outcome) {
    MemoryStore store;
    for (const auto& [at, value] : contents) {
      ASSERT_OK(store.Insert(std::array{Store::Entry{at.first, at.second, value}}));
    }
    const std::array partitions = {RunPartition(shard_.run_id), shard_.partition()};
    ASSERT_OK_AND_ASSIGN(const RunFindings before, CheckRuns(store, partitions));
    ASSERT_EQ(store.contents(), contents);
    ASSERT_OK_AND_ASSIGN(const RunFindings repaired, RepairRuns(store, partitions, {}));
    ASSERT_OK_AND_ASSIGN(const RunFindings after, CheckRuns(store, partitions));
    EXPECT_THAT(after.losses, IsEmpty());
    outcome.found = before.losses;
    outcome.reported = repaired.losses;

    ASSERT_OK_AND_ASSIGN(const RunView run, Catalog(store, absl::Now).View(kRun));
    ASSERT_OK(ReadGaps(store, run, outcome.details));
    BlobCache blobs(store, 1 << 20);
    ASSERT_OK_AND_ASSIGN(const auto snapshot, ReadSnapshot<ScalarKind>(blobs, run, {}));
    const Call call;
    for (const auto& series : snapshot.series) {
      for (const auto& stream : series.streams) {
        const size_t earlier = outcome.points.size();
        const auto add = [&](const Point& point) {
          EXPECT_EQ(point.value, point.step);
          EXPECT_EQ(outcome.points.count({stream.writer->slot.index, series.name, point.step}), 0);
          outcome.points.emplace(stream.writer->slot.index, series.name, point.step);
        };
        ASSERT_OK(StreamReader<ScalarKind>(blobs, call, run, stream)
                      .Walk(Box::Everything(), [](const Piece&) { return false; }, add));
        EXPECT_EQ(stream.extent.count, outcome.points.size() - earlier);
      }
    }
  }

  static constexpr size_t kAllPoints = 2 * 2 * kBatches * kRows;
  ShardId shard_;
  Contents sound_;
  std::vector<std::string> manifests_;
};

TEST_F(RunCheckTest, SoundStoreLosesNothing) {
  Outcome outcome;
  Repair(sound_, outcome);
  EXPECT_THAT(outcome.reported, IsEmpty());
  EXPECT_EQ(outcome.points.size(), kAllPoints);
}

TEST_F(RunCheckTest, AnyOneEntryMayBeLost) {
  std::set<char> tags;
  for (const auto& [at, value] : sound_) {
    SCOPED_TRACE(absl::StrCat(at.first, " ", absl::CHexEscape(at.second)));
    Contents damaged = sound_;
    damaged.erase(at);
    Outcome outcome;
    Repair(damaged, outcome);
    const size_t lost = kAllPoints - outcome.points.size();
    uint64_t counted = 0;
    for (const v1::Gap& gap : outcome.details.gaps()) counted += gap.points();

    const char tag = at.first == shard_.partition() ? at.second[0] : 0;
    tags.insert(tag);
    if (tag == kChunkTag) {
      EXPECT_EQ(counted, lost);
      EXPECT_EQ(outcome.found, outcome.reported);
    } else if (tag == kSegmentTag) {
      EXPECT_LT(0, lost);
      EXPECT_LT(0, outcome.details.gap_count());
      if (counted != lost) {
        EXPECT_THAT(outcome.reported, Contains(HasSubstr("an unknown number")));
      }
    } else if (tag == kJournalTag) {
      // A writer's last batch leaves no trace here. Only the damaged file tells of it.
      const auto number = ByteReader(std::string_view(at.second).substr(2)).BigEndian<uint64_t>();
      EXPECT_EQ(lost, 2 * kRows);
      EXPECT_EQ(outcome.details.gap_count(), number < kBatches ? 1 : 0);
    } else {
      EXPECT_EQ(lost, 0);
      EXPECT_EQ(outcome.reported.size(), tag == kDerivedTag ? 0 : 1);
    }
  }
  EXPECT_EQ(tags, (std::set<char>{0, kChunkTag, kDerivedTag, kJournalTag, kManifestTag, kSegmentTag,
                                  kEvaluationDetailTag}));
}

TEST_F(RunCheckTest, OlderManifestThatComesBackCostsNothing) {
  manifests_.pop_back();
  for (const std::string& manifest : manifests_) {
    Contents damaged = sound_;
    damaged[{shard_.partition(), Key(kManifestTag)}] = manifest;
    Outcome outcome;
    Repair(damaged, outcome);
    EXPECT_EQ(outcome.points.size(), kAllPoints);
    EXPECT_THAT(outcome.found, Contains(HasSubstr("made anew")));
  }
}

TEST_F(RunCheckTest, DeletedRunStaysDeletedAndGetsItsMarkerBack) {
  MemoryStore store;
  for (const auto& [key, value] : sound_) {
    ASSERT_OK(store.Insert(std::array{Store::Entry{key.first, key.second, value}}));
  }
  const std::string partition = RunPartition(shard_.run_id);
  ASSERT_OK(UpdateRecord<storage::RunRecord>(store, partition, Key(kRunTag), [](auto& run) {
    run.set_hidden_us(5);
    run.add_deletions()->set_time_us(5);
    return absl::OkStatus();
  }));
  Catalog catalog(store, absl::Now);
  ASSERT_EQ(*catalog.Holder(kRun), "");
  ASSERT_OK_AND_ASSIGN(const RunFindings findings,
                       RepairRuns(store, std::array{partition, shard_.partition()}, {}));
  EXPECT_THAT(findings.losses, IsEmpty());
  EXPECT_EQ(findings.records, 2 * 2 * kRows * (kBatches - 3));
  EXPECT_EQ(*catalog.Holder(kRun), "");
  EXPECT_THAT(*ListDeletionMarkers(store), testing::ElementsAre(DeletionMarker{5, shard_.run_id}));
}

}  // namespace
}  // namespace outfeed
