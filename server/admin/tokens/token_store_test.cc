#include "server/admin/tokens/token_store.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/admin/tokens/secret.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

class TokenStoreTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(tokens_.Secure());
    ASSERT_OK(tokens_.SetAdmin("outfeed_first", /*replace=*/false));
  }

  absl::StatusOr<v1::AccessToken> Create(const Grant& caller, const std::string& name,
                                         const std::vector<std::string>& projects,
                                         uint64_t lifetime_ms = 0) {
    v1::CreateTokenRequest request;
    request.set_name(name);
    request.set_role(v1::ACCESS_ROLE_ADMIN);
    request.mutable_projects()->Assign(projects.begin(), projects.end());
    request.set_lifetime_ms(lifetime_ms);
    return tokens_.Create(caller, request, "outfeed_secret_of_" + name);
  }

  const Grant admin_ = {TokenStore::kAdminName, Role::kAdmin};
  const Grant lead_ = {"lead", Role::kAdmin, {"speech"}};
  MemoryStore store_;
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  TokenStore tokens_{store_, [this] { return now_; }};
};

TEST_F(TokenStoreTest, TokenReachesNoFurtherAndLastsNoLongerThanItsMaker) {
  ASSERT_OK(Create(admin_, "lead", {"speech"}, 5000));
  EXPECT_TRUE(absl::IsPermissionDenied(Create(lead_, "wide", {}).status()));
  EXPECT_TRUE(absl::IsPermissionDenied(Create(lead_, "other", {"speech", "vision"}).status()));
  ASSERT_OK_AND_ASSIGN(const v1::AccessToken job, Create(lead_, "job", {"speech"}));
  EXPECT_EQ(job.expire_time_ms(), 1'800'000'005'000);

  v1::ListTokensResponse listed;
  ASSERT_OK(tokens_.List(lead_, listed));
  EXPECT_EQ(listed.tokens_size(), 2);
}

TEST_F(TokenStoreTest, RevokingTakesTheTokensThatDescendFromItUnlessTheyAreKept) {
  ASSERT_OK(Create(admin_, "lead", {}));
  for (const auto& [maker, name] :
       {std::pair("lead", "a"), {"lead", "b"}, {"a", "a1"}, {"b", "b1"}, {"admin", "other"}}) {
    ASSERT_OK(Create({maker, Role::kAdmin}, name, {}));
  }
  EXPECT_THAT(tokens_.Revoke(admin_, "lead", {"other"}).status(),
              FailsWith(absl::StatusCode::kInvalidArgument, "nothing was revoked"));
  EXPECT_THAT(*tokens_.Revoke(admin_, "lead", {"b"}), testing::ElementsAre("a", "a1"));

  now_ += absl::Milliseconds(1);
  ASSERT_OK(Create(admin_, "lead", {}));
  EXPECT_THAT(*tokens_.Revoke(admin_, "lead", {}), testing::IsEmpty());
  EXPECT_THAT(*tokens_.Revoke(admin_, "b", {}), testing::ElementsAre("b1"));
  EXPECT_THAT(tokens_.Revoke(admin_, "admin", {}).status(),
              FailsWith(absl::StatusCode::kFailedPrecondition, "--keep"));
  EXPECT_THAT(*tokens_.Revoke(admin_, "admin", {"other"}), testing::IsEmpty());
}

TEST_F(TokenStoreTest, NoTokenGetsAwayFromTheOneThatAnswersForIt) {
  const auto as = [](const char* name) { return Grant{name, Role::kAdmin, {"p"}}; };
  ASSERT_OK(Create(admin_, "lead", {"p"}));
  ASSERT_OK(Create(as("lead"), "middle", {"p"}));
  ASSERT_OK(Create(as("middle"), "leaf", {"p"}));
  for (const char* caller : {"lead", "leaf"}) {
    EXPECT_THAT(tokens_.Revoke(as(caller), "lead", {"leaf"}).status(),
                FailsWith(absl::StatusCode::kPermissionDenied, "cannot choose"));
  }
  EXPECT_THAT(*tokens_.Revoke(as("lead"), "middle", {"leaf"}), testing::IsEmpty());
  EXPECT_THAT(*tokens_.Revoke(admin_, "lead", {}), testing::ElementsAre("leaf"));
}

TEST_F(TokenStoreTest, StoreHoldsOnlyTheDigestOfASecret) {
  ASSERT_OK(Create(admin_, "lead", {}));
  const std::string stored = ReadAccessRecord(store_)->SerializeAsString();
  EXPECT_THAT(stored, testing::HasSubstr(DigestOf("outfeed_secret_of_lead")));
  EXPECT_THAT(stored, testing::Not(testing::HasSubstr("secret_of")));
}

}  // namespace
}  // namespace outfeed
