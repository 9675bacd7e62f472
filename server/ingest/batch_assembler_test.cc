#include "server/ingest/batch_assembler.h"

#include <string>

#include "status/test_macros.h"

namespace outfeed {
namespace {

using ::testing::Optional;

constexpr uint64_t kAll = UnfinishedBatches::kMaxBytes;

class BatchAssemblerTest : public testing::Test {
 protected:
  auto Add(BatchAssembler& assembler, std::string_view data, uint64_t total_bytes) const {
    v1::BatchPart part;
    part.set_number(1);
    part.set_total_bytes(total_bytes);
    part.set_data(data);
    return assembler.Add(part, now_);
  }

  absl::Time now_ = absl::UnixEpoch();
  UnfinishedBatches shared_;
  BatchAssembler slow_{shared_};
  BatchAssembler other_{shared_};
};

TEST_F(BatchAssemblerTest, AStalledBatchGivesWayToOneThatNeedsItsRoom) {
  ASSERT_OK(Add(slow_, "a", kAll));
  now_ += UnfinishedBatches::kPatience;
  ASSERT_OK(Add(other_, "b", 2));
  EXPECT_THAT(Add(other_, "c", 2).value(), Optional(std::string("bc")));
  EXPECT_THAT(Add(slow_, "a", kAll).status(),
              FailsWith(absl::StatusCode::kResourceExhausted, "try again"));
}

TEST_F(BatchAssemblerTest, ABatchThatAdvancesKeepsItsRoom) {
  for (int part = 0; part < 3; ++part) {
    ASSERT_OK(Add(slow_, "a", kAll));
    now_ += UnfinishedBatches::kPatience - absl::Seconds(1);
  }
  EXPECT_THAT(Add(other_, "b", 2).status(),
              FailsWith(absl::StatusCode::kResourceExhausted, "268435456"));
}

TEST_F(BatchAssemblerTest, AStalledBatchIsLeftAloneWhileThereIsRoom) {
  ASSERT_OK(Add(slow_, "a", 2));
  now_ += absl::Hours(1);
  ASSERT_OK(Add(other_, "b", kAll - 2));
  EXPECT_THAT(Add(slow_, "c", 2).value(), Optional(std::string("ac")));
}

TEST_F(BatchAssemblerTest, AStalledBatchIsLeftAloneIfItsRoomWouldNotDo) {
  ASSERT_OK(Add(slow_, "a", 2));
  now_ += absl::Hours(1);
  ASSERT_OK(Add(other_, "b", kAll - 2));
  BatchAssembler third(shared_);
  EXPECT_FALSE(Add(third, "c", 3).ok());
  EXPECT_THAT(Add(slow_, "c", 2).value(), Optional(std::string("ac")));
}

TEST_F(BatchAssemblerTest, AStreamThatEndsFreesItsRoom) {
  {
    BatchAssembler gone(shared_);
    ASSERT_OK(Add(gone, "a", kAll));
  }
  EXPECT_OK(Add(other_, "b", kAll));
}

}  // namespace
}  // namespace outfeed
