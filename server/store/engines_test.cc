#include "server/store/engines.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

TEST(EnginesTest, UriIsDescribedWithoutItsPassword) {
  EXPECT_EQ(*DescribeStore("mongodb://ann:hunter2@a:1,b:2/runs?tls=true"),
            "mongodb://a:1,b:2/runs");
  for (const char* uri : {"mongodb://ann:hun@ter2@a/runs", "mongodb://ann:hun/ter2@a/runs",
                          "postgres://ann:hunter2@a"}) {
    const absl::Status status = DescribeStore(uri).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << uri;
    EXPECT_THAT(status.message(), testing::Not(testing::HasSubstr("ter2")));
  }
}

TEST(EnginesTest, UnknownSchemeIsRefusedAndIsNotTakenForAFolder) {
  EXPECT_THAT(OpenStore("runs.db", testing::TempDir()),
              FailsWith(absl::StatusCode::kInvalidArgument, "mongodb:// or mongodb+srv://"));
}

}  // namespace
}  // namespace outfeed
