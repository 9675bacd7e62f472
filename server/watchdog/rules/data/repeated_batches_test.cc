#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

template <typename Hash>
RuleTester& Feed(RuleTester& tester, Hash hash_at, int workers = 0) {
  for (int step = 0; step < 60; ++step) {
    tester.Report(step, absl::StrCat("of_step {batches: ", hash_at(step), "}"));
    if (step % 10 == 0)
      tester.Report(step, absl::StrCat("audit {waiting {workers: ", workers, "}}"));
    tester.Send();
  }
  return tester;
}

template <typename Hash>
std::vector<std::string> CausesOfBatches(Hash hash_at, int workers = 0) {
  RuleTester tester("repeated_batches");
  return Feed(tester, hash_at, workers).Causes();
}

TEST(RepeatedBatchesTest, OpeningMustComeAgainInOrder) {
  EXPECT_THAT(CausesOfBatches([](int step) { return step % 20; }), ElementsAre("same_order@27"));
  EXPECT_THAT(CausesOfBatches([](int step) { return step < 20 ? step : step * 7 % 20; }),
              IsEmpty());
  EXPECT_THAT(CausesOfBatches([](int) { return 5; }, 4), IsEmpty());
}

TEST(RepeatedBatchesTest, CopiesInARowNeedWorkersToBlame) {
  const auto twice = [](int step) { return step / 2; };
  EXPECT_THAT(CausesOfBatches(twice, 2), ElementsAre("duplicate_batches@20"));
  EXPECT_THAT(CausesOfBatches(twice), IsEmpty());
  RuleTester agent("repeated_batches");
  EXPECT_THAT(Feed(agent.Log("reward", {1}), twice, 2).Causes(), IsEmpty());
}

TEST(RepeatedBatchesTest, ResumeThatOpensLikeAnEarlierAttemptReplaysItsData) {
  RuleTester first("repeated_batches");
  storage::Note earlier =
      Feed(first, [](int step) { return step; }).asides.at(0).note.value_or(storage::Note());
  storage::Note later = earlier;
  earlier.set_attempt_id("first");
  later.set_attempt_id("second");
  for (const int step : {0, 500}) {
    later.set_step(step);
    RuleTester tester("repeated_batches");
    tester.Show({.now = kNow,
                 .attempt = FromText<v1::Attempt>(R"(id: "second")"),
                 .notes = {&earlier, &later}});
    EXPECT_EQ(tester.Causes().size(), step == 0 ? 0 : 1);
  }
}

}  // namespace
}  // namespace outfeed::watchdog
