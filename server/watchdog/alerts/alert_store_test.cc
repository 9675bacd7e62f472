#include "server/watchdog/alerts/alert_store.h"

#include "server/watchdog/testing/stored_run.h"

namespace outfeed::watchdog {
namespace {

class AlertStoreTest : public StoredRunTest {
 protected:
  Finding Fault(const RuleType& type, int64_t step, uint32_t rank = 0,
                std::string_view name = "loss") {
    Finding found((*rules_)[type], name, step, rank);
    found.batch = ++batches_;
    if (&type == &non_finite_loss::kRule) found.phase = v1::PHASE_LOSS;
    found.Say(type.name, " at ", step);
    return found;
  }

  Finding Over(const RuleType& type, int64_t step, uint32_t rank = 0) {
    Finding found = Fault(type, step, rank);
    found.over = true;
    return found;
  }

  Recorded Record(const Finding& found, std::string attempt_id = "launch") {
    const Reporter reporter = {run_id_, std::move(attempt_id), absl::StrCat(found.alert.rank())};
    return RecordFindings(catalog_, reporter, std::span(&found, 1), /*announce=*/false).value();
  }

  // Each as "rank@step", with " over" or " stopped".
  std::vector<std::string> Alerts() {
    const storage::WatchdogRecord record = ReadWatchdogRecord(store_, run_id_).value();
    std::vector<std::string> lines;
    for (const storage::Episode& episode : record.episodes()) {
      const v1::Alert alert = ReadAlerts(store_, run_id_, std::array{&episode}).value().at(0);
      lines.push_back(absl::StrCat(alert.rank(), "@", alert.step(),
                                   alert.resolved_time_ms() == 0 ? "" : " over",
                                   alert.stopped() ? " stopped" : ""));
    }
    return lines;
  }

  v1::RunHealth Health() {
    v1::RunHealth health;
    EXPECT_OK(ReadHealth(store_, View(), health));
    return health;
  }

  const std::unique_ptr<const Rules> rules_ = RulesFrom("");
  uint64_t batches_ = 0;
};

TEST_F(AlertStoreTest, OnlyTheFirstNotesOfAStepAndTheLatestStepsAreKept) {
  const auto note = [&](int64_t step, uint32_t rank) {
    Finding found = Fault(non_finite_tensor::kRule, step, rank);
    found.note = FromText<storage::Note>("cause {}");
    Record(found);
  };
  for (int step = 0; step < 20; ++step) note(step, 0);
  for (uint32_t rank = 0; rank < 20; ++rank) note(50, rank / 2);
  std::vector<std::string> kept;
  const storage::WatchdogRecord record = ReadWatchdogRecord(store_, run_id_).value();
  for (const storage::Note& one : record.notes())
    kept.push_back(absl::StrCat(one.rank(), "@", one.step()));
  EXPECT_THAT(kept, ElementsAre("0@16", "0@17", "0@18", "0@19", "0@50", "1@50", "2@50", "3@50"));
  EXPECT_THAT(Alerts(), IsEmpty());
}

TEST_F(AlertStoreTest, RanksShareAnEpisodeWhichOnlyItsReporterEnds) {
  EXPECT_EQ(Record(Fault(divergence::kRule, 100, 1)).raised.size(), 1);
  EXPECT_THAT(Record(Fault(divergence::kRule, 99, 2)).raised, IsEmpty());
  Record(Over(divergence::kRule, 110, 2));
  EXPECT_THAT(Alerts(), ElementsAre("1@100"));
  Record(Over(divergence::kRule, 120, 1));
  Record(Fault(divergence::kRule, 95, 3));   // Late news of the same trouble.
  Record(Fault(divergence::kRule, 121, 2));  // This rank is still at fault.
  EXPECT_THAT(Alerts(), ElementsAre("1@100 over", "2@121"));
}

TEST_F(AlertStoreTest, AlertOfANonFiniteValueMovesToAnEarlierReport) {
  Record(Fault(non_finite_loss::kRule, 10, 1));
  Record(Fault(non_finite_loss::kRule, 9, 2));
  Record(Fault(non_finite_loss::kRule, 11, 3));
  EXPECT_THAT(Alerts(), ElementsAre("2@9 stopped"));
}

TEST_F(AlertStoreTest, StopCarriesItsRuleAndTheRankAtFault) {
  const v1::Stop stop = Record(Fault(non_finite_loss::kRule, 7, 3)).stop.value();
  EXPECT_EQ(stop.reason(), "non_finite_loss at 7");
  EXPECT_EQ(stop.rule(), "non_finite_loss");
  EXPECT_EQ(stop.rank(), 3);
  EXPECT_EQ(View().stop->SerializeAsString(), stop.SerializeAsString());
  EXPECT_EQ(Health().stop().SerializeAsString(), stop.SerializeAsString());
}

TEST_F(AlertStoreTest, StopThatBlamesNoRankNamesNone) {
  Finding stall = Fault(stalled_run::kRule, 7, 3);
  stall.stops = true;
  stall.blames_rank = false;
  EXPECT_FALSE(Record(stall).stop.value().has_rank());
}

TEST_F(AlertStoreTest, SideJobAlertsButStopsNothing) {
  EXPECT_FALSE(Record(Fault(non_finite_loss::kRule, 7), "").stop.has_value());
  EXPECT_THAT(Alerts(), ElementsAre("0@7"));
}

TEST_F(AlertStoreTest, RuleThatHasUsedUpItsFiftyAlertsCanStillStop) {
  for (int step = 0; step < 60 * 20; step += 20) {
    Record(Fault(loss_spike::kRule, step));
    Record(Over(loss_spike::kRule, step + 10));
  }
  EXPECT_EQ(Alerts().size(), 50);
  Finding last = Fault(loss_spike::kRule, 2000);
  last.stops = true;
  Record(last);
  EXPECT_EQ(Alerts().back(), "0@2000 stopped");
}

TEST_F(AlertStoreTest, RanksTogetherOpenAtMostEightEpisodesOfARule) {
  for (int i = 0; i < 12; ++i) Record(Fault(plateau::kRule, i, i % 4, absl::StrCat("loss", i)));
  EXPECT_EQ(Alerts().size(), 8);
}

TEST_F(AlertStoreTest, HealthIsThatOfTheGravestAlert) {
  EXPECT_EQ(Health().health(), v1::HEALTH_OK);
  Record(Fault(loss_spike::kRule, 1));
  EXPECT_EQ(Health().health(), v1::HEALTH_WARNING);
  Record(Over(loss_spike::kRule, 11));
  EXPECT_EQ(Health().health(), v1::HEALTH_RECOVERED);
  Finding nan = Fault(non_finite_loss::kRule, 12);
  nan.stops = false;
  Record(nan);
  Record(Fault(plateau::kRule, 13));
  EXPECT_EQ(Health().health(), v1::HEALTH_CRITICAL);
  EXPECT_EQ(Health().alert().step(), 12);
  EXPECT_EQ(Health().alert_count(), 3);
}

}  // namespace
}  // namespace outfeed::watchdog
