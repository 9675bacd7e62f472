// Whatever step a deletion, its undoing or its purge is cut short at, nothing is lost or left over.

#include "server/admin/retention/deleted_runs.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "outfeed/v1/batch.pb.h"
#include "server/series/evaluation/part_store.h"
#include "server/series/seal.h"
#include "server/series/sealer.h"
#include "server/series/stream_reader.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

constexpr int kPointsOfAnImport = 60;

// The run "p/a", with the imports "kept" and "wrong" in one shard.
struct TwoImports {
  TwoImports() {
    for (const char* id : {"kept", "wrong"}) Import(id);
  }

  static v1::Hello HelloOf(const std::string& id, absl::Time started) {
    v1::Hello hello;
    v1::Writer& writer = *hello.mutable_writer();
    writer.set_id(id);
    writer.set_run("p/a");
    writer.set_kind(v1::WRITER_KIND_SIDE_JOB);
    writer.set_start_time_us(absl::ToUnixMicros(started));
    writer.mutable_source()->set_import_id(id);
    return hello;
  }

  // In tall trees and several segments, with a batch left in the journal.
  void Import(const std::string& id) {
    const Enrolment writer = *catalog.Enrol(HelloOf(id, now), now);
    shard = writer.shard();
    for (uint64_t number = 1; number <= 3; ++number) {
      v1::Batch batch;
      batch.set_number(number);
      batch.add_names("series of " + id);
      v1::ScalarRows& rows = *batch.mutable_scalars();
      for (int row = 0; row < kPointsOfAnImport / 3; ++row) {
        rows.add_steps(row);
        rows.add_times_ms(1);
        rows.add_sizes(1);
        rows.add_name_indexes(0);
        rows.add_values(row);
      }
      std::vector<Store::Entry> entries;
      AppendToJournal(shard.partition(), writer.slot.index, number, number,
                      batch.SerializeAsString(), entries);
      EXPECT_OK(store.Insert(entries));
      batch.add_evaluations()->mutable_predictions();
      EXPECT_OK(StoreEvaluations(store, shard, writer.slot.index, batch));
      if (number < 3) Seal(blobs, shard, now, {.max_chunk_records = 8, .fanout = 2}).IgnoreError();
    }
    now += absl::Seconds(1);
  }

  // That can be read, one by one.
  int Points(const std::string& name = "p/a") {
    const absl::StatusOr<RunView> run = catalog.View(name);
    if (!run.ok()) return 0;
    int points = 0;
    const Call call;
    BlobCache unused_so_far(store, 1 << 20);
    const auto snapshot = ReadSnapshot<ScalarKind>(unused_so_far, *run, {});
    for (const auto& series : snapshot->series) {
      for (const auto& stream : series.streams) {
        EXPECT_OK(StreamReader<ScalarKind>(unused_so_far, call, *run, stream)
                      .Walk(
                          Box::Everything(), [](const Piece&) { return false; },
                          [&](const Point&) { ++points; }));
      }
    }
    return points;
  }

  // Makes the operation's nth step, and all after it, fail. Says whether it got so far.
  bool CutShort(int step, const std::function<absl::Status()>& operation) {
    store.before_step = [&] { return --step > 0 ? absl::OkStatus() : absl::UnavailableError(""); };
    operation().IgnoreError();
    store.before_step = nullptr;
    return step <= 0;
  }

  int Count(char tag) {
    return std::ranges::count_if(store.contents(), [&](const auto& entry) {
      return entry.first.first == shard.partition() && entry.first.second.starts_with(tag);
    });
  }

  absl::Time now = absl::FromUnixSeconds(1'700'000'000);
  MemoryStore store;
  Catalog catalog{store, [this] { return now; }};
  BlobCache blobs{store, 1 << 20};
  Sealer sealer{blobs, 0};
  DeletedRuns deleted{catalog, sealer};
  ShardId shard;
};

TEST(DeletedRunsTest, RunThatIsBeingDeletedIsShownOrCanBeBroughtBack) {
  for (int step = 1;; ++step) {
    TwoImports run;
    const bool cut = run.CutShort(step, [&] { return run.deleted.Delete("p/a").status(); });
    if (run.Points() == 0) {
      ASSERT_OK_AND_ASSIGN(const DeletedRun found, run.deleted.Find("p/a", ""));
      ASSERT_OK(run.deleted.Undelete(found, ""));
    } else {
      ASSERT_TRUE(cut);
      ASSERT_FALSE(run.deleted.Find("p/a", "").ok());
    }
    ASSERT_EQ(run.Points(), 2 * kPointsOfAnImport) << "at step " << step;
    run.now += absl::Hours(2);
    ASSERT_OK_AND_ASSIGN(const auto markers, ListDeletionMarkers(run.store));
    for (const DeletionMarker& marker : markers) ASSERT_OK(run.deleted.Settle(marker));
    ASSERT_THAT(*ListDeletionMarkers(run.store), testing::IsEmpty());
    if (!cut) break;
  }
}

TEST(DeletedRunsTest, RunThatIsBeingBroughtBackIsShownOrStillListed) {
  for (int step = 1;; ++step) {
    TwoImports run;
    ASSERT_OK_AND_ASSIGN(const DeletedRun gone, run.deleted.Delete("p/a"));
    const bool cut = run.CutShort(step, [&] { return run.deleted.Undelete(gone, "q/b").status(); });
    ASSERT_OK_AND_ASSIGN(const auto listed, run.deleted.Read(gone.marker));
    if (listed.has_value()) {
      ASSERT_OK(run.deleted.Undelete(*listed, "q/b"));
    }
    ASSERT_EQ(run.Points("q/b"), 2 * kPointsOfAnImport) << "at step " << step;
    if (!cut) break;
  }
}

TEST(DeletedRunsTest, JobThatTakesTheNameAtAnyMomentCostsNeitherRun) {
  for (int step = 1;; ++step) {
    TwoImports run;
    ASSERT_OK_AND_ASSIGN(const DeletedRun gone, run.deleted.Delete("p/a"));
    int left = step;
    run.store.before_step = [&] {
      if (--left == 0) run.Import("new");
      return absl::OkStatus();
    };
    const absl::Status status = run.deleted.Undelete(gone, "").status();
    run.store.before_step = nullptr;
    if (left > 0) break;
    if (!status.ok()) {
      ASSERT_THAT(status, FailsWith(absl::StatusCode::kAlreadyExists, "--as"));
      ASSERT_OK(run.deleted.Undelete(gone, "p/b"));
    }
    ASSERT_EQ(run.Points() + run.Points("p/b"), 3 * kPointsOfAnImport) << "at step " << step;
  }
}

TEST(DeletedRunsTest, PurgeLeavesNothingOfItsWritersAndAllOfTheOthers) {
  for (int step = 1;; step += 3) {
    TwoImports run;
    ASSERT_OK_AND_ASSIGN(const DeletedRun gone,
                         run.deleted.UndoImport(*run.catalog.View("p/a"), "wrong"));
    const bool cut = run.CutShort(step, [&] { return run.deleted.Purge(gone.marker); });
    ASSERT_EQ(run.Points(), kPointsOfAnImport) << "at step " << step;
    ASSERT_OK_AND_ASSIGN(const auto listed, run.deleted.Read(gone.marker));
    ASSERT_OK(listed.has_value() ? run.deleted.Purge(gone.marker)
                                 : run.deleted.Settle(gone.marker));
    ASSERT_OK(CollectGarbage(run.blobs, run.shard, absl::InfiniteFuture()));

    ASSERT_EQ(run.Points(), kPointsOfAnImport) << "at step " << step;
    for (const auto& [key, value] : run.store.contents()) {
      ASSERT_FALSE(absl::StrContains(key.second + value, "series of wrong")) << "at step " << step;
    }
    ASSERT_EQ(run.Count(kEvaluationDetailTag), 3);
    // No chunk may remain that the other import does not lead to.
    ASSERT_OK_AND_ASSIGN(const DeletedRun rest, run.deleted.Delete("p/a"));
    storage::RunRecord both_purged = *ReadRunRecord(run.store, rest.marker.run_id);
    both_purged.mutable_deletions(1)->set_purged_us(1);
    ASSERT_OK(run.sealer.ErasePurged(both_purged, run.shard));
    ASSERT_EQ(run.Count(kChunkTag), 0) << "at step " << step;
    if (!cut) break;
  }
}

TEST(DeletedRunsTest, ImportComesBackOnlyAfterItsRun) {
  TwoImports run;
  ASSERT_OK_AND_ASSIGN(const DeletedRun undone,
                       run.deleted.UndoImport(*run.catalog.View("p/a"), "wrong"));
  ASSERT_OK_AND_ASSIGN(const DeletedRun gone, run.deleted.Delete("p/a"));
  EXPECT_THAT(run.deleted.Undelete(undone, ""),
              FailsWith(absl::StatusCode::kFailedPrecondition, "bring that back first"));
  ASSERT_OK(run.deleted.Undelete(gone, ""));
  EXPECT_EQ(run.Points(), kPointsOfAnImport);
  ASSERT_OK(run.deleted.Undelete(undone, ""));
  EXPECT_EQ(run.Points(), 2 * kPointsOfAnImport);
}

TEST(DeletedRunsTest, OldWritersKeepToTheRunUntilItIsPurgedEvenIfTheyNeverConnected) {
  TwoImports run;
  const v1::Hello offline = TwoImports::HelloOf("offline", run.now - absl::Seconds(1));
  ASSERT_OK_AND_ASSIGN(const DeletedRun gone, run.deleted.Delete("p/a"));
  ASSERT_OK_AND_ASSIGN(const Enrolment fresh,
                       run.catalog.Enrol(TwoImports::HelloOf("new", run.now), run.now));
  EXPECT_NE(fresh.run_id, gone.marker.run_id);
  EXPECT_EQ(run.catalog.Enrol(offline, run.now)->run_id, gone.marker.run_id);
  ASSERT_OK(run.deleted.Purge(gone.marker));
  for (const v1::Hello& old : {offline, TwoImports::HelloOf("later", run.now - absl::Seconds(1))}) {
    EXPECT_THAT(run.catalog.Enrol(old, run.now).status(),
                FailsWith(absl::StatusCode::kFailedPrecondition, "was deleted"));
  }
  EXPECT_EQ(run.catalog.View("p/a")->writers.size(), 1);
}

}  // namespace
}  // namespace outfeed
