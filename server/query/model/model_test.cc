// On every engine, every query must agree with the plain model at every moment of sealing, through
// races and crashes.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "server/query/model/history.h"
#include "server/query/model/query_checker.h"
#include "server/series/kinds/tensor_kind.h"
#include "server/series/manifest.h"
#include "server/series/seal.h"
#include "server/testing/memory_store.h"
#include "server/testing/stepped_store.h"
#include "server/testing/test_engines.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

template <typename Kind>
size_t CountBlobs(History& history) {
  size_t blobs = 0;
  const auto count = [&](const Piece& piece) {
    blobs += piece.form == Piece::Form::kLoose ? 0 : 1;
    return piece.form != Piece::Form::kNode;
  };
  const Call call;
  const Snapshot<Kind> snapshot = ReadSnapshot<Kind>(history.blobs(), history.run(), {}).value();
  for (const auto& series : snapshot.series) {
    for (const auto& stream : series.streams) {
      EXPECT_OK(StreamReader<Kind>(history.blobs(), call, history.run(), stream)
                    .Walk(Box::Everything(), count, [](const auto&) {}));
    }
  }
  return blobs;
}

// Once all is sealed and collected, the shards hold what their manifests lead to and no more.
void CheckNoGarbage(History& history) {
  Store& store = history.blobs().store();
  size_t chunks = 0;
  for (const auto& [number, slots] : history.run().shards) {
    const ShardId shard = {history.run().id, number};
    while (Seal(history.blobs(), shard, history.now()).value().committed) continue;
    BlobCache blobs(store, 0);
    ASSERT_OK(CollectGarbage(blobs, shard, absl::InfiniteFuture()));
    ASSERT_OK_AND_ASSIGN(const Manifest manifest, Manifest::Read(store, shard.partition()));
    std::set<std::string, std::less<>> segments;
    for (const Segment& segment : manifest.segments) {
      segments.insert(segment.index.commit.KeyPrefix(kSegmentTag));
    }
    const auto check = [&](std::string_view key, std::string_view) {
      chunks += key[0] == kChunkTag ? 1 : 0;
      EXPECT_TRUE(key[0] == kManifestTag || key[0] == kChunkTag ||
                  segments.contains(key.substr(0, 17)))
          << key[0];
      return true;
    };
    ASSERT_OK(store.Scan(shard.partition(), std::array{KeyRange::All()}, check));
  }
  EXPECT_EQ(chunks, CountBlobs<ScalarKind>(history) + CountBlobs<TensorKind>(history));
}

class ModelTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(engine_, NewTestStore(GetParam()));
    // The memory store has steps of its own, within its operations.
    if (auto* memory = dynamic_cast<MemoryStore*>(engine_.get()); memory != nullptr) {
      store_ = memory;
      before_step_ = &memory->before_step;
    } else {
      store_ = &stepped_.emplace(*engine_);
      before_step_ = &stepped_->before_step;
    }
  }

  // Real engines wait for disks and networks, so they get a part of the work unless OUTFEED_SOAK is
  // set.
  static int Thinning() {
    if (GetParam() == "Memory" || std::getenv("OUTFEED_SOAK") != nullptr) return 1;
    return GetParam() == "RocksDb" ? 3 : 12;
  }
  static uint64_t Seeds(int in_full) { return std::max(1, in_full / Thinning() / Thinning()); }
  static int Stride() { return (Thinning() + 2) / 3; }
  static size_t CacheBytes() { return Stride() == 1 ? 0 : 1 << 20; }

  // Runs `outer`, and at each step that it takes in the store calls `between` with the step's
  // number. Returns how many it took.
  int Interleave(const std::function<void()>& outer,
                 const std::function<absl::Status(int)>& between) {
    int steps = 0;
    bool inside = false;
    *before_step_ = [&] {
      if (std::exchange(inside, true)) return absl::OkStatus();
      absl::Status status = between(steps++);
      inside = false;
      return status;
    };
    outer();
    *before_step_ = nullptr;
    return steps;
  }

  // Calls `scenario(history, step)` on like histories for step 0, 1... until it took too few to get
  // there.
  void AtEveryStep(const std::function<int(History&, int)>& scenario) {
    for (uint64_t seed = 1; seed <= Seeds(2); ++seed) {
      int steps = 0;
      bool reached = true;
      for (int step = 0; reached && !HasFailure(); step += Stride()) {
        SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", step));
        History history(*store_, seed, CacheBytes());
        QueryChecker checker(history);
        history.Grow(4);
        steps = scenario(history, step);
        reached = steps > step;
        checker.CheckAll();
        CheckNoGarbage(history);
        checker.CheckAll();
      }
      EXPECT_GT(steps, FewestSteps());
    }
  }

  // Of a seal that commits.
  int FewestSteps() const { return stepped_.has_value() ? 10 : 20; }

  std::unique_ptr<Store> engine_;
  std::optional<SteppedStore> stepped_;
  Store* store_ = nullptr;
  std::function<absl::Status()>* before_step_ = nullptr;
};

TEST_P(ModelTest, EveryQueryAgreesThroughARandomHistory) {
  for (uint64_t seed = 1; seed <= Seeds(25) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    History history(*store_, seed, CacheBytes());
    QueryChecker checker(history);
    for (int round = 0; round < 12; round += Stride()) {
      history.Grow(history.Between(0, 6));
      if (history.Between(0, 12) == 0) checker.ClearAverages();
      checker.CheckAll();
    }
    CheckNoGarbage(history);
    checker.CheckAll();
  }
}

TEST_P(ModelTest, QueriesAgreeAtEachStepOfSealing) {
  for (uint64_t seed = 1; seed <= Seeds(4) && !HasFailure(); ++seed) {
    History history(*store_, seed, CacheBytes());
    QueryChecker checker(history);
    history.Grow(5);
    const int steps = Interleave([&] { ASSERT_OK(history.SealOnce(0)); },
                                 [&](int) {
                                   Stride() == 1 ? checker.CheckAll() : checker.CheckOne();
                                   return absl::OkStatus();
                                 });
    EXPECT_GT(steps, FewestSteps());
  }
}

TEST_P(ModelTest, ReaderPausedAtAnyStepIsUnharmedByASeal) {
  for (uint64_t seed = 1; seed <= Seeds(6) && !HasFailure(); ++seed) {
    History history(*store_, seed, CacheBytes());
    QueryChecker checker(history);
    for (int pause_at = 0; pause_at < 60 / Stride(); ++pause_at) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", pause_at));
      history.LogBatches(3);
      Interleave(
          [&] { checker.CheckOne(); },
          [&](int step) { return step == pause_at ? history.SealOnce(0) : absl::OkStatus(); });
    }
  }
}

TEST_P(ModelTest, TwoSealersRacingDoNoHarm) {
  AtEveryStep([this](History& history, int race_at) {
    const auto overtake = [&](int step) {
      if (step != race_at) return absl::OkStatus();
      OUTFEED_RETURN_IF_ERROR(history.SealOnce(0));
      history.LogBatches(2);
      return history.SealOnce(0);
    };
    return Interleave([&] { EXPECT_OK(history.SealOnce(0)); }, overtake);
  });
}

TEST_P(ModelTest, SealerThatCrashesAtAnyStepLosesAndLeaksNothing) {
  AtEveryStep([this](History& history, int crash_at) {
    bool crashed = false;
    Interleave(
        [&] { crashed = !history.SealOnce(0).ok(); },
        [&](int step) { return step >= crash_at ? absl::UnavailableError("") : absl::OkStatus(); });
    return crashed ? crash_at + 1 : crash_at;
  });
}

INSTANTIATE_TEST_SUITE_P(Engines, ModelTest, testing::ValuesIn(TestEngines()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace outfeed
