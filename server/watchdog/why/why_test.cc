#include "server/watchdog/why/why.h"

#include <map>

#include "server/series/journal.h"
#include "server/series/seal.h"
#include "server/watchdog/testing/stored_run.h"

namespace outfeed::watchdog {
namespace {

constexpr v1::TensorRole kGradient = v1::TENSOR_ROLE_GRADIENT;

class WhyTest : public StoredRunTest {
 protected:
  v1::TensorRecord& Tensor(uint32_t rank, std::string_view name, int64_t step, double value,
                           v1::TensorRole role = v1::TENSOR_ROLE_OTHER) {
    return AddTensor(name, step, {1, value}, role, batches_[rank]);
  }

  void Losses(uint32_t rank, const Values& losses, int64_t first_step = 0) {
    for (const double loss : losses) AddPoint("loss", first_step++, loss, batches_[rank]);
  }

  // Stores each rank's batch. The answer must be the same from the journal and once it is sealed.
  v1::GetWhyResponse Why() {
    ShardId shard;
    for (auto& [rank, batch] : batches_) {
      const Enrolment writer = Enrol(rank);
      shard = writer.shard();
      batch.set_number(1);
      std::vector<Store::Entry> entries;
      AppendToJournal(shard.partition(), writer.slot.index, 1, 1, batch.SerializeAsString(),
                      entries);
      EXPECT_OK(store_.Insert(entries));
    }
    v1::GetWhyResponse fresh;
    v1::GetWhyResponse sealed;
    EXPECT_OK(FindWhy(blobs_, Call(), View(), "launch", *RulesFrom(""), others_, fresh));
    EXPECT_OK(Seal(blobs_, shard, now_));
    EXPECT_OK(FindWhy(blobs_, Call(), View(), "launch", *RulesFrom(""), others_, sealed));
    EXPECT_EQ(fresh.DebugString(), sealed.DebugString());
    return sealed;
  }

  static std::string Origin(const v1::GetWhyResponse& why) {
    return absl::StrCat(why.origin().name(), " ", why.origin().rank(), "@", why.origin().step());
  }

  static std::vector<std::string> Spread(const v1::GetWhyResponse& why) {
    std::vector<std::string> names;
    for (const v1::NonFiniteValue& value : why.spread()) names.emplace_back(value.name());
    return names;
  }

  // "aux" is NaN at step 10, and in every step from `lasting_from`. All fails at step 1,000.
  v1::GetWhyResponse WhyAfterOldTrouble(int lasting_from, v1::TensorRole role) {
    for (int step = 0; step <= 1000; step += 10) {
      Tensor(0, "aux", step, step == 10 || step >= lasting_from ? kNan : 2, role);
      Tensor(0, "fc", step, step == 1000 ? kNan : 2);
    }
    Losses(0, {kNan}, 1000);
    return Why();
  }

  BlobCache blobs_{store_, 1 << 20};
  std::map<uint32_t, v1::Batch> batches_;
  SeriesNames others_;
};

TEST_F(WhyTest, LossThatRecoveredIsToldAsSuch) {
  Losses(0, {3, kInf, 2});
  EXPECT_THAT(
      Why().message(),
      ::testing::AllOf(::testing::StartsWith("loss became Inf at step 1 on rank 0.\n"),
                       ::testing::EndsWith("\nThe run lived through it: loss was finite again.")));
}

TEST_F(WhyTest, BadBatchThatTheRunLivedThroughIsNotBlamedForItsEnd) {
  Losses(0, Values{3, kInf} + Flat(10, 2) + Values{kNan, 2, kNan, kNan});
  Tensor(0, "input", 1, kInf);
  Tensor(0, "fc/output", 12, kNan);
  AddPoint("val/loss", 5, kNan, batches_[0]);
  const v1::GetWhyResponse why = Why();
  EXPECT_EQ(Origin(why), "fc/output 0@12");
  EXPECT_EQ(why.loss().step(), 12);
}

TEST_F(WhyTest, MeanOfTheWholeRunIsNotBlamedForTheBatchThatSpoiltIt) {
  Losses(0, {3, kNan, 2});
  AddPoint("train_loss", 2, kNan, batches_[0]);
  EXPECT_EQ(Origin(Why()), "loss 0@1");
}

TEST_F(WhyTest, BadBatchIsNotBlamedForWeightsThatFailAfterTheLastLoss) {
  Losses(0, Values{3, kInf} + Flat(10, 2));
  Tensor(0, "input", 1, kInf);
  Tensor(0, "fc.weight", 11, kNan, v1::TENSOR_ROLE_WEIGHT);
  const v1::GetWhyResponse why = Why();
  EXPECT_EQ(Origin(why), "fc.weight 0@11");
  EXPECT_THAT(why.message(), ::testing::StartsWith("No loss has stayed non-finite so far."));
}

TEST_F(WhyTest, AnotherSeriesCountsFromWhereItStaysNonFinite) {
  int step = 0;
  for (const double norm : Values{kInf} + Flat(39, 1.5) + Flat(60, kNan))
    AddPoint("grad_norm", step++, norm, batches_[0]);
  others_ = {"grad_norm"};
  EXPECT_EQ(Origin(Why()), "grad_norm 0@40");
}

TEST_F(WhyTest, MessageTellsTheLossTheOriginAndItsLeadUp) {
  for (int step = 0; step < 20; ++step)
    Tensor(3, "fc/output/probe", step, step < 15 ? 41 : 1000 * step);
  Tensor(3, "fc/output", 20, kInf).mutable_tensor()->set_dtype(v1::D_TYPE_FLOAT16);
  Losses(3, {kNan}, 20);
  EXPECT_EQ(Why().message(),
            "loss became NaN at step 20 on rank 3.\n"
            "First non-finite tensor: fc/output (forward pass), step 20, rank 3: 1 of 2 values.\n"
            "Before that its max grew from 41 to 1.9e4 in 5 steps (float16 ends at 65,504).");
}

TEST_F(WhyTest, RanksOwnGradientComesBeforeTheReducedOneAndTheWeight) {
  for (uint32_t rank = 0; rank < 3; ++rank) {
    Tensor(rank, "fc.weight", 5, kNan, v1::TENSOR_ROLE_WEIGHT);
    Tensor(rank, "fc.weight/grad", 5, kNan, kGradient);
    Tensor(rank, "fc.weight/local_grad/probe", 5, rank == 1 ? kNan : 2, kGradient);
    Tensor(rank, "fc/output", 6, kNan);
    Losses(rank, {kNan}, 6);
  }
  EXPECT_EQ(Origin(Why()), "fc.weight/local_grad 1@5");
}

TEST_F(WhyTest, StoredPhaseAndProbeCountInPlaceOfTheName) {
  Tensor(0, "summed", 5, kNan, kGradient).set_phase(v1::PHASE_REDUCED);
  v1::TensorRecord& own = Tensor(0, "own/grad/probe", 5, kNan, kGradient);
  own.set_phase(v1::PHASE_BACKWARD);
  own.set_probe(true);
  const v1::GetWhyResponse why = Why();
  EXPECT_THAT(Spread(why), ElementsAre("own/grad", "summed"));
  EXPECT_FALSE(why.origin().has_summary());
}

TEST_F(WhyTest, RanksThatShareALayerAreComparedByItsPlaceInTheModel) {
  for (uint32_t rank = 0; rank < 2; ++rank) {
    Tensor(rank, "conv/output", 60, rank == 1 ? kNan : 2).set_order(50 * rank + 1);
    Tensor(rank, "sync_norm/output", 60, kNan).set_order(50 * rank + 2);
  }
  EXPECT_EQ(Origin(Why()), "conv/output 1@60");
}

TEST_F(WhyTest, MasksAndSkippedStepsArePassedOver) {
  for (int step = 0; step < 5; ++step) {
    Tensor(0, "scores", step, -kInf);
    Tensor(0, "fc.weight/grad", step, kNan).set_step_skipped(true);
  }
  Tensor(0, "first_seen_now", 4, -kInf);
  Tensor(0, "softmax", 4, kNan);
  EXPECT_THAT(Spread(Why()), ElementsAre("softmax"));
}

TEST_F(WhyTest, NewMinusInfinityIsTheLogarithmOfZero) {
  for (int step = 0; step < 5; ++step) {
    Tensor(0, "features", step, step == 4 ? -kInf : 2);
    Tensor(0, "fc/output", step, step == 4 ? kNan : 2);
  }
  EXPECT_THAT(Why().message(),
              ::testing::EndsWith(
                  "stayed at 2 for 4 steps; a sudden -Inf is often the logarithm of zero."));
}

TEST_F(WhyTest, LossIsTheOriginIfOnlyGradientsFollowIt) {
  Tensor(0, "fc/output", 3, 2);
  Tensor(0, "fc.weight/grad", 3, kNan);
  Losses(0, {1, 3, 9, kInf});
  EXPECT_EQ(Why().message(),
            "loss became Inf at step 3 on rank 0.\n"
            "No logged tensor was non-finite before it, so look at how rank 0 computes it.\n"
            "Before that it grew from 1 to 9 in 2 steps.");
}

TEST_F(WhyTest, LossLoggedByRankZeroAloneIsTracedToTheRankWhoseOwnGradientFailed) {
  for (uint32_t rank = 0; rank < 2; ++rank) {
    Tensor(rank, "fc.weight/local_grad", 1, rank == 1 ? kNan : 2, kGradient);
    Tensor(rank, "fc.weight/grad", 1, kNan);
  }
  Losses(0, {1, kInf});
  EXPECT_EQ(Origin(Why()), "loss 1@1");
}

TEST_F(WhyTest, LogarithmOfZeroOnThatRankComesBeforeTheLoss) {
  Tensor(1, "features", 0, 2);
  Tensor(1, "features", 1, -kInf);
  Tensor(1, "fc.weight/local_grad", 1, kNan, kGradient);
  Losses(0, {1, kInf});
  EXPECT_EQ(Origin(Why()), "features 1@1");
}

TEST_F(WhyTest, WhatTheRunLivedThroughLongAgoIsOnlyMentioned) {
  const v1::GetWhyResponse why = WhyAfterOldTrouble(2000, v1::TENSOR_ROLE_INPUT);
  EXPECT_EQ(Origin(why), "fc 0@1000");
  EXPECT_THAT(
      why.message(),
      ::testing::EndsWith(
          "\nLong before, aux was non-finite at step 10 on rank 0, and the run lived through it."));
}

TEST_F(WhyTest, WhatTheRunHasBeenLivingWithIsNotBlamed) {
  EXPECT_THAT(Spread(WhyAfterOldTrouble(10, v1::TENSOR_ROLE_INPUT)), ElementsAre("fc"));
}

TEST_F(WhyTest, WeightIsBlamedHoweverLongAgoItFailed) {
  EXPECT_EQ(Origin(WhyAfterOldTrouble(2000, v1::TENSOR_ROLE_WEIGHT)), "aux 0@10");
}

TEST_F(WhyTest, StepWithTwoUpdatesIsTakenRoundByRound) {
  Tensor(0, "critic/output/probe", 0, 2);
  Tensor(0, "critic.weight/local_grad/probe", 0, kNan, kGradient);
  Tensor(0, "critic.weight/probe", 0, kNan, v1::TENSOR_ROLE_WEIGHT);
  Tensor(0, "critic/output/probe", 0, kNan);
  Losses(0, {kNan});
  const v1::GetWhyResponse why = Why();
  EXPECT_THAT(Spread(why),
              ElementsAre("critic.weight/local_grad", "critic.weight", "critic/output"));
  EXPECT_EQ(Origin(why), "critic.weight/local_grad 0@0");
}

}  // namespace
}  // namespace outfeed::watchdog
