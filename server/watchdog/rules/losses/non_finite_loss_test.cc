#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

bool Stops(const std::vector<std::pair<std::string_view, Values>>& series,
           std::string_view settings = "") {
  return !RuleTester("non_finite_loss", settings).LogTogether(series).Stop().empty();
}

Values Moving(int count) {
  return Curve(count, [](int i) { return 1 + 1.0 / (1 + i); });
}

TEST(NonFiniteLossTest, FirstBadPointAlertsAndTheTwentiethInARowStops) {
  for (const auto& [value, word] : {std::pair(kNan, "NaN"), {kInf, "Inf"}, {-kInf, "-Inf"}}) {
    RuleTester tester("non_finite_loss");
    EXPECT_EQ(tester.Log("loss", Values{1} + Flat(19, value), 4311).Stop(), "");
    const std::string sentence = absl::StrCat("loss became ", word, " at step 4,312 on rank 0");
    EXPECT_EQ(tester.First().message(), sentence + ".");
    EXPECT_EQ(tester.findings[0].phase, v1::PHASE_LOSS);
    EXPECT_EQ(tester.Log("loss", {value}, 4331).Stop(),
              sentence + ", and has stayed so for 20 points.");
    EXPECT_THAT(tester.Reports(), ElementsAre("loss@4312"));
  }
}

TEST(NonFiniteLossTest, OneFinitePointBeginsTheCountAnew) {
  EXPECT_FALSE(Stops({{"loss", Flat(19, kNan) + Values{1} + Flat(19, kNan)}}));
  EXPECT_TRUE(Stops({{"loss", Flat(19, kNan) + Values{1} + Flat(20, kNan)}}));
}

TEST(NonFiniteLossTest, EvaluationStopsNothingUnlessItIsNamed) {
  EXPECT_FALSE(Stops({{"val/loss", Flat(99, kNan)}}));
  EXPECT_TRUE(Stops({{"val/loss", Flat(3, kNan)}}, R"("names": ["val/*"], "patience": 3)"));
}

TEST(NonFiniteLossTest, PatienceOfOneStopsAtAnyBadLoss) {
  for (const char* name : {"loss", "val/loss", "aux_loss"}) {
    RuleTester tester("non_finite_loss", R"("patience": 1)");
    tester.LogTogether({{"train/loss", Moving(2)}, {name, {1, kNan}}});
    EXPECT_EQ(tester.Stop(), absl::StrCat(name, " became NaN at step 1 on rank 0."));
  }
}

TEST(NonFiniteLossTest, RunThatShowsLifeBesideItIsNotStopped) {
  const Values bad = Flat(99, kNan);
  EXPECT_FALSE(Stops({{"rare_class_loss", bad}, {"loss", Flat(99, 1)}}));
  EXPECT_FALSE(Stops({{"running_loss", bad}, {"loss", Moving(99)}}));
  EXPECT_FALSE(Stops({{"mask_loss", bad}, {"box_loss", Moving(99)}}));
  EXPECT_FALSE(Stops({{"loss", bad}, {"val_loss", Moving(99)}}));
  EXPECT_FALSE(Stops({{"loss", bad}, {"grad_norm", Moving(99)}}));
  EXPECT_FALSE(Stops({{"loss", Values{1} + bad}, {"grad_norm", Values{1} + Flat(99, 0)}}));
}

TEST(NonFiniteLossTest, PlaceholderBesideAnyLossOrRewardThatMovesStopsNothing) {
  EXPECT_FALSE(Stops({{"mask_loss", Flat(99, kNan)}, {"g_loss", Moving(99)}}));
  EXPECT_FALSE(Stops({{"loss", Flat(99, kNan)}, {"reward", Moving(99)}}));
}

TEST(NonFiniteLossTest, PointsOfOneStepCountAsOne) {
  EXPECT_EQ(RuleTester("non_finite_loss").LogTogether({{"loss", Flat(99, kNan)}}, 0).Stop(), "");
}

TEST(NonFiniteLossTest, StopNamesTheValueWithWhichItBegan) {
  EXPECT_THAT(RuleTester("non_finite_loss").Log("loss", Values{kInf} + Flat(19, kNan)).Stop(),
              ::testing::StartsWith("loss became Inf at step 0"));
}

TEST(NonFiniteLossTest, StaleValuesAndMerePartsAreNoLife) {
  const Values bad = Values{1} + Flat(98, kNan);
  EXPECT_TRUE(Stops({{"loss", bad}, {"avg_loss", Flat(99, 1)}, {"grad_norm", Flat(99, 0)}}));
  EXPECT_TRUE(Stops({{"loss", bad}, {"ctc_loss", Moving(99)}, {"lr", Moving(99)}}));
  EXPECT_TRUE(Stops({{"ctc_loss", bad}, {"reg_loss", Moving(99)}}));
  EXPECT_TRUE(Stops({{"loss", bad}, {"grad_norm", Flat(99, 1)}, {"val_loss", Flat(99, 2)}}));
  EXPECT_TRUE(Stops({{"cls_loss", bad}, {"box_loss", Flat(99, 0)}}));
  EXPECT_TRUE(Stops({{"d_loss", bad}, {"g_loss", bad}}));
}

TEST(NonFiniteLossTest, AlertsOfOtherSeriesDoNotKeepTheTotalFromStoppingTheRun) {
  RuleTester tester("non_finite_loss");
  for (int i = 0; i < 2000; ++i) tester.Log(absl::StrCat("task", i, "/loss"), {kNan});
  EXPECT_THAT(tester.Log("loss", Flat(20, kNan)).Stop(),
              ::testing::StartsWith("loss became NaN at step 0"));
}

TEST(NonFiniteLossTest, WeightThatTurnsNonFiniteStopsAtOnceWithOneAlert) {
  RuleTester tester("non_finite_loss");
  for (const auto& [step, value] : {std::pair(0, 1.0), {1, kInf}}) {
    for (const char* name : {"a.weight/probe", "b.weight/probe"})
      tester.LogTensor(name, step, {value, 1}, v1::TENSOR_ROLE_WEIGHT);
  }
  EXPECT_EQ(tester.Stop(),
            "The weight a.weight is not finite at step 1 on rank 0, so the loss cannot recover.");
  EXPECT_THAT(tester.Reports(), ElementsAre("a.weight@1"));
}

TEST(NonFiniteLossTest, WeightJoinsTheEpisodeOfALossThatIsBad) {
  RuleTester tester("non_finite_loss");
  tester.Log("loss", {kNan}).LogTensor("w", 0, {kNan}, v1::TENSOR_ROLE_WEIGHT);
  EXPECT_THAT(tester.Stop(), ::testing::StartsWith("The weight w is not finite"));
  EXPECT_THAT(tester.Reports(), ElementsAre("loss@0"));
}

TEST(NonFiniteLossTest, MasksUnusedWeightsAndOtherTensorsStopNothing) {
  RuleTester tester("non_finite_loss");
  for (int step = 0; step < 3; ++step) {
    tester.LogTensor("mask", step, {0, step == 0 ? 0 : -kInf}, v1::TENSOR_ROLE_WEIGHT);
    tester.LogTensor("unused", step, {kNan}, v1::TENSOR_ROLE_WEIGHT).set_phase(v1::PHASE_UPDATE);
    tester.LogTensor("w/grad", step, {step == 0 ? 1 : kNan}, v1::TENSOR_ROLE_GRADIENT);
  }
  EXPECT_THAT(tester.Reports(), IsEmpty());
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
