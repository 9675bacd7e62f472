#include "client/cpp/transport/progress.h"

#include <memory>
#include <string>

#include "status/test_macros.h"

namespace outfeed {
namespace {

using ::testing::HasSubstr;

v1::IngestResponse Response(std::string_view run_id, uint64_t durable_number) {
  v1::IngestResponse response;
  response.set_run_id(run_id);
  response.set_durable_number(durable_number);
  return response;
}

TEST(ProgressTest, RunIdOutlastsLaterResponsesAndAStopDoesNot) {
  Progress progress;
  v1::IngestResponse first = Response("run", 2);
  first.mutable_stop()->set_reason("enough");
  first.add_notices("not worth saving");
  EXPECT_FALSE(progress.Update(first));
  EXPECT_EQ(progress.saved().stop().reason(), "enough");
  EXPECT_FALSE(progress.Update(Response("", 5)));
  EXPECT_EQ(progress.saved().SerializeAsString(), Response("run", 5).SerializeAsString());
  EXPECT_EQ(progress.MakeHello({}).run_id(), "run");
  EXPECT_FALSE(progress.SkipFor(1, {}));
}

TEST(ProgressTest, LowerNumberIsBlamedOnARestoreOrOnAnotherStore) {
  Progress restored(Response("run", 9)), replaced(Response("run", 9));
  EXPECT_TRUE(restored.Update(Response("run", 3)));
  EXPECT_TRUE(replaced.Update(Response("other", 0)));
  EXPECT_THAT(restored.SkipFor(4, {}).value().reason(), HasSubstr("back in time"));
  EXPECT_THAT(replaced.SkipFor(1, {}).value().reason(), HasSubstr("another store"));
}

TEST(ProgressTest, ServerIsBlamedOnlyForWhatItHadAndTheSpoolLacks) {
  Progress progress(Response("run", 9));
  progress.Update(Response("run", 3));
  EXPECT_EQ(progress.SkipFor(4, SkipOf(4, 6, "missing")).value().last_number(), 6);
  EXPECT_EQ(progress.SkipFor(4, SkipOf(4, 20, "missing")).value().last_number(), 9);
  EXPECT_FALSE(progress.SkipFor(4, std::make_shared<const std::string>("a batch")));
  EXPECT_FALSE(progress.SkipFor(10, SkipOf(10, 20, "missing")));
}

}  // namespace
}  // namespace outfeed
