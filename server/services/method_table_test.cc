#include "server/services/method_table.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "outfeed/v1/run.pb.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

// It is aborted `*aborts` times, after it has begun its answer.
absl::Status ListOneRun(int* const& aborts, const Call&, const v1::ListRunsRequest&,
                        v1::ListRunsResponse& response) {
  response.add_runs();
  return (*aborts)-- > 0 ? absl::AbortedError("a blob is missing") : absl::OkStatus();
}

TEST(MethodTableTest, AbortedMethodStartsAfreshButNotForEver) {
  WorkPool pool({"test"});
  int aborts = 2;
  int* const parts = &aborts;
  MethodTable table;
  const Method& method = table.Add(pool, parts, ListOneRun);
  EXPECT_EQ(method.descriptor->full_name(), "outfeed.v1.RunService.ListRuns");
  v1::ListRunsResponse response;
  EXPECT_OK(method.handle(Call(), v1::ListRunsRequest(), response));
  EXPECT_EQ(response.runs_size(), 1);
  aborts = 1000;
  EXPECT_THAT(method.handle(Call(), v1::ListRunsRequest(), response),
              FailsWith(absl::StatusCode::kDataLoss, "a blob is missing"));
}

TEST(MethodTableTest, QueryThatLosesManyRacesWithSealingStillAnswersUnlessItsCallerLeaves) {
  v1::ListRunsResponse response;
  Call call;
  int generation = 0;
  const auto query = [&] {
    return ++generation % 50 == 0 ? absl::OkStatus()
                                  : absl::AbortedError(absl::StrCat("generation ", generation));
  };
  EXPECT_OK(RetryIfAborted(call, response, query));
  call.Cancel();
  EXPECT_TRUE(absl::IsCancelled(RetryIfAborted(call, response, query)));
}

}  // namespace
}  // namespace outfeed
