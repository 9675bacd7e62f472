// The encodings, and the shape that sealing gives the data. What queries answer is checked in
// //server/query/model:test.

#include <bit>
#include <random>
#include <string>
#include <vector>

#include "outfeed/v1/batch.pb.h"
#include "server/series/kinds/tensor_kind.h"
#include "server/series/manifest.h"
#include "server/series/seal.h"
#include "server/series/shard_scheduler.h"
#include "server/series/snapshot.h"
#include "server/series/stream_reader.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

void ExpectRoundTrip(const std::vector<Point>& points) {
  ASSERT_OK_AND_ASSIGN(const auto back,
                       ScalarKind::DecodeChunk(ScalarKind::EncodeChunk(points), Detail::kAll));
  ASSERT_EQ(back.size(), points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    ASSERT_TRUE(static_cast<const Stamp&>(back[i]) == points[i]) << i;
    ASSERT_EQ(back[i].count, points[i].count);
    ASSERT_EQ(std::bit_cast<uint64_t>(back[i].value), std::bit_cast<uint64_t>(points[i].value));
  }
}

TEST(ChunkTest, EveryBitPatternComesBack) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (const int size : {0, 1, 2, 3, 100, 4096}) {
    std::vector<Point> points(size);
    for (Point& point : points) {
      for (int64_t* n : {&point.step, &point.time_ms, &point.epoch, &point.batch}) *n = random();
      point.count = random();
      point.value = std::bit_cast<double>(random());
    }
    ExpectRoundTrip(points);
  }
}

TEST(ChunkTest, ValuesThatFloat32WouldChangeComeBack) {
  // Signalling and payload-carrying NaNs, -0, the least denormal, 1e300 and an infinity.
  for (const uint64_t bits :
       {0x7ff0'0000'0000'0001ULL, 0x7ff4'0000'0000'0000ULL, 0xfff8'0000'0000'0123ULL, 1ULL << 63,
        1ULL, 0x7e37'e43c'8800'759cULL, 0xfff0'0000'0000'0000ULL}) {
    ExpectRoundTrip({{{Interval::kMax}, 1.5}, {{Interval::kMin}, std::bit_cast<double>(bits)}});
  }
}

TEST(ChunkTest, ChunkCutShortIsReportedAsDamage) {
  std::vector<Point> points(200);
  for (size_t i = 0; i < points.size(); ++i) points[i] = {{static_cast<int64_t>(i * i)}, 0.1 * i};
  const std::string scalars = ScalarKind::EncodeChunk(points);
  for (size_t size = 0; size < scalars.size(); ++size) {
    EXPECT_THAT(ScalarKind::DecodeChunk(scalars.substr(0, size), Detail::kAll).status(),
                FailsWith(absl::StatusCode::kDataLoss, "damaged"));
  }
  const std::string tensors = TensorKind::EncodeChunk(std::vector<TensorEntry>(3));
  for (size_t size = 0; size < tensors.size(); ++size) {
    EXPECT_THAT(TensorKind::DecodeChunk(tensors.substr(0, size), Detail::kAll).status(),
                FailsWith(absl::StatusCode::kDataLoss, "damaged"));
  }
}

TEST(ChunkTest, ExtremesOutOfOrderAreDamage) {
  const TensorEntry entry = {.summary = {.count = 1, .min = 2, .max = 1}};
  EXPECT_THAT(TensorKind::DecodeChunk(TensorKind::EncodeChunk({&entry, 1}), Detail::kAll).status(),
              FailsWith(absl::StatusCode::kDataLoss, "damaged"));
}

TEST(ChunkTest, TensorEntryKeepsEveryField) {
  const TensorEntry entry = {
      {-5, 1700, 2, 9},
      {3, 4, {2, 0, 7}},
      11,
      2,
      65536.0,
      true,
      {4, 1, 0, 0, 0, 0.5, 1.5, -1, 2, {{{0, 1}}, {{kLowestBin, 1}, {32, 1}}}}};
  ASSERT_OK_AND_ASSIGN(const auto back,
                       TensorKind::DecodeChunk(TensorKind::EncodeChunk({&entry, 1}), Detail::kAll));
  const auto fields = [](const TensorEntry& e) {
    return std::tuple(e.step, e.time_ms, e.epoch, e.batch, e.form.dtype, e.form.role, e.form.shape,
                      e.order, e.microbatch, e.loss_scale, e.step_skipped, e.summary.count,
                      e.summary.nan_count, e.summary.mean, e.summary.std, e.summary.max);
  };
  EXPECT_EQ(fields(back.at(0)), fields(entry));
  EXPECT_TRUE(back[0].summary.histogram == entry.summary.histogram);
}

class SealTest : public testing::Test {
 protected:
  void Journal(uint64_t number, int names, int rows) {
    v1::Batch batch;
    for (int name = 0; name < names; ++name) batch.add_names(absl::StrCat("series/", name));
    v1::ScalarRows& scalars = *batch.mutable_scalars();
    for (int row = 0; row < rows; ++row) {
      scalars.add_steps(step_++);
      scalars.add_times_ms(step_);
      scalars.add_sizes(names);
      for (int name = 0; name < names; ++name) {
        scalars.add_name_indexes(name);
        scalars.add_values(step_ % 97);
      }
    }
    std::vector<Store::Entry> entries;
    AppendToJournal(shard_.partition(), 0, number, number, batch.SerializeAsString(), entries);
    ASSERT_OK(store_.Insert(entries));
  }

  MemoryStore store_;
  BlobCache blobs_{store_, 1 << 20};
  const ShardId shard_ = {"id", 0};
  const RunView run_ = {.id = "id", .writers = {WriterInfo()}, .shards = {{0, {0}}}};
  int64_t step_ = 0;
};

TEST_F(SealTest, BatchBeyondAHoleIsNotRead) {
  Journal(1, 1, 1);
  Journal(3, 1, 1);
  EXPECT_EQ((*ReadDurable(store_, shard_.partition()))[0], 1);
  ASSERT_OK(Seal(blobs_, shard_, absl::UnixEpoch()));
  EXPECT_EQ(ReadSnapshot<ScalarKind>(blobs_, run_, {})->series[0].streams[0].extent.count, 1);
  Journal(2, 1, 1);
  EXPECT_EQ((*ReadDurable(store_, shard_.partition(), 0))[0], 3);
}

TEST_F(SealTest, TinyBatchesAcrossManyNamesStillMakeLargeChunks) {
  const SealOptions options = {.max_chunk_records = 256, .page_bytes = 1024};
  for (uint64_t number = 1; number <= 400; ++number) {
    Journal(number, 50, 1);
    ASSERT_OK(Seal(blobs_, shard_, absl::FromUnixSeconds(number), options));
  }
  ASSERT_OK_AND_ASSIGN(const auto snapshot, ReadSnapshot<ScalarKind>(blobs_, run_, {}));
  ASSERT_EQ(snapshot.series.size(), 50);
  uint64_t in_chunks = 0;
  const auto inspect = [&](const Piece& piece) {
    if (piece.form == Piece::Form::kChunk) {
      EXPECT_GE(piece.extent.count, 64);
      in_chunks += piece.extent.count;
    }
    return piece.form != Piece::Form::kNode;
  };
  const Call call;
  ASSERT_OK(StreamReader<ScalarKind>(blobs_, call, run_, snapshot.series[7].streams[0])
                .Walk(Box::Everything(), inspect, [](const Point&) {}));
  EXPECT_GE(in_chunks, 300);
}

TEST_F(SealTest, QueryOutlastsAnyNumberOfSealsAndItsSegmentGoesAfterIt) {
  const SealOptions options = {.grace = absl::ZeroDuration()};
  Journal(1, 1, 5);
  ASSERT_OK(Seal(blobs_, shard_, absl::UnixEpoch(), options));
  BlobCache blobs(store_, /*max_bytes=*/0);
  {
    ASSERT_OK_AND_ASSIGN(const auto snapshot, ReadSnapshot<ScalarKind>(blobs, run_, {}));
    for (uint64_t number = 2; number < 10; ++number) {
      Journal(number, 1, 5);
      ASSERT_OK(Seal(blobs, shard_, absl::FromUnixSeconds(number), options));
    }
    EXPECT_TRUE(*CollectGarbage(blobs, shard_, absl::InfiniteFuture()));
    const Call call;
    int points = 0;
    ASSERT_OK(StreamReader<ScalarKind>(blobs, call, run_, snapshot.series[0].streams[0])
                  .Walk(
                      Box::Everything(), [](const Piece&) { return false; },
                      [&](const Point&) { ++points; }));
    EXPECT_EQ(points, 5);
  }
  EXPECT_FALSE(*CollectGarbage(blobs, shard_, absl::InfiniteFuture()));
}

TEST_F(SealTest, CommitCostDoesNotGrowWithTheRun) {
  const SealOptions options = {.max_chunk_records = 64, .grace = absl::ZeroDuration()};
  int steps = 0;
  store_.before_step = [&] {
    ++steps;
    return absl::OkStatus();
  };
  std::vector<int> steps_by_hundred;
  for (uint64_t number = 1; number <= 1000; ++number) {
    Journal(number, 2, 64);
    ASSERT_OK(Seal(blobs_, shard_, absl::FromUnixSeconds(number), options));
    if (number % 100 == 0) steps_by_hundred.push_back(std::exchange(steps, 0));
  }
  EXPECT_LT(steps_by_hundred.back(), steps_by_hundred.front() * 1.2);
  const Manifest manifest = *Manifest::Read(store_, shard_.partition());
  EXPECT_LT(manifest.stored->size(), 100);
  EXPECT_LT(manifest.segments[0].bytes, 40'000);
}

TEST(JournalTest, SkipBridgesAHoleWhicheverOfItsBatchesWereStored) {
  for (int stored = 0; stored < 8; ++stored) {
    MemoryStore store;
    std::vector<uint64_t> expected = {1};
    const auto append = [&](uint64_t first, uint64_t last, std::string_view batch) {
      std::vector<Store::Entry> entries;
      AppendToJournal("p", 0, first, last, batch, entries);
      ASSERT_OK(store.Insert(entries));
    };
    append(1, 1, "batch");
    for (uint64_t number = 2; number <= 4; ++number) {
      if ((stored >> (number - 2)) % 2 == 0) continue;
      append(number, number, "batch");
      if (expected.back() == number - 1) expected.push_back(number);
    }
    append(2, 4, "");
    append(5, 5, "batch");
    expected.push_back(5);

    Watermarks reached = {};
    EXPECT_TRUE(FindJournalHoles(store, "p", reached)->empty());
    reached = {};
    std::vector<uint64_t> read;
    ASSERT_OK(
        ReadJournal(store, "p", reached, [&](uint8_t, uint64_t number, std::string_view batch) {
          if (!batch.empty()) read.push_back(number);
          return absl::OkStatus();
        }));
    EXPECT_EQ(read, expected);
    ASSERT_OK(DeleteJournal(store, "p", {}, reached));
    EXPECT_TRUE(store.contents().empty());
  }
}

TEST(ShardSchedulerTest, WorkLeftByACrashIsResumedAndItsMarkerRemoved) {
  MemoryStore store;
  const ShardId shard = {"id", 7};
  {
    ShardScheduler crashed(store, "work", /*threads=*/0, nullptr);
    ASSERT_OK(crashed.Hold(shard));
  }
  std::vector<ShardId> visited;
  ShardScheduler restarted(store, "work", 1, [&](const ShardId& id) {
    visited.push_back(id);
    return visited.size() < 2 ? absl::ZeroDuration() : absl::InfiniteDuration();
  });
  ShardScheduler other(store, "other", 1, [&](const ShardId&) {
    ADD_FAILURE() << "it took another kind's marker";
    return absl::InfiniteDuration();
  });
  ASSERT_OK(other.Resume());
  ASSERT_OK(restarted.Resume());
  while (!store.contents().empty()) std::this_thread::yield();
  EXPECT_TRUE(visited == std::vector({shard, shard}));
}

}  // namespace
}  // namespace outfeed
