#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(NonFiniteLossTest, FirstBadPointAsksForAStop) {
  for (const auto& [value, word] : {std::pair(kNan, "NaN"), {kInf, "Inf"}, {-kInf, "-Inf"}}) {
    RuleTester tester("non_finite_loss");
    tester.Log("val/loss", {1, value, value}, 4311);
    EXPECT_THAT(tester.Reports(), ElementsAre("val/loss@4312"));
    EXPECT_EQ(tester.First().message(),
              absl::StrCat("val/loss became ", word, " at step 4,312 on rank 0."));
    EXPECT_TRUE(tester.findings[0].stops);
    EXPECT_EQ(tester.findings[0].phase, v1::PHASE_LOSS);
  }
}

TEST(NonFiniteLossTest, TenFinePointsOfLaterBatchesEndTheEpisode) {
  RuleTester tester("non_finite_loss");
  tester.Log("loss", {kNan}).Send().Log("loss", Flat(9, 1), 1).Send().Log("loss", {1, 1}, 10);
  EXPECT_THAT(tester.Reports(), ElementsAre("loss@0", "loss@10 over"));
}

TEST(NonFiniteLossTest, SettingsSayWhichSeriesAreJudged) {
  const auto reports = [](std::string_view settings) {
    return RuleTester("non_finite_loss", settings)
        .Log("loss", {kNan})
        .Log("aux_loss", {kNan})
        .Log("reward", {kNan})
        .Reports();
  };
  EXPECT_THAT(reports(""), ElementsAre("loss@0", "aux_loss@0"));
  EXPECT_THAT(reports(R"("exclude": ["aux*"])"), ElementsAre("loss@0"));
  EXPECT_THAT(reports(R"("names": ["rew?rd"])"), ElementsAre("reward@0"));
  EXPECT_THAT(reports(R"("action": "off")"), IsEmpty());
}

TEST(NonFiniteLossTest, MeanOfNoSamplesAndDerivedSeriesAreLeftAlone) {
  RuleTester tester("non_finite_loss");
  tester.Log("loss", {kNan}).batch.mutable_scalars()->add_counts(0);
  tester.checker.CheckDerived(*tester.rules, {.name = "ctc_loss/wer", .value = kNan});
  EXPECT_THAT(tester.Reports(), IsEmpty());
}

}  // namespace
}  // namespace outfeed::watchdog
