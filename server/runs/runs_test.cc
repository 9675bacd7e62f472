#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "server/runs/catalog.h"
#include "server/runs/config_json.h"
#include "server/runs/run_config.h"
#include "server/runs/run_status.h"
#include "server/runs/writer_status.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using absl::Seconds;
using absl::StatusCode;

struct Who {
  std::string id;
  // By the true clock.
  int start_s = 0;
  uint32_t rank = 0;
  uint32_t world_size = 0;
  std::string launch_id;
  uint32_t restart_count = 0;
  // What its own clock adds.
  int skew_s = 0;
  std::string run = "p/run";
  uint64_t process = 0;
};

class RunsTest : public testing::Test {
 protected:
  static absl::Time At(int seconds) { return absl::FromUnixSeconds(1'000'000 + seconds); }

  v1::Hello HelloOf(const Who& who) const {
    v1::Hello hello;
    v1::Writer& writer = *hello.mutable_writer();
    writer.set_id(who.id);
    writer.set_run(who.run);
    writer.set_rank(who.rank);
    writer.set_world_size(who.world_size);
    writer.set_launch_id(who.launch_id);
    writer.set_restart_count(who.restart_count);
    writer.set_process_nonce(who.process);
    writer.set_start_time_us(absl::ToUnixMicros(At(who.start_s + who.skew_s)));
    hello.set_sent_time_us(absl::ToUnixMicros(now_ + Seconds(who.skew_s)));
    return hello;
  }

  absl::StatusOr<Enrolment> Enrol(const Who& who) {
    now_ += absl::Milliseconds(1);
    return catalog_.Enrol(HelloOf(who), now_);
  }

  // "a b | c": the writers of each launch, oldest launch first.
  std::string Grouping(const std::string& name = "p/run") {
    const std::vector<WriterRecord> writers = *ReadWriters(store_, *catalog_.IdOf(name));
    std::vector<std::string> launches;
    for (Launch& launch : GroupIntoLaunches(writers, now_)) {
      std::ranges::stable_sort(launch.writers, {},
                               [&](size_t i) { return writers[i].writer().rank(); });
      launches.push_back(absl::StrJoin(launch.writers, " ", [&](std::string* out, size_t i) {
        out->append(writers[i].writer().id());
      }));
    }
    return absl::StrJoin(launches, " | ");
  }

  std::string IdOfLaunch(const std::string& name, size_t index) {
    return GroupIntoLaunches(*ReadWriters(store_, *catalog_.IdOf(name)), now_).at(index).info.id;
  }

  // Returns what was left out.
  std::string Configure(const Enrolment& writer, const std::string& json, absl::Time time) {
    storage::Activity activity;
    const auto left_out =
        UpdateConfig(store_, writer, std::array{TimedUpdate{json, time}}, {}, activity);
    EXPECT_OK(RecordHeartbeat(store_, writer, now_, activity));
    return absl::StrJoin(left_out.value(), "; ");
  }

  storage::ConfigRecord Config() { return ReadConfigs(store_, *catalog_.View("p/run"))->run; }

  void ExpectInAnyArrivalOrder(std::vector<Who> writers, const std::string& expected) {
    std::ranges::sort(writers, {}, &Who::id);
    do {
      const std::string run = absl::StrCat("p/", ++runs_);
      for (Who who : writers) {
        who.run = run;
        ASSERT_OK(Enrol(who));
      }
      ASSERT_EQ(Grouping(run), expected);
    } while (std::ranges::next_permutation(writers, {}, &Who::id).found);
  }

  void End(const Enrolment& writer, v1::Outcome outcome, int at_s = 0) {
    v1::End end;
    if (at_s != 0) end.set_time_us(absl::ToUnixMicros(At(at_s)));
    end.set_message(absl::StrCat("at ", at_s));
    end.set_outcome(outcome);
    ASSERT_OK(RecordEnd(store_, writer, end, now_));
  }

  v1::RunState State() { return StatusOf(*catalog_.View("p/run"), now_).state; }

  MemoryStore store_;
  absl::Time now_ = At(100);
  Catalog catalog_{store_, [this] { return now_; }};
  int runs_ = 0;
};

TEST_F(RunsTest, TakenRankOrAnotherWorldSizeBeginsAnAttempt) {
  ExpectInAnyArrivalOrder(
      {{"a", 1, 0, 2}, {"b", 2, 1, 2}, {"c", 11, 0, 2}, {"d", 10, 1, 2}, {"e", 20, 2, 4}},
      "a b | c d | e");
}

TEST_F(RunsTest, RestartCountOutranksStartTime) {
  ExpectInAnyArrivalOrder({{"a", 50, 0, 2, "job", 0},
                           {"b", 51, 1, 2, "job", 0},
                           {"c", 10, 0, 1, "job", 1},
                           {"d", 60, 0, 1, "other", 0}},
                          "a b | c | d");
}

TEST_F(RunsTest, NodesThatCountRestartsDifferentlyAreOneLaunch) {
  const auto of = [](const char* id, int start_s, uint32_t rank, uint32_t restart_count) {
    return Who{
        id, start_s, rank, 2, "job", restart_count, 0, "p/run", static_cast<uint64_t>(start_s)};
  };
  ExpectInAnyArrivalOrder(
      {of("a", 1, 0, 0), of("b", 2, 1, 0), of("c", 10, 0, 1), of("d", 11, 1, 0)}, "a b | c d");
  ExpectInAnyArrivalOrder(
      {of("a", 1, 0, 0), of("b", 2, 1, 0), of("c", 11, 0, 1), of("d", 10, 1, 0)}, "a b | c d");
}

TEST_F(RunsTest, RankThatOpensFirstDoesNotJoinALaunchThatDiedWithoutIt) {
  const Enrolment killed = *Enrol({"a", 1, 0, 2});
  ASSERT_OK(RecordOpening(store_, killed, At(1), /*is_stream=*/true));
  ASSERT_OK(RecordClosing(store_, killed, At(1), At(5)));
  ASSERT_OK(Enrol({"d", 10, 1, 2}));
  EXPECT_EQ(Grouping(), "a | d");
  ASSERT_OK(Enrol({"c", 11, 0, 2}));
  EXPECT_EQ(Grouping(), "a | c d");
}

TEST_F(RunsTest, RankThatWasOnlyCutOffKeepsItsPeers) {
  const Enrolment cut = *Enrol({"a", 1, 0, 2});
  ASSERT_OK(RecordOpening(store_, cut, At(1), /*is_stream=*/true));
  ASSERT_OK(RecordClosing(store_, cut, At(1), At(5)));
  ASSERT_OK(Enrol({"b", 10, 1, 2}));
  ASSERT_OK(RecordOpening(store_, cut, now_, /*is_stream=*/true));
  EXPECT_EQ(Grouping(), "a | b");  // It may be only its spool.
  storage::Activity activity;
  activity.set_last_logged_us(absl::ToUnixMicros(At(6)));
  ASSERT_OK(RecordHeartbeat(store_, cut, now_, activity));
  ASSERT_OK(RecordClosing(store_, cut, At(1), now_));  // The old stream, noticed late.
  EXPECT_EQ(Grouping(), "a b");
}

TEST_F(RunsTest, FirstFailureIsTheCauseWhicheverIsReportedFirst) {
  std::vector<Enrolment> ranks;
  for (const uint32_t rank : {0, 1, 2, 3})
    ranks.push_back(*Enrol({absl::StrCat(rank), 1, rank, 4}));
  End(ranks[0], v1::OUTCOME_FAILED, 30);
  End(ranks[1], v1::OUTCOME_STOPPED, 10);
  End(ranks[2], v1::OUTCOME_FAILED, 20);
  const auto attempt = [&] { return StatusOf(*catalog_.View("p/run"), now_).attempts.at(0); };
  EXPECT_EQ(attempt().failed_rank(), 2);
  EXPECT_EQ(attempt().failure(), "at 20");

  ASSERT_OK(RecordOpening(store_, ranks[3], At(1), /*is_stream=*/true));
  ASSERT_OK(RecordClosing(store_, ranks[3], At(1), At(15)));
  EXPECT_EQ(attempt().failed_rank(), 3);
  EXPECT_THAT(attempt().failure(), testing::HasSubstr("vanished"));
}

TEST_F(RunsTest, AnotherProcessOrWorldSizeUsesALaunchIdAgain) {
  const auto of = [](Who who, uint64_t process) {
    who.process = process;
    return who;
  };
  const Who late = of({"e", 30, 100, 128, "job", 0}, 4);
  ExpectInAnyArrivalOrder(
      {of({"a", 1, 0, 1, "job", 0}, 1), of({"b", 2, 0, 1, "job", 0}, 1),
       of({"c", 10, 0, 1, "job", 1}, 2), of({"d", 20, 0, 1, "job", 0}, 3), late},
      "a b | c | d | e");
  Who again = late;
  again.run = "p/1";
  EXPECT_EQ(*catalog_.AttemptIdOf(HelloOf(again).writer(), *Enrol(again)), "job~3");
  EXPECT_EQ(IdOfLaunch("p/1", 3), "job~3");
}

TEST_F(RunsTest, LaunchNamedLikeAnothersRestartIsAnAttemptOfItsOwn) {
  ExpectInAnyArrivalOrder({{"a", 1, 0, 1, "77", 1}, {"b", 2, 0, 1, "77.1", 0}}, "a | b");
  EXPECT_EQ(IdOfLaunch("p/1", 1), "77.1+");
}

TEST_F(RunsTest, RestartOnAClockThatIsBehindIsStillLater) {
  ExpectInAnyArrivalOrder({{"a", 10}, {.id = "b", .start_s = 20, .skew_s = -3600}}, "a | b");
}

TEST_F(RunsTest, AttemptKeepsItsIdWhenAnEarlierRankTurnsUp) {
  ASSERT_OK(Enrol({"late starter", 5, 1, 2}));
  const std::string id = IdOfLaunch("p/run", 0);
  ASSERT_OK(Enrol({"early starter", 4, 0, 2}));
  ASSERT_OK(Enrol({"yesterday", -500, 0, 1}));
  EXPECT_EQ(IdOfLaunch("p/run", 1), id);
}

TEST_F(RunsTest, ChildThatArrivesFirstIsInItsParentsAttempt) {
  ASSERT_OK(Enrol({"later", 30}));
  v1::Hello child = HelloOf({"child", 40});
  child.mutable_writer()->set_kind(v1::WRITER_KIND_CHILD);
  child.mutable_writer()->set_parent_id("parent");
  child.mutable_writer()->set_parent_start_time_us(absl::ToUnixMicros(At(10)));
  ASSERT_OK(catalog_.Enrol(child, now_));
  ASSERT_OK(Enrol({"parent", 10}));
  EXPECT_EQ(Grouping(), "parent child | later");
}

TEST_F(RunsTest, WritersSpreadOverShardsAndKeepTheirSlots) {
  for (int i = 0; i < 300; ++i) ASSERT_OK(Enrol({absl::StrCat("w", i), i}));
  EXPECT_TRUE(Enrol({"w255", 255})->slot == Slot(0, 255));
  EXPECT_TRUE(Enrol({"w299", 299})->slot == Slot(1, 43));
  EXPECT_GT(Enrol({"far", 0, 64})->slot.shard, 1);
  EXPECT_EQ(catalog_.View("p/run")->writers.size(), 301);
}

TEST_F(RunsTest, StateIsTheWorstOfTheLatestAttemptsRanks) {
  End(*Enrol({"old", 0, 0, 1}), v1::OUTCOME_FAILED, 5);
  const Enrolment a = *Enrol({"a", 10, 0, 3});
  const Enrolment b = *Enrol({"b", 10, 1, 3});
  const Enrolment c = *Enrol({"c", 10, 2, 3});
  End(a, v1::OUTCOME_FINISHED);
  EXPECT_EQ(State(), v1::RUN_STATE_RUNNING);
  now_ += Seconds(80);
  EXPECT_EQ(State(), v1::RUN_STATE_LOST);
  ASSERT_OK(RecordHeartbeat(store_, b, now_));
  EXPECT_EQ(State(), v1::RUN_STATE_RUNNING);
  End(c, v1::OUTCOME_LOST);
  End(b, v1::OUTCOME_STOPPED);
  EXPECT_EQ(State(), v1::RUN_STATE_STOPPED);
  End(c, v1::OUTCOME_FAILED);
  End(c, v1::OUTCOME_FINISHED);
  EXPECT_EQ(State(), v1::RUN_STATE_FAILED);
}

TEST_F(RunsTest, OldWritersFollowARenamedRunAndNewOnesTakeItsName) {
  const Enrolment first = *Enrol({"a", 10});
  ASSERT_OK(Enrol({.id = "x", .run = "p/taken"}));
  EXPECT_THAT(catalog_.Rename("p/run", "p/taken"), FailsWith(StatusCode::kAlreadyExists, "taken"));
  ASSERT_OK(catalog_.Rename("p/run", "q/better"));
  now_ = At(200);
  EXPECT_EQ(Enrol({"offline", 20})->run_id, first.run_id);
  EXPECT_NE(Enrol({"new", 150})->run_id, first.run_id);
  EXPECT_EQ(Grouping("q/better"), "a | offline");
  EXPECT_EQ(catalog_.List("p/", "p/run", 10)->at(0).name, "p/taken");
  EXPECT_TRUE(catalog_.List("p/", "z", 10)->empty());
}

TEST_F(RunsTest, RenamesThatRaceOnTwoServersLeaveTheRunOneName) {
  const std::pair<std::string, std::string> rivals[] = {{"a", "c"}, {"b", "a"}, {"b", "c"}};
  int races = 0;
  for (const auto& [from, to] : rivals) {
    for (int race_at = 0, steps = 1; race_at < steps; ++race_at) {
      SCOPED_TRACE(absl::StrCat("a to b, with ", from, " to ", to, " at step ", race_at));
      const std::string project = absl::StrCat("p", ++races, "/");
      const Enrolment writer = *Enrol({.id = "w", .run = project + "a"});
      Catalog other(store_, [this] { return now_; });
      steps = 0;
      bool inside = false;
      store_.before_step = [&] {
        if (inside || steps++ != race_at) return absl::OkStatus();
        inside = true;
        other.Rename(project + from, project + to).IgnoreError();
        inside = false;
        return absl::OkStatus();
      };
      catalog_.Rename(project + "a", project + "b").IgnoreError();
      store_.before_step = nullptr;
      const std::vector<Catalog::Entry> names = *catalog_.List(project, "", 10);
      ASSERT_EQ(names.size(), 1);
      EXPECT_EQ(names[0].name, catalog_.ViewById(writer.run_id)->name);
    }
  }
}

TEST_F(RunsTest, BadHelloIsRefusedByCause) {
  const std::pair<Who, std::string> cases[] = {
      {{.id = "a", .run = "bare"}, "project/name"},
      {{.id = "a", .run = "p/"}, "project/name"},
      {{.id = "a", .run = "p/a\nb"}, "control character"},
      {{.id = "a", .run = "p/" + std::string(600, 'x')}, "512"},
      {{.id = ""}, "the writer's id"},
      {{.id = "a", .rank = 1 << 20}, "rank 1048576"}};
  for (const auto& [who, cause] : cases) {
    EXPECT_THAT(Enrol(who).status(), FailsWith(StatusCode::kInvalidArgument, cause));
  }
  EXPECT_TRUE(store_.contents().empty());
}

TEST_F(RunsTest, LatestConfigUpdateWinsWheneverItArrives) {
  const Enrolment writer = *Enrol({"a"});
  EXPECT_EQ(Configure(writer, R"({"lr": 0.1, "seed": 9007199254740993})", At(5)), "");
  EXPECT_EQ(Configure(writer, R"({"lr": 0.5, "net": {"a.b": {"c": "7"}}})", At(1)), "");
  const storage::ConfigRecord config = Config();
  EXPECT_EQ(ConfigJson(config), R"({"lr":0.1,"seed":9007199254740993,"net":{"a.b":{"c":"7"}}})");
  EXPECT_TRUE(ConfigHas(config, "lr", "1e-1"));
  EXPECT_TRUE(ConfigHas(config, "net.a.b.c", "7"));
  EXPECT_FALSE(ConfigHas(config, "lr", "0.5"));
  EXPECT_FALSE(ConfigHas(config, "lr.x", "0.1"));
}

TEST_F(RunsTest, ConfigKeepsItsOrderAndEveryKindOfValue) {
  const std::string json =
      R"({"z":{"b":[1,-2.5,"x:",{},[],null,{"k":"["}],"a":true},"":[[],[[]]],"é":"\"\n"})";
  EXPECT_EQ(Configure(*Enrol({"a"}), json, now_), "");
  EXPECT_EQ(ConfigJson(Config()), json);
}

TEST_F(RunsTest, OfABadConfigOnlyWhatIsAtFaultIsLeftOut) {
  const Enrolment writer = *Enrol({"a"});
  const std::pair<std::string, std::string> cases[] = {
      {"{", "not JSON"},
      {"[1]", "not array"},
      {"7", "not number"},
      {"{\"a\":" + std::string(100'000, '[') + std::string(100'000, ']') + ",\"b\":[1]}",
       "64 levels"},
      {"{\"a\":\"" + std::string(kMaxConfigBytes, 'x') + "\",\"c\":2}", "limit of 4194304"}};
  for (const auto& [json, cause] : cases) {
    EXPECT_THAT(Configure(writer, json, now_), testing::HasSubstr(cause));
  }
  EXPECT_EQ(ConfigJson(Config()), R"({"b":[1],"c":2})");
}

TEST_F(RunsTest, ConfigOfManyLabelsFits) {
  std::vector<std::string> labels;
  labels.reserve(100'000);
  for (int i = 0; i < 100'000; ++i) labels.push_back(absl::StrCat("\"", i, "\":\"label\""));
  const std::string json = absl::StrCat("{\"labels\":{", absl::StrJoin(labels, ","), "}}");
  EXPECT_EQ(Configure(*Enrol({"a"}), json, now_), "");
  EXPECT_EQ(ConfigJson(Config()), json);
}

}  // namespace
}  // namespace outfeed
