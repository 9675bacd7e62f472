#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

std::vector<std::string> Divergences(const Values& losses, std::string_view settings = "") {
  return RuleTester("divergence", settings).Log("loss", losses).Reports();
}

TEST(DivergenceTest, ItMustStayAtLimitTimesItsBestForPatiencePoints) {
  EXPECT_THAT(Divergences(Flat(10, 1) + Flat(20, 2.01)), ElementsAre("loss@29"));
  EXPECT_THAT(Divergences(Flat(10, 1) + Flat(100, 1.99)), IsEmpty());
  EXPECT_THAT(Divergences(Flat(10, 1) + Flat(19, 3) + Values{1} + Flat(19, 3)), IsEmpty());
  EXPECT_THAT(Divergences(Flat(10, 1) + Flat(5, 1.3), R"("limit": 1.2, "patience": 2)"),
              ElementsAre("loss@11"));
}

TEST(DivergenceTest, ItMustGoThreeQuartersOfTheWayBackToItsStart) {
  EXPECT_THAT(Divergences(Flat(5, 9) + Flat(200, 1) + Flat(30, 6.99)), IsEmpty());
  EXPECT_THAT(Divergences(Flat(5, 9) + Flat(200, 1) + Flat(30, 7.01)), ElementsAre("loss@224"));
}

TEST(DivergenceTest, ThreeEarlyPointsAtTwentyTimesTheFirstAreABlowUp) {
  EXPECT_EQ(RuleTester("divergence").Log("loss", {2.3, 47, 800, 3000}).First().message(),
            "loss is diverging: it is 3,000 at step 3 on rank 0, far above its earlier 2.3 for 3 "
            "points in a row.");
  EXPECT_THAT(Divergences({2.3, 45, 800, 3000}), IsEmpty());
  EXPECT_THAT(Divergences({2.3, 9, 1, 50, 50, 50}), IsEmpty());  // It jumps about.
}

TEST(DivergenceTest, CountBeginsAnewWhenTheStepsGoBack) {
  RuleTester tester("divergence");
  tester.Log("loss", Flat(10, 1) + Flat(15, 3)).Log("loss", Flat(5, 1) + Flat(20, 3));
  EXPECT_THAT(tester.Reports(), ElementsAre("loss@24"));
  EXPECT_EQ(tester.First().evidence().lead_up(31 - 19).step(), 5);
}

TEST(DivergenceTest, ResumedLossIsJudgedByWhereItFirstBegan) {
  storage::LossStart start;
  start.set_name("loss");
  start.set_value(10);
  const Values warm_restart = Flat(50, 1) + Flat(50, 3);
  EXPECT_THAT(RuleTester("divergence", "", {start}).Log("loss", warm_restart, 5000).Reports(),
              IsEmpty());
  EXPECT_THAT(RuleTester("divergence").Log("loss", warm_restart, 5000).Reports(),
              ElementsAre("loss@5069"));
}

}  // namespace
}  // namespace outfeed::watchdog
