#include "server/watchdog/webhooks/notifier.h"

#include "server/watchdog/alerts/alert_store.h"
#include "server/watchdog/testing/http_receiver.h"
#include "server/watchdog/testing/stored_run.h"

namespace outfeed::watchdog {
namespace {

class NotifierTest : public StoredRunTest {
 protected:
  // Raises an alert, and returns the seconds after it at which a receiver with these answers is
  // called. Each visit is made by a new server.
  std::vector<int64_t> CallsTo(std::vector<std::string> answers, absl::Duration age_of_data = {}) {
    Finding found((*RulesFrom(""))[plateau::kRule], "loss", 1, 0);
    found.logged_ms = absl::ToUnixMillis(now_ - age_of_data);
    EXPECT_OK(RecordFindings(catalog_, {run_id_, "launch", "0"}, std::span(&found, 1),
                             /*announce=*/true));
    HttpReceiver receiver(std::move(answers));
    config::Webhook config;
    config.set_url(receiver.Url("/"));
    const Webhook webhook = Webhook::Create(config, "", "").value();
    std::vector<int64_t> calls;
    for (absl::Duration wait; wait != absl::InfiniteDuration();) {
      now_ += wait;
      wait = Notifier(catalog_, {webhook}, [](auto&...) { return v1::GetWhyResponse(); })
                 .Visit(run_id_)
                 .value();
      calls.resize(receiver.requests().size(), absl::ToInt64Seconds(now_ - kNow));
    }
    return calls;
  }
};

TEST_F(NotifierTest, PausesDoubleOrFollowTheReceiverUntilItAccepts) {
  EXPECT_THAT(CallsTo({"500 No", "408 No", "503 No", "429 No\r\nRetry-After: 100", "200 OK"}),
              ElementsAre(1, 2, 4, 8, 108));
}

TEST_F(NotifierTest, OneFaultCallsOnceAndItsStopOnceMore) {
  HttpReceiver receiver(std::vector<std::string>(9, "200 OK"));
  config::Webhook config;
  config.set_url(receiver.Url("/"));
  const Webhook webhook = Webhook::Create(config, "", "").value();
  const auto rules = RulesFrom("");
  std::vector<std::string> told;
  const auto raise = [&](const std::vector<const RuleType*>& types) {
    for (const RuleType* type : types) {
      const Finding found((*rules)[*type], "", 1, 0);
      EXPECT_OK(RecordFindings(catalog_, {run_id_, "launch", "0"}, std::span(&found, 1),
                               /*announce=*/true));
    }
    const auto explain = [&](const RunView&, const storage::Episode& episode) {
      told.push_back(episode.rule());
      return v1::GetWhyResponse();
    };
    for (absl::Duration wait; wait != absl::InfiniteDuration();) {
      now_ += wait;
      wait = Notifier(catalog_, {webhook}, explain).Visit(run_id_).value();
    }
  };
  raise({&exploding_gradients::kRule, &stale_gradients::kRule});
  raise({&divergence::kRule});
  raise({&repeated_batches::kRule});
  raise({&non_finite_tensor::kRule, &non_finite_loss::kRule});
  EXPECT_THAT(told, ElementsAre("stale_gradients", "repeated_batches", "non_finite_loss"));
  EXPECT_EQ(receiver.requests().size(), 3);
}

TEST_F(NotifierTest, RefusalIsFinal) { EXPECT_THAT(CallsTo({"404 No"}), ElementsAre(1)); }

TEST_F(NotifierTest, ReceiverThatNeverAnswersIsTriedEveryTenMinutesForADay) {
  const std::vector<int64_t> calls = CallsTo({});
  ASSERT_GE(calls.size(), 2);
  EXPECT_EQ(calls.back() - calls[calls.size() - 2], 600);
  EXPECT_EQ(calls.back() / 600, 24 * 6);
}

TEST_F(NotifierTest, DataOfMoreThanADayAgoCallsNobody) {
  EXPECT_THAT(CallsTo({"200 OK"}, absl::Hours(25)), IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
