#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/admin/tokens/secret.h"
#include "server/admin/tokens/token_store.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "server/testing/memory_store.h"
#include "server/transport/auth/authenticator.h"
#include "server/transport/auth/dispatch.h"
#include "server/transport/auth/server_tls.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using absl::StatusCode;

constexpr char kAdmin[] = "outfeed_admin";
const Access kAnyToken = {Access::Scope::kOwnProjects, Role::kRead};

class SharedStore : public MemoryStore {
 public:
  bool shared() const override { return true; }
};

// The tokens are changed as if by another server of the store.
class AuthenticatorTest : public testing::Test {
 protected:
  void Secure() {
    ASSERT_OK(token_store_.Secure());
    ASSERT_OK(token_store_.SetAdmin(kAdmin, /*replace=*/false));
    ASSERT_OK(authenticator_.Reload());
  }

  // Its secret is its name.
  void Create(const std::string& name, absl::Duration lifetime = absl::ZeroDuration()) {
    v1::CreateTokenRequest request;
    request.set_name(name);
    request.set_role(v1::ACCESS_ROLE_WRITE);
    request.set_lifetime_ms(absl::ToInt64Milliseconds(lifetime));
    ASSERT_OK(token_store_.Create(admin_, request, name));
  }

  absl::StatusOr<std::shared_ptr<void>> Open(const std::string& token) {
    OUTFEED_ASSIGN_OR_RETURN(const Caller caller, authenticator_.Admit({token}, kAnyToken));
    return authenticator_.HoldStream(
        caller, [this, token](const absl::Status&) { ended_.push_back(token); });
  }

  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  const Clock clock_ = [this] { return now_; };
  const Grant admin_ = {TokenStore::kAdminName, Role::kAdmin};
  SharedStore store_;
  TokenStore token_store_{store_, clock_};
  Authenticator authenticator_{&store_, Audience::kAnyone, {.in_all = 3, .per_token = 2}, clock_};
  std::vector<std::string> ended_;
};

TEST_F(AuthenticatorTest, AMethodThatDeclaresNothingIsClosedEvenToAnAdmin) {
  Secure();
  EXPECT_THAT(authenticator_.Admit({kAdmin}, Method().access).status(),
              FailsWith(StatusCode::kPermissionDenied, "nobody may"));
}

TEST_F(AuthenticatorTest, ADeclarationMustNameTextInTheRequest) {
  WorkPool pool({"test"});
  for (const char* field : {"projects", "run", "role", "name.more"}) {
    MethodTable table;
    table
        .AddUnary<v1::CreateTokenRequest, v1::CreateTokenResponse>(
            pool, [](auto&, auto&, auto&) { return absl::OkStatus(); })
        .OnRuns(Role::kRead, {field});
    EXPECT_EQ(CheckDeclarations(table).ok(), field == std::string("projects")) << field;
  }
}

TEST_F(AuthenticatorTest, SecuringTheStoreEndsStreamsThatHadNoToken) {
  ASSERT_OK(authenticator_.Reload());
  ASSERT_OK_AND_ASSIGN(const auto stream, Open(""));
  Secure();
  EXPECT_THAT(ended_, testing::ElementsAre(""));
  EXPECT_THAT(Open("").status(), FailsWith(StatusCode::kUnauthenticated, "no token"));
}

TEST_F(AuthenticatorTest, RevocationAndExpiryEndOnlyThatTokensStreams) {
  Secure();
  Create("revoked");
  Create("brief", absl::Hours(1));
  ASSERT_OK(authenticator_.Reload());
  auto revoked = Open("revoked");
  const auto brief = Open("brief");
  const auto lasting = Open(kAdmin);
  ASSERT_OK(token_store_.Revoke(admin_, "revoked", {}));
  now_ += absl::Minutes(59);
  ASSERT_OK(authenticator_.Reload());
  revoked = nullptr;
  EXPECT_THAT(ended_, testing::ElementsAre("revoked"));

  now_ += absl::Minutes(1);
  EXPECT_THAT(Open("brief").status(), FailsWith(StatusCode::kUnauthenticated, "expired at 2027-"));
  ASSERT_OK(authenticator_.Reload());
  EXPECT_THAT(ended_, testing::ElementsAre("revoked", "brief"));
}

TEST_F(AuthenticatorTest, AStaleCopyAsksForAnotherTryRatherThanRefuseANewToken) {
  Secure();
  Create("new");
  now_ += kMaxTokenStaleness + absl::Milliseconds(1);
  EXPECT_THAT(Open("new").status(), FailsWith(StatusCode::kUnavailable, "try again"));
  ASSERT_OK(Open(kAdmin));
  ASSERT_OK(authenticator_.Reload());
  ASSERT_OK(Open("new"));
  EXPECT_THAT(Open("guess").status(), FailsWith(StatusCode::kUnauthenticated, "unknown"));
}

TEST_F(AuthenticatorTest, OneTokenCannotTakeEveryStream) {
  Secure();
  Create("greedy");
  ASSERT_OK(authenticator_.Reload());
  std::vector held = {Open("greedy"), Open("greedy")};
  EXPECT_THAT(Open("greedy").status(), FailsWith(StatusCode::kResourceExhausted, "limit of 2"));
  ASSERT_OK_AND_ASSIGN(const auto other, Open(kAdmin));
  EXPECT_THAT(Open(kAdmin).status(), FailsWith(StatusCode::kResourceExhausted, "limit of 3"));
  held.pop_back();
  ASSERT_OK(Open("greedy"));
}

TEST_F(AuthenticatorTest, AnEmptiedRecordDoesNotOpenTheServer) {
  ASSERT_OK(store_.CompareAndSet(kCatalogPartition, Key(kAccessTag), std::nullopt, ""));
  EXPECT_THAT(authenticator_.Reload(), FailsWith(StatusCode::kDataLoss, "tokens"));
}

TEST_F(AuthenticatorTest, ASecondServerKeepsTheFirstOnesAuthorityAndAdmin) {
  Secure();
  const std::string before = ReadAccessRecord(store_)->SerializeAsString();
  ASSERT_OK(token_store_.Secure());
  EXPECT_FALSE(*token_store_.SetAdmin("outfeed_second", /*replace=*/false));
  EXPECT_EQ(ReadAccessRecord(store_)->SerializeAsString(), before);
}

TEST(OwnUserTest, ACallerWhoseSocketCannotBeFoundIsNotServed) {
  Authenticator authenticator(nullptr, Audience::kOwnUser, {}, Clock());
  EXPECT_THAT(authenticator.Admit({"", {"127.0.0.1", 1}, {"127.0.0.1", 2}}, kAnyToken).status(),
              FailsWith(StatusCode::kUnavailable, "cannot tell who calls"));
}

TEST(ServerTlsTest, ItsOwnCertificateIsRenewedLongBeforeItExpires) {
  absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  ASSERT_OK_AND_ASSIGN(const KeyPair authority, NewAuthority(now));
  ASSERT_OK_AND_ASSIGN(const auto tls,
                       ServerTls::Load({.authority = authority}, [&] { return now; }));
  const auto first = tls->material();
  ASSERT_OK(tls->Refresh());
  EXPECT_EQ(tls->material(), first);
  for (int week = 0; week < 110; ++week) {
    now += absl::Hours(7 * 24);
    ASSERT_OK(tls->Refresh());
    EXPECT_GT(*ExpiryOf(tls->material()->pair.certificates), now + absl::Hours(300 * 24));
  }
}

}  // namespace
}  // namespace outfeed
