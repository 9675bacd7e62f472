#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(MisusedLossTest, TheFunctionTellsWhichMistakeItIs) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(function: "cross_entropy" after: "softmax")", "applied_twice@10"},
      {R"(function: "nll_loss" after: "softmax")", "missing_logarithm@10"},
      {R"(function: "mse_loss" input_shape: [8, 1] target_shape: 8)", "broadcast_loss@10"}};
  for (const auto& [loss, cause] : cases) {
    EXPECT_THAT(
        RuleTester("misused_loss").Audits(absl::StrCat("misused_loss {", loss, "}")).Causes(),
        ElementsAre(cause));
  }
}

}  // namespace
}  // namespace outfeed::watchdog
