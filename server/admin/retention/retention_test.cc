#include "server/admin/retention/retention.h"

#include <array>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "server/runs/catalog.h"
#include "server/runs/run_config.h"
#include "server/runs/writer_status.h"
#include "server/series/sealer.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr absl::Duration kDay = absl::Hours(24);

// One server's share of what retention needs.
struct Server {
  Server(Store& store, const absl::Time& now, const config::Retention& policy)
      : catalog(store, [&now] { return now; }),
        blobs(store, 1 << 20),
        // With no thread, so that a test may stage races.
        sealer(blobs, 0),
        survey(catalog),
        deleted(catalog, sealer),
        retention(policy, catalog, survey, deleted) {}

  Catalog catalog;
  BlobCache blobs;
  Sealer sealer;
  RunSurvey survey;
  DeletedRuns deleted;
  Retention retention;
};

class RetentionTest : public testing::Test {
 protected:
  RetentionTest() { policy_.set_start_delay_seconds(0); }

  Enrolment Enrol(const std::string& name, const std::string& writer = "first") {
    v1::Hello hello;
    hello.mutable_writer()->set_id(writer);
    hello.mutable_writer()->set_run(name);
    return *observer_.catalog.Enrol(hello, now_);
  }

  // A run with 100 kB of chunks and as much of raw tensors. A day then passes.
  Enrolment AddRun(const std::string& name, bool ended = true) {
    Enrolment writer = Enrol(name);
    const std::string bytes(100'000, 'x');
    EXPECT_OK(store_.Insert(
        std::array{Store::Entry{writer.shard().partition(), Key(kChunkTag, 1U), bytes},
                   Store::Entry{RunPartition(writer.run_id), Key(kRawTensorTag, 1U), bytes}}));
    EXPECT_OK(ended ? RecordEnd(store_, writer, {}, now_) : absl::OkStatus());
    now_ += kDay;
    return writer;
  }

  // Oldest first, with a star for raw tensors.
  std::vector<std::string> Runs() {
    const auto runs = observer_.survey.All([] { return absl::OkStatus(); });
    std::vector<std::string> names;
    for (const SurveyedRun& run : *runs) {
      if (!run.deleted) names.push_back(run.name + (run.raw_tensor_bytes > 0 ? "*" : ""));
    }
    return names;
  }

  // Those that can be brought back, oldest first.
  std::vector<std::string> Deleted() {
    std::vector<std::string> names;
    const auto markers = ListDeletionMarkers(store_);
    for (const DeletionMarker& marker : *markers) {
      names.push_back(observer_.deleted.Read(marker)->value_or(DeletedRun()).name);
    }
    return names;
  }

  // A day then passes.
  void Delete(const std::string& name) {
    EXPECT_OK(observer_.deleted.Delete(name));
    now_ += kDay;
  }

  void Apply() { EXPECT_OK(Server(store_, now_, policy_).retention.Apply()); }

  MemoryStore store_;
  absl::Time now_ = absl::FromUnixSeconds(1'700'000'000);
  config::Retention policy_;
  Server observer_{store_, now_, {}};
};

TEST_F(RetentionTest, AgeTakesRawTensorsSoonerThanRuns) {
  for (const char* name : {"p/a", "p/b", "p/c"}) AddRun(name);
  policy_.set_max_age_days(2.5);
  policy_.set_raw_tensor_max_age_days(1.5);
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("p/b", "p/c*"));
}

TEST_F(RetentionTest, SizeTakesAllRawTensorsBeforeAnyRunAndNoMoreThanItMust) {
  for (const char* name : {"p/c", "p/b", "p/a"}) AddRun(name);
  const auto runs_within = [&](uint64_t bytes) {
    policy_.set_max_bytes(bytes);
    Apply();
    return Runs();
  };
  EXPECT_THAT(runs_within(610'000), ElementsAre("p/c*", "p/b*", "p/a*"));
  EXPECT_THAT(runs_within(590'000), ElementsAre("p/c", "p/b*", "p/a*"));
  EXPECT_THAT(runs_within(310'000), ElementsAre("p/c", "p/b", "p/a"));
  EXPECT_THAT(runs_within(290'000), ElementsAre("p/b", "p/a"));
  EXPECT_THAT(runs_within(290'000), ElementsAre("p/b", "p/a"));
}

TEST_F(RetentionTest, DeletedRunsGoAfterAWeekWithNoPolicy) {
  const Enrolment first = AddRun("p/a");
  AddRun("p/b");
  for (const char* name : {"p/a", "p/b"}) Delete(name);
  now_ += 5 * kDay - absl::Seconds(1);
  Apply();
  EXPECT_THAT(Deleted(), ElementsAre("p/a", "p/b"));
  now_ += absl::Seconds(1);
  Apply();
  EXPECT_THAT(Deleted(), ElementsAre("p/b"));
  EXPECT_EQ(*store_.Size(first.shard().partition(), std::array{KeyRange::All()}), 0);
}

TEST_F(RetentionTest, RunThatAgeTookCanBeBroughtBackAndIsThenYoung) {
  AddRun("p/a");
  policy_.set_max_age_days(0.5);
  Apply();
  ASSERT_OK_AND_ASSIGN(const DeletedRun gone, observer_.deleted.Find("p/a", ""));
  ASSERT_OK(observer_.deleted.Undelete(gone, ""));
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("p/a*"));
}

TEST_F(RetentionTest, SizeTakesTheOldestDeletedRunsBeforeAnythingElse) {
  for (const char* name : {"p/old", "p/b", "p/a"}) AddRun(name);
  for (const char* name : {"p/a", "p/b"}) Delete(name);
  policy_.set_max_bytes(590'000);
  Apply();
  EXPECT_THAT(Deleted(), ElementsAre("p/b"));
  policy_.set_max_bytes(210'000);
  Apply();
  EXPECT_THAT(Deleted(), IsEmpty());
  EXPECT_THAT(Runs(), ElementsAre("p/old*"));
}

TEST_F(RetentionTest, AProjectWithinItsShareKeepsItsDeletedRuns) {
  for (const char* name : {"small/a", "large/a", "large/b", "large/c"}) AddRun(name);
  Delete("small/a");
  policy_.set_max_bytes(720'000);
  Apply();
  EXPECT_THAT(Deleted(), ElementsAre("small/a"));
  EXPECT_THAT(Runs(), ElementsAre("large/a", "large/b*", "large/c*"));
}

TEST_F(RetentionTest, GrowthOfOneProjectCostsOnlyThoseThatArePastTheirShare) {
  for (const char* name : {"small/a", "middle/a", "middle/b"}) AddRun(name);
  for (const char* name : {"large/a", "large/b", "large/c", "large/d", "large/e"}) AddRun(name);
  // The large one gets all that the others leave.
  policy_.set_max_bytes(1'030'000);
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("small/a*", "middle/a*", "middle/b*", "large/b", "large/c",
                                  "large/d", "large/e"));
  // The two larger have 205 kB each.
  policy_.set_max_bytes(610'000);
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("small/a*", "middle/a", "middle/b", "large/d", "large/e"));
}

TEST_F(RetentionTest, DamagedRunsAreNamedAndLeftWhileTheRestGo) {
  const Enrolment unsized = AddRun("p/manifest");
  const Enrolment unlisted = AddRun("p/roster");
  const Enrolment gone = AddRun("p/deleted");
  for (const char* name : {"p/a", "p/b"}) AddRun(name);
  Delete("p/deleted");
  for (const auto& [partition, key] :
       {std::pair(unsized.shard().partition(), Key(kManifestTag)),
        std::pair(RunPartition(unlisted.run_id), Key(kRosterTag, 0U)),
        std::pair(RunPartition(gone.run_id), Key(kRunTag))}) {
    ASSERT_OK(store_.CompareAndSet(partition, key, *store_.Get(partition, key), "\xff"));
  }
  policy_.set_max_bytes(110'000);
  Apply();
  EXPECT_THAT(Runs(), testing::UnorderedElementsAre("p/manifest", "p/roster", "p/b"));
  EXPECT_OK(observer_.deleted.Delete("p/roster"));
}

TEST_F(RetentionTest, KeptRunsAreLeftWhole) {
  AddRun("paper/final");
  const Enrolment tagged = Enrol("p/tagged");
  storage::Activity activity;
  ASSERT_OK(UpdateConfig(store_, tagged, {}, std::vector<std::string>{"x", "keep"}, activity));
  ASSERT_OK(RecordHeartbeat(store_, tagged, now_, activity));
  AddRun("p/tagged");
  AddRun("p/other");
  policy_.set_max_bytes(1);
  policy_.set_max_age_days(0.5);
  policy_.add_keep_runs("paper/*");
  policy_.add_keep_tags("keep");
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("paper/final*", "p/tagged*"));
}

TEST_F(RetentionTest, SilentWriterGetsADayAndTimeToReachARestartedServer) {
  AddRun("p/lost", /*ended=*/false);
  now_ += 30 * kDay;
  policy_.set_max_age_days(0.001);
  policy_.clear_start_delay_seconds();
  Server server(store_, now_, policy_);
  Enrol("p/running");
  ASSERT_OK(server.retention.Apply());
  EXPECT_THAT(Runs(), ElementsAre("p/lost*", "p/running"));
  now_ += absl::Hours(23);
  ASSERT_OK(server.retention.Apply());
  EXPECT_THAT(Runs(), ElementsAre("p/running"));
  now_ += absl::Hours(2);
  ASSERT_OK(server.retention.Apply());
  EXPECT_THAT(Runs(), IsEmpty());
}

TEST_F(RetentionTest, SizeDeletesNothingForALimitThatItCannotReach) {
  for (const char* name : {"p/a", "p/b"}) AddRun(name);
  AddRun("p/recent");
  now_ -= absl::Hours(1);
  policy_.set_max_bytes(90'000);
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("p/a", "p/b", "p/recent"));
  policy_.set_max_bytes(110'000);
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("p/recent"));
}

TEST_F(RetentionTest, JobThatStartedOfflineBeforeTheDeletionBeginsANewRun) {
  v1::Hello hello;
  hello.mutable_writer()->set_id("known");
  hello.mutable_writer()->set_run("p/a");
  hello.mutable_writer()->set_start_time_us(absl::ToUnixMicros(now_ - kDay));
  const Enrolment old = AddRun("p/a");
  const absl::Time started = now_;
  now_ += kDay;
  policy_.set_max_age_days(1);
  Apply();
  EXPECT_EQ(observer_.catalog.Enrol(hello, now_)->run_id, old.run_id);
  hello.mutable_writer()->set_start_time_us(absl::ToUnixMicros(started));
  ASSERT_OK_AND_ASSIGN(const Enrolment late, observer_.catalog.Enrol(hello, now_));
  EXPECT_NE(late.run_id, old.run_id);
}

TEST_F(RetentionTest, RunThatResumesDuringTheSurveyIsSpared) {
  AddRun("p/a");
  AddRun("p/z");
  policy_.set_max_age_days(1.5);
  int survey_steps = 0;
  store_.before_step = [&] { return ++survey_steps, absl::OkStatus(); };
  Server(store_, now_, {}).survey.All([] { return absl::OkStatus(); }).IgnoreError();
  store_.before_step = [this, left = survey_steps]() mutable {
    if (--left == 0) Enrol("p/a", "second");
    return absl::OkStatus();
  };
  Apply();
  EXPECT_THAT(Runs(), ElementsAre("p/z*", "p/a*"));
}

TEST_F(RetentionTest, TwoServersDeleteNoMoreThanOneWhereverTheyMeet) {
  for (int meeting = 1;; ++meeting) {
    MemoryStore store;
    absl::Time now = now_;
    policy_.set_max_bytes(2500);
    Server first(store, now, policy_);
    Server second(store, now, policy_);
    for (const char* name : {"p/a", "p/b", "p/c", "p/d"}) {
      v1::Hello hello;
      hello.mutable_writer()->set_id("w");
      hello.mutable_writer()->set_run(name);
      ASSERT_OK_AND_ASSIGN(const Enrolment writer, first.catalog.Enrol(hello, now));
      const std::string bytes(1000, 'x');
      ASSERT_OK(store.Insert(
          std::array{Store::Entry{writer.shard().partition(), Key(kChunkTag, 1U), bytes},
                     Store::Entry{RunPartition(writer.run_id), Key(kRawTensorTag, 1U), bytes}}));
      ASSERT_OK(RecordEnd(store, writer, {}, now));
      now += kDay;
    }
    int left = meeting;
    store.before_step = [&] { return --left == 0 ? second.retention.Apply() : absl::OkStatus(); };
    ASSERT_OK(first.retention.Apply());
    if (left > 0) break;
    ASSERT_OK_AND_ASSIGN(const auto entries, first.catalog.List("", "", 10));
    ASSERT_EQ(entries.size(), 2) << "at step " << meeting;
    EXPECT_EQ(entries[0].name, "p/c");
  }
}

TEST(CheckRetentionTest, RefusesALimitThatCouldMeanEverythingOrNothing) {
  for (const double days : {0.0, -1.0, std::numeric_limits<double>::quiet_NaN()}) {
    config::Retention policy;
    policy.set_max_age_days(days);
    EXPECT_THAT(CheckRetention(policy),
                FailsWith(absl::StatusCode::kInvalidArgument, "retention.max_age_days"));
  }
}

}  // namespace
}  // namespace outfeed
