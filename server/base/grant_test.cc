#include "server/base/grant.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

TEST(GrantTest, CoversItsProjectsAndNoneThatOnlyBeginsAlike) {
  const Grant grant = {"job", Role::kWrite, {"asr", "speech"}};
  for (const char* name : {"speech", "speech/a", "asr/speech2/a"}) EXPECT_TRUE(grant.Covers(name));
  for (const char* name : {"speech2/a", "spee", "x/speech", ""}) EXPECT_FALSE(grant.Covers(name));
  EXPECT_THAT(grant.CheckCoversAll(),
              FailsWith(absl::StatusCode::kPermissionDenied, "asr, speech"));
  EXPECT_THAT(grant.CheckCovers("secret/run").message(),
              testing::Not(testing::HasSubstr("secret")));
}

TEST(GrantTest, RoleAllowsTheOnesBelowIt) {
  const Grant grant = {"job", Role::kWrite};
  EXPECT_OK(grant.CheckRole(Role::kRead));
  EXPECT_OK(grant.CheckRole(Role::kWrite));
  EXPECT_THAT(grant.CheckRole(Role::kAdmin),
              FailsWith(absl::StatusCode::kPermissionDenied, "admin"));
}

}  // namespace
}  // namespace outfeed
