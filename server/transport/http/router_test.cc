#include "server/transport/http/router.h"

#include <map>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "outfeed/v1/run.pb.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

struct FakeRequest : HttpRequest {
  std::string Header(const std::string& name) const override {
    return headers.contains(name) ? headers.at(name) : "";
  }
  std::string Parameter(const std::string&) const override { return ""; }
  std::string Peer() const override { return "127.0.0.1"; }
  Credentials Connection() const override { return {}; }
  bool CallerGone() const override { return false; }
  absl::StatusOr<std::string> ReadBody(size_t) const override { return body; }

  std::map<std::string, std::string> headers = {{"Host", "localhost:7412"},
                                                {"Content-Type", "application/json"}};
  std::string body;
};

class RouterTest : public testing::Test {
 protected:
  void SetUp() override {
    const auto get = [](const Call&, const v1::GetRunRequest& request,
                        v1::GetRunResponse& response) {
      response.mutable_run()->set_name(request.run());
      return request.run().empty() ? absl::NotFoundError("no such run") : absl::OkStatus();
    };
    table_.AddUnary<v1::GetRunRequest, v1::GetRunResponse>(pool_, get).OnRuns(Role::kRead);
    ASSERT_OK(authenticator_.Reload());
  }

  HttpReply Serve(std::string_view method, std::string_view path) {
    const TransportParts parts = {table_, authenticator_, nullptr,
                                  [] { return absl::UnavailableError("not yet"); }};
    return Router(parts, 7411, nullptr, /*loopback=*/true).Serve(method, path, request_);
  }

  const std::string get_run_ = std::string(kMethodPathPrefix) + "GetRun";
  WorkPool pool_{{"test"}};
  MethodTable table_;
  Authenticator authenticator_{nullptr, Audience::kAnyone, {}, Clock()};
  FakeRequest request_;
};

TEST_F(RouterTest, MethodTakesAndGivesJsonAndItsErrorsHaveHttpStatuses) {
  request_.body = R"({"run": "p/r"})";
  const HttpReply reply = Serve("POST", get_run_);
  EXPECT_EQ(reply.status, 200);
  EXPECT_THAT(reply.body, testing::HasSubstr(R"("name":"p/r")"));
  EXPECT_EQ(Serve("GET", get_run_).status, 405);
  EXPECT_EQ(Serve("POST", get_run_ + "s").status, 404);
  request_.body = "{}";
  EXPECT_EQ(Serve("POST", get_run_).status, 404);
  request_.body = "{";
  EXPECT_EQ(Serve("POST", get_run_).status, 400);
}

TEST_F(RouterTest, ServerThatIsNotReadyIsStillAlive) {
  EXPECT_EQ(Serve("HEAD", "/healthz").status, 200);
  EXPECT_EQ(Serve("GET", "/readyz").status, 503);
}

TEST_F(RouterTest, PagesOfOtherSitesAreRefused) {
  request_.headers["Origin"] = "http://localhost:7412";
  EXPECT_EQ(Serve("GET", "/api").status, 200);
  request_.headers["Origin"] = "http://example.org";
  EXPECT_EQ(Serve("GET", "/api").status, 403);
  request_.headers["Host"] = "example.org";
  EXPECT_EQ(Serve("GET", "/api").status, 403);
}

}  // namespace
}  // namespace outfeed
