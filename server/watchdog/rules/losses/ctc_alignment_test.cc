#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

TEST(CtcAlignmentTest, ManySamplesMustBeTooShort) {
  EXPECT_THAT(RuleTester("ctc_alignment").Audits("ctc {samples: 8 too_short: 2}").Causes(),
              ElementsAre("ctc_too_short@20"));
  EXPECT_THAT(RuleTester("ctc_alignment").Audits("ctc {samples: 64 too_short: 2}").Causes(),
              IsEmpty());
}

TEST(CtcAlignmentTest, BlanksAreUsualAtFirstUnlessNothingElseIsEmitted) {
  constexpr char kBeginner[] = "ctc {samples: 8 blank_share: 1 emitted_per_label: 1}";
  EXPECT_THAT(RuleTester("ctc_alignment").Audits(kBeginner, 0, 2100).Causes(),
              ElementsAre("ctc_blanks@2020"));
  EXPECT_THAT(RuleTester("ctc_alignment")
                  .Audits("ctc {samples: 8 blank_share: 1 emitted_per_label: 0.01}")
                  .Causes(),
              ElementsAre("ctc_blanks@20"));
}

}  // namespace
}  // namespace outfeed::watchdog
