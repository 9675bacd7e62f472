#include "server/watchdog/why/answer.h"

#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(AnswerTest, CauseOfTheOriginsStepLeadsAndAlertsFollow) {
  auto why = FromText<v1::GetWhyResponse>(
      R"(message: "It became NaN." origin {step: 9 rank: 1 phase: PHASE_FORWARD})");
  const auto earlier = FromText<storage::Note>(R"(step: 3 rank: 1 cause {kind: "bad_input"})");
  const auto anothers = FromText<storage::Note>(R"(step: 9 rank: 0 cause {kind: "bad_weight"})");
  const auto own = FromText<storage::Note>(
      R"(step: 9 rank: 1 cause {kind: "overflow" summary: "Too large." evidence: "Seen." fix: "Less." source {file: "a.py" line: 4 function: "f" text: "x * y"}})");
  const std::vector alerts = {
      FromText<v1::Alert>(R"(number: 1 rule: "divergence" message: "Up." symptom_of: 3)"),
      FromText<v1::Alert>(R"(number: 2 rule: "slow_rank" message: "Slow.")"),
      FromText<v1::Alert>(R"(number: 3 rule: "non_finite_loss")")};
  const std::vector notes = {&earlier, &anothers, &own};
  CompleteWhy({.alerts = alerts, .leader = 3, .is_non_finite = true, .notes = notes}, why);
  EXPECT_EQ(why.message(),
            "Cause: Too large.\n  at a.py:4 in f\n    x * y\nEvidence:\n  Seen.\nFix: Less.\nIt "
            "became NaN.\n"
            "Symptoms:\n  divergence: Up.\nOther alerts:\n  slow_rank: Slow.");
  EXPECT_EQ(why.origin_message(), "It became NaN.");
  ASSERT_EQ(why.incident_size(), 2);
  EXPECT_EQ(why.incident(0).number(), 3);
}

TEST(AnswerTest, WhatIsNotKnownIsSaidToBe) {
  auto why = FromText<v1::GetWhyResponse>(R"(message: "All finite.")");
  const std::vector alerts = {FromText<v1::Alert>(R"(number: 1 rule: "plateau" message: "Flat.")")};
  CompleteWhy({.alerts = alerts, .leader = 1}, why);
  EXPECT_EQ(why.message(), "Alert from plateau: Flat.\nIts cause is not known.");
  EXPECT_FALSE(why.has_cause());

  why = FromText<v1::GetWhyResponse>(R"(message: "It became NaN." origin {step: 9})");
  const auto note = FromText<storage::Note>(R"(step: 9 cause {summary: "it is sharded"})");
  const std::vector notes = {&note};
  CompleteWhy({.notes = notes}, why);
  EXPECT_EQ(why.message(),
            "It became NaN.\nThe operation that made it is not known: it is sharded.");
}

TEST(AnswerTest, InputThatWasBadNeedsNoOperation) {
  auto why = FromText<v1::GetWhyResponse>(
      R"(origin {name: "input.x" role: TENSOR_ROLE_INPUT value: inf})");
  CompleteWhy({}, why);
  EXPECT_EQ(why.cause().summary(), "The data was already bad: input.x held Inf.");
}

TEST(AnswerTest, FailedAttemptWithNoAlertIsACrash) {
  v1::GetWhyResponse why;
  CompleteWhy({.attempt = FromText<v1::Attempt>(R"(failed_rank: 0 failure: "out of memory")")},
              why);
  EXPECT_EQ(why.message(), "Cause: The job failed: out of memory");
}

}  // namespace
}  // namespace outfeed::watchdog
