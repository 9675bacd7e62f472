#include "server/store/mongo/prober.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/testing/manual_clock.h"
#include "status/test_macros.h"

namespace outfeed::mongo {
namespace {

TEST(ProberTest, FollowsTheLastProbe) {
  ManualClock time;
  absl::Status answer;
  const Prober prober("db", [&] { return answer; }, time.clock());
  time.Advance(absl::Seconds(1));
  EXPECT_OK(prober.status());
  answer = absl::InternalError("no primary");
  EXPECT_OK(prober.status());
  time.Advance(absl::Seconds(1));
  EXPECT_THAT(prober.status(), FailsWith(absl::StatusCode::kUnavailable, "no primary"));
  answer = absl::OkStatus();
  time.Advance(absl::Seconds(1));
  EXPECT_OK(prober.status());
}

}  // namespace
}  // namespace outfeed::mongo
