#include "server/watchdog/alerts/run_rules.h"

#include "server/watchdog/testing/stored_run.h"

namespace outfeed::watchdog {
namespace {

class RunRulesTest : public StoredRunTest {
 protected:
  static std::string Patience(int points) {
    return absl::StrCat(R"({"rules": [{"rule": "plateau", "patience": )", points, "}]}");
  }

  uint32_t PatienceOf(std::string_view attempt_id) {
    const Rules rules({}, ReadOwnRules(store_, run_id_, attempt_id).value());
    return rules[plateau::kRule].settings.patience();
  }
};

TEST_F(RunRulesTest, EachAttemptHasItsOwnAndSideJobsFollowTheLatestUntilTheySetSome) {
  ASSERT_OK(SetRulesOfJob(catalog_, run_id_, "launch", Patience(1)));
  ASSERT_OK(SetRulesOfJob(catalog_, run_id_, "older", Patience(2)));
  EXPECT_EQ(PatienceOf("launch"), 1);
  EXPECT_EQ(PatienceOf("older"), 2);
  EXPECT_EQ(PatienceOf("next"), 500);
  EXPECT_EQ(PatienceOf(""), 1);
  ASSERT_OK(SetRulesOfJob(catalog_, run_id_, "", Patience(3)));
  EXPECT_EQ(PatienceOf(""), 3);
  EXPECT_EQ(PatienceOf("launch"), 1);
}

TEST_F(RunRulesTest, ThoseSetByHandLieOverEveryAttemptsUntilAReset) {
  ASSERT_OK(SetRulesByHand(store_, run_id_, ParseRules(Patience(7)).value(), /*merge=*/true));
  ASSERT_OK(SetRulesOfJob(catalog_, run_id_, "launch", Patience(1)));
  EXPECT_EQ(PatienceOf("launch"), 7);
  EXPECT_EQ(PatienceOf("next"), 7);
  ASSERT_OK(SetRulesByHand(store_, run_id_, {}, /*merge=*/false));
  EXPECT_EQ(PatienceOf("launch"), 500);
}

TEST_F(RunRulesTest, WrongRulesChangeNothing) {
  ASSERT_OK(SetRulesOfJob(catalog_, run_id_, "launch", Patience(1)));
  EXPECT_THAT(SetRulesOfJob(catalog_, run_id_, "launch", Patience(0)),
              FailsWith(absl::StatusCode::kInvalidArgument, "`patience`"));
  EXPECT_EQ(PatienceOf("launch"), 1);
}

}  // namespace
}  // namespace outfeed::watchdog
