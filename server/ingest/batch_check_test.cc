#include "server/ingest/batch_check.h"

#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace outfeed {
namespace {

TEST(CleanBatchTest, TakesOutAndCountsOnlyWhatIsInvalidInEachKind) {
  v1::Batch batch;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(R"(
    names: ["good", ""]
    scalars { steps: [1, 2] times_ms: [0, 0] sizes: [2, 1] epochs: [0, -5]
              name_indexes: [1, 0, 0] values: [10, 20, 30] }
    tensors { step: 1 name_index: 9 }
    tensors { step: 2 tensor { shape: 2 values: [1, 3] } }
    tensors { step: 3 tensor { shape: 3 values: [1, 3] } }
    tensors { step: 4 phase: 99 tensor { shape: 2 values: [1, 3] } }
    evaluations { step: 5 }
    evaluations { step: 6 })",
                                                            &batch));
  const Faults faults = CleanBatch(batch, [](const v1::EvaluationRecord& record) {
    return record.step() == 5 ? absl::InvalidArgumentError("it is empty") : absl::OkStatus();
  });
  EXPECT_EQ(faults.removed.points(), 2);
  EXPECT_EQ(faults.removed.tensors(), 3);
  EXPECT_EQ(faults.removed.evaluations(), 1);
  EXPECT_THAT(faults.reasons,
              testing::HasSubstr(R"(the evaluation "good" at step 5: it is empty)"));
  EXPECT_THAT(batch.scalars().values(), testing::ElementsAre(20));
  EXPECT_THAT(batch.scalars().sizes(), testing::ElementsAre(1, 0));
  ASSERT_EQ(batch.tensors_size(), 1);
  EXPECT_EQ(batch.tensors(0).summary().mean(), 2);
  ASSERT_EQ(batch.evaluations_size(), 1);
  EXPECT_EQ(batch.evaluations(0).step(), 6);
}

}  // namespace
}  // namespace outfeed
