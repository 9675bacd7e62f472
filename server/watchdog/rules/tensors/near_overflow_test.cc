#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(NearOverflowTest, ItGoesByHalfTheRangeOfTheDtype) {
  RuleTester tester("near_overflow");
  tester.LogTensor("wide", 0, {4e4});
  tester.LogTensor("counts", 0, {32767}).mutable_tensor()->set_dtype(v1::D_TYPE_INT16);
  tester.LogTensor("narrow", 0, {32751}).mutable_tensor()->set_dtype(v1::D_TYPE_FLOAT16);
  tester.LogTensor("narrow", 1, {32752}).mutable_tensor()->set_dtype(v1::D_TYPE_FLOAT16);
  EXPECT_THAT(tester.Reports(), ElementsAre("narrow@1"));
  EXPECT_EQ(tester.First().message(),
            "narrow reached 3.3e4 at step 1 on rank 0, near overflow: float16 ends at 65,504.");
}

TEST(NearOverflowTest, LargeNegativeNumbersAreAMaskOnlyInTheForwardPass) {
  RuleTester tester("near_overflow");
  tester.LogTensor("scores", 0, {-3e38, 1});
  tester.LogTensor("fc.weight", 1, {-3e38, 1}, v1::TENSOR_ROLE_WEIGHT);
  EXPECT_THAT(tester.Reports(), ElementsAre("fc.weight@1"));
}

TEST(NearOverflowTest, WhatAScalerFillsOnPurposeIsLeftAlone) {
  RuleTester tester("near_overflow");
  tester.LogTensor("scaled/grad", 0, {3e38}).set_loss_scale(65536);
  tester.LogTensor("skipped/grad", 0, {3e38}).set_step_skipped(true);
  tester.LogTensor("fc/output/grad", 0, {3e38});
  tester.LogTensor("tiny", 0, {448}).mutable_tensor()->set_dtype(v1::D_TYPE_FLOAT8_E4M3FN);
  EXPECT_THAT(tester.Reports(), IsEmpty());
}

TEST(NearOverflowTest, LargestMagnitudeMayBeThatOfANegativeValue) {
  RuleTester tester("near_overflow");
  tester.LogTensor("fc/output", 0, {-60'000, 34'000, 1})
      .mutable_tensor()
      ->set_dtype(v1::D_TYPE_FLOAT16);
  EXPECT_EQ(tester.First().evidence().value(), 60'000);
}

}  // namespace
}  // namespace outfeed::watchdog
