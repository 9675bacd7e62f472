// Several servers on one store, with a clock and crashes of the test's own. What one server makes
// of real data is tested in tests/e2e/test_watchdog*.py.

#include <array>
#include <atomic>
#include <cmath>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/runs/stops.h"
#include "server/runs/writer_status.h"
#include "server/testing/memory_store.h"
#include "server/watchdog/alerts/keys.h"
#include "server/watchdog/testing/rule_tester.h"
#include "server/watchdog/watched_run.h"
#include "status/test_macros.h"

namespace outfeed::watchdog {
namespace {

class SharedStore : public MemoryStore {
 public:
  bool shared() const override { return true; }
};

// One run, and its writers on any number of servers.
class Cluster {
 public:
  struct Server {
    Server(Cluster& cluster, uint64_t number)
        : notifier(cluster.catalog, {}, nullptr),
          parts{
              {cluster.catalog, cluster.blobs, cluster.areas},
              notifier,
              // One bad point is enough to show how a stop is stored and shared.
              Reloadable(*ParseRules(R"({"rules": [{"rule": "non_finite_loss", "patience": 1}]})")),
              0,
              [](const std::string&) {},
              number} {}

    Notifier notifier;
    RunParts parts;
    std::unique_ptr<WatchedRun> run;
  };

  struct Rank {
    Server* server = nullptr;
    Enrolment enrolment;
    std::shared_ptr<WatchedWriter> watched;
    uint64_t durable = 0;
  };

  Server& AddServer() {
    return *servers.emplace_back(std::make_unique<Server>(*this, servers.size()));
  }

  Rank Connect(Server& server, uint32_t rank, uint64_t durable = 0) {
    v1::Hello hello;
    v1::Writer& writer = *hello.mutable_writer();
    writer.set_id(absl::StrCat("writer", rank));
    writer.set_run("tests/run");
    writer.set_rank(rank);
    writer.set_world_size(8);
    writer.set_launch_id("launch");
    const Enrolment enrolment = catalog.Enrol(hello, Now()).value();
    run_id = enrolment.run_id;
    if (server.run == nullptr) server.run = std::make_unique<WatchedRun>(server.parts, run_id);
    auto watched = server.run->Connect({{run_id, "launch", writer.id()},
                                        enrolment.slot,
                                        rank,
                                        /*is_rank=*/true,
                                        /*has_peers=*/true,
                                        durable});
    return {&server, enrolment, watched.value(), durable};
  }

  void Beat(Rank& rank) {
    rank.watched->Hear(Now());
    EXPECT_OK(RecordHeartbeat(store, rank.enrolment, Now()));
  }

  absl::Status Log(Rank& rank, int64_t step, double loss) {
    v1::Batch batch;
    batch.set_number(rank.durable + 1);
    batch.add_names("loss");
    v1::ScalarRows& rows = *batch.mutable_scalars();
    rows.add_steps(step);
    rows.add_times_ms(absl::ToUnixMillis(Now()));
    rows.add_sizes(1);
    rows.add_name_indexes(0);
    rows.add_values(loss);
    rank.watched->Hear(Now());
    OUTFEED_RETURN_IF_ERROR(RecordHeartbeat(store, rank.enrolment, Now()));
    OUTFEED_RETURN_IF_ERROR(rank.server->run->Judge(*rank.watched, batch, {}).status());
    ++rank.durable;
    return absl::OkStatus();
  }

  // Calls `each_second` so many times, with a visit by every server each fifth time.
  template <typename Action>
  void Pass(int seconds, Action each_second) {
    for (int i = 0; i < seconds; ++i) {
      ++seconds_;
      each_second();
      for (const auto& server : servers) {
        if (seconds_ % 5 == 0 && server->run != nullptr) {
          EXPECT_OK(server->run->Visit());
        }
      }
    }
  }

  // Each as "rule rank@step", with " over" once it is.
  std::vector<std::string> Alerts() {
    const storage::WatchdogRecord record = ReadWatchdogRecord(store, run_id).value();
    std::vector<const storage::Episode*> episodes;
    episodes.reserve(record.episodes_size());
    for (const storage::Episode& episode : record.episodes()) episodes.push_back(&episode);
    const std::vector<v1::Alert> alerts = ReadAlerts(store, run_id, episodes).value();
    std::vector<std::string> lines;
    lines.reserve(alerts.size());
    for (const v1::Alert& alert : alerts) {
      lines.push_back(absl::StrCat(alert.rule(), " ", alert.rank(), "@", alert.step(),
                                   alert.resolved_time_ms() == 0 ? "" : " over"));
    }
    return lines;
  }

  std::string StopReason() {
    return StopFor(ReadRunRecord(store, run_id).value(), "launch").value_or(v1::Stop()).reason();
  }
  absl::Time Now() const { return absl::FromUnixSeconds(1'800'000'000 + seconds_); }

  SharedStore store;
  Catalog catalog{store, [this] { return Now(); }};
  BlobCache blobs{store, 1 << 20};
  AucCache areas;
  std::vector<std::unique_ptr<Server>> servers;
  std::string run_id;

 private:
  std::atomic<int64_t> seconds_ = 0;
};

TEST(WatchdogTest, EightServersThatSeeOneNanMakeOneAlertAtTheEarliestStep) {
  Cluster cluster;
  std::vector<Cluster::Rank> ranks;
  ranks.reserve(8);
  for (uint32_t i = 0; i < 8; ++i) ranks.push_back(cluster.Connect(cluster.AddServer(), i));
  cluster.store.before_step = [] {
    std::this_thread::yield();
    return absl::OkStatus();
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&, i] { EXPECT_OK(cluster.Log(ranks[i], i == 5 ? 9 : 10, kNan)); });
    }
  }
  EXPECT_THAT(cluster.Alerts(), ElementsAre("non_finite_loss 5@9"));
  EXPECT_THAT(cluster.StopReason(), ::testing::StartsWith("loss became NaN at step"));
  int stored_alerts = 0;
  for (const auto& [place, value] : cluster.store.contents()) {
    stored_alerts += place.second.starts_with(AlertPrefix());
  }
  EXPECT_EQ(stored_alerts, 1);
}

TEST(WatchdogTest, FailureAtAnyStepNeitherLosesNorDoublesTheAlert) {
  for (const bool same_server : {true, false}) {
    for (int steps = 0;; ++steps) {
      SCOPED_TRACE(absl::StrCat("after ", steps, " steps"));
      Cluster cluster;
      Cluster::Rank rank = cluster.Connect(cluster.AddServer(), 0);
      cluster.store.before_step = [left = steps]() mutable {
        return left-- > 0 ? absl::OkStatus() : absl::UnavailableError("crashed");
      };
      const bool succeeded = cluster.Log(rank, 7, kNan).ok();
      cluster.store.before_step = nullptr;
      // Even after a success the batch itself may be lost, and so be sent again.
      rank = cluster.Connect(same_server ? *rank.server : cluster.AddServer(), 0);
      ASSERT_OK(cluster.Log(rank, 7, kNan));
      EXPECT_THAT(cluster.Alerts(), ElementsAre("non_finite_loss 0@7"));
      EXPECT_EQ(cluster.StopReason(), "loss became NaN at step 7 on rank 0.");
      if (!succeeded) continue;
      EXPECT_GT(steps, 4);
      break;
    }
  }
}

TEST(WatchdogTest, EpisodeFollowsItsWriterFromServerToServerAndBack) {
  Cluster cluster;
  Cluster::Server& first = cluster.AddServer();
  Cluster::Rank rank = cluster.Connect(first, 0);
  ASSERT_OK(cluster.Log(rank, 0, kNan));
  rank = cluster.Connect(cluster.AddServer(), 0, rank.durable);
  for (int step = 1; step < 20; ++step) ASSERT_OK(cluster.Log(rank, step, step < 5 ? kNan : 1));
  EXPECT_THAT(cluster.Alerts(), ElementsAre("non_finite_loss 0@0 over"));
  rank = cluster.Connect(first, 0, rank.durable);
  ASSERT_OK(cluster.Log(rank, 20, kNan));
  EXPECT_THAT(cluster.Alerts(), ElementsAre("non_finite_loss 0@0 over", "non_finite_loss 0@20"));
}

TEST(WatchdogTest, RankThatDiesOnOneServerIsNamedOnceThoughTheOthersHang) {
  Cluster cluster;
  Cluster::Rank living = cluster.Connect(cluster.AddServer(), 0);
  Cluster::Rank dying = cluster.Connect(cluster.AddServer(), 1);
  int step = 0;
  const auto train = [&] {
    for (Cluster::Rank* rank : {&living, &dying}) EXPECT_OK(cluster.Log(*rank, step, 1));
    ++step;
  };
  cluster.Pass(100, train);
  dying.watched->Disconnect();
  cluster.Pass(55, [&] { cluster.Beat(living); });
  EXPECT_THAT(cluster.Alerts(), IsEmpty());
  cluster.Pass(2000, [&] { cluster.Beat(living); });
  EXPECT_THAT(cluster.Alerts(), ElementsAre("silent_rank 1@99"));

  dying = cluster.Connect(*living.server, 1, dying.durable);
  cluster.Pass(30, train);
  EXPECT_THAT(cluster.Alerts(), ElementsAre("silent_rank 1@99 over"));
}

TEST(WatchdogTest, RankThatNeverLogsOrWaitsOutAnEvaluationIsNotSilent) {
  Cluster cluster;
  Cluster::Rank evaluating = cluster.Connect(cluster.AddServer(), 0);
  Cluster::Rank waiting = cluster.Connect(cluster.AddServer(), 1);
  Cluster::Rank mute = cluster.Connect(*waiting.server, 2);
  int step = 0;
  cluster.Pass(50, [&] {
    ++step;
    for (Cluster::Rank* rank : {&evaluating, &waiting}) EXPECT_OK(cluster.Log(*rank, step, 1));
    cluster.Beat(mute);
  });
  cluster.Pass(300, [&] {
    EXPECT_OK(cluster.Log(evaluating, step, 1));
    cluster.Beat(waiting);
    cluster.Beat(mute);
  });
  EXPECT_THAT(cluster.Alerts(), IsEmpty());

  cluster.Pass(30, [&] {
    EXPECT_OK(cluster.Log(evaluating, ++step, 1));
    cluster.Beat(waiting);
    cluster.Beat(mute);
  });
  EXPECT_THAT(cluster.Alerts(), ElementsAre("silent_rank 1@50"));
}

TEST(WatchdogTest, HungJobStallsOnceAndNamesTheRankThatIsBehind) {
  Cluster cluster;
  Cluster::Rank ahead = cluster.Connect(cluster.AddServer(), 0);
  Cluster::Rank behind = cluster.Connect(cluster.AddServer(), 1);
  int step = 0;
  cluster.Pass(20, [&] {
    EXPECT_OK(cluster.Log(behind, step, 1));
    EXPECT_OK(cluster.Log(ahead, ++step, 1));
  });
  const auto hang = [&] {
    cluster.Beat(ahead);
    cluster.Beat(behind);
  };
  cluster.Pass(890, hang);
  EXPECT_THAT(cluster.Alerts(), IsEmpty());
  cluster.Pass(2000, hang);
  EXPECT_THAT(cluster.Alerts(), ElementsAre("stalled_run 1@19"));
  cluster.Pass(20, [&] {
    for (Cluster::Rank* rank : {&ahead, &behind}) EXPECT_OK(cluster.Log(*rank, 21, 1));
  });
  EXPECT_THAT(cluster.Alerts(), ElementsAre("stalled_run 1@19 over"));
}

TEST(WatchdogTest, LongPauseIsRememberedByTheNextServer) {
  Cluster cluster;
  Cluster::Rank rank = cluster.Connect(cluster.AddServer(), 0);
  ASSERT_OK(cluster.Log(rank, 0, 1));
  cluster.Pass(800, [&] { cluster.Beat(rank); });
  cluster.Pass(10, [&] { EXPECT_OK(cluster.Log(rank, 1, 1)); });
  rank.server->run.reset();
  ASSERT_OK(cluster.store.Delete(RunPartition(cluster.run_id),
                                 std::array{KeyRange::WithPrefix(ProgressPrefix())}));
  rank = cluster.Connect(cluster.AddServer(), 0, rank.durable);
  cluster.Pass(2300, [&] { cluster.Beat(rank); });
  EXPECT_THAT(cluster.Alerts(), IsEmpty());
  cluster.Pass(200, [&] { cluster.Beat(rank); });
  EXPECT_THAT(cluster.Alerts(), ElementsAre("stalled_run 0@0"));
}

TEST(WatchdogTest, TimeWithoutAServerIsNoSilence) {
  Cluster cluster;
  Cluster::Rank rank = cluster.Connect(cluster.AddServer(), 0);
  cluster.Pass(10, [&] { EXPECT_OK(cluster.Log(rank, 3, 1)); });
  Cluster::Server& server = *rank.server;
  rank = {};
  server.run.reset();
  cluster.Pass(5000, [] {});

  server.run = std::make_unique<WatchedRun>(server.parts, cluster.run_id);
  cluster.Pass(55, [] {});
  EXPECT_THAT(cluster.Alerts(), IsEmpty());
  cluster.Pass(20, [] {});
  EXPECT_THAT(cluster.Alerts(), ElementsAre("stalled_run 0@3"));
  EXPECT_EQ(server.run->Visit().value(), absl::InfiniteDuration());
}

TEST(WatchdogTest, OutlierIsFoundAmongRanksOnDifferentServers) {
  Cluster cluster;
  std::vector<Cluster::Rank> ranks;
  ranks.reserve(3);
  for (uint32_t i = 0; i < 3; ++i) ranks.push_back(cluster.Connect(cluster.AddServer(), i));
  int step = 0;
  const auto train = [&](double third_rank) {
    for (const int end = step + 4; step < end; ++step) {
      for (int i = 0; i < 3; ++i) {
        EXPECT_OK(cluster.Log(ranks[i], step, (i == 2 ? third_rank : 1) + std::sin(step + i) / 20));
      }
    }
  };
  cluster.Pass(40, [&] { train(1); });
  EXPECT_THAT(cluster.Alerts(), IsEmpty());
  cluster.Pass(40, [&] { train(0.55); });
  EXPECT_THAT(cluster.Alerts(), ElementsAre("rank_outlier 2@191"));
}

}  // namespace
}  // namespace outfeed::watchdog
