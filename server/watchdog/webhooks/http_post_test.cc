#include "server/watchdog/webhooks/http_post.h"

#include <cstdlib>

#include "server/watchdog/testing/http_receiver.h"
#include "status/test_macros.h"

namespace outfeed::watchdog {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

absl::StatusOr<HttpAnswer> PostTo(const std::string& url) {
  return PostJson(HttpTarget::Parse(url).value(), "{}");
}

TEST(HttpTargetTest, OriginHoldsNoSecret) {
  const std::tuple<const char*, const char*, bool> cases[] = {
      {"https://hooks.example/secret", "https://hooks.example", false},
      {"http://127.example:8080?secret", "http://127.example:8080", false},
      {"http://127.0.0.9#secret", "http://127.0.0.9", true},
      {"http://localhost:1/secret", "http://localhost:1", true},
      {"http://[::1]:99/a///secret", "http://[::1]:99", true}};
  for (const auto& [url, origin, is_loopback] : cases) {
    ASSERT_OK_AND_ASSIGN(const HttpTarget target, HttpTarget::Parse(url));
    EXPECT_EQ(target.origin, origin);
    EXPECT_EQ(target.is_loopback, is_loopback) << url;
  }
}

TEST(HttpTargetTest, WrongUrlIsRefusedWithoutBeingRepeated) {
  const std::pair<const char*, const char*> cases[] = {
      {"file:///secret", "must begin with http"},  {"http://host/a secret", "percent-encode"},
      {"http://me:secret@host/", "user name"},     {"http:///secret", "needs a host"},
      {"http://:80/secret", "needs a host"},       {"http://", "needs a host"},
      {"http://host:0/secret", "from 1 to 65535"}, {"http://host:65536/secret", "from 1 to 65535"}};
  for (const auto& [url, complaint] : cases) {
    EXPECT_THAT(HttpTarget::Parse(url).status().message(),
                AllOf(HasSubstr(complaint), ::testing::Not(HasSubstr("secret"))))
        << url;
  }
}

TEST(PostJsonTest, PathHeadersAndBodyArriveAsTheyWereGiven) {
  HttpReceiver receiver({"429 Busy\r\nRetry-After: 7"});
  ASSERT_OK_AND_ASSIGN(HttpTarget target,
                       HttpTarget::Parse(receiver.Url("/a/../b%2F?sig=a%2B#top")));
  target.headers = {{"Authorization", "Bearer x"}, {"Empty", ""}};
  ASSERT_OK_AND_ASSIGN(const HttpAnswer answer, PostJson(target, R"({"a": 1})"));
  EXPECT_EQ(answer.status, 429);
  EXPECT_EQ(answer.retry_after, absl::Seconds(7));
  EXPECT_THAT(
      receiver.requests(),
      ElementsAre(AllOf(StartsWith("POST /a/../b%2F?sig=a%2B HTTP/1.1\r\n"),
                        HasSubstr("\r\nAuthorization: Bearer x\r\n"), HasSubstr("\r\nEmpty:\r\n"),
                        HasSubstr("\r\nContent-Type: application/json\r\n"),
                        EndsWith("\r\n\r\n{\"a\": 1}"))));
}

TEST(PostJsonTest, RedirectIsNotFollowed) {
  HttpReceiver receiver({"307 Moved\r\nLocation: /elsewhere", "200 OK"});
  EXPECT_EQ(PostTo(receiver.Url("/")).value().status, 307);
  EXPECT_EQ(receiver.requests().size(), 1);
}

TEST(PostJsonTest, ReceiverThatHangsUpIsUnavailable) {
  HttpReceiver receiver({});
  const absl::Status status = PostTo(receiver.Url("/secret")).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kUnavailable);
  EXPECT_THAT(status.message(), ::testing::Not(HasSubstr("secret")));
}

// The address 0.0.0.0 is not taken for loopback, and yet leads to the test's own receiver.
TEST(PostJsonTest, ProxyOfTheEnvironmentIsUsedForAllButLoopback) {
  HttpReceiver proxy({"202 Accepted"});
  HttpReceiver receiver({"200 OK", "200 OK"});
  setenv("http_proxy", proxy.Url("").c_str(), 1);
  setenv("no_proxy", "unrelated.example", 1);
  EXPECT_EQ(PostTo(receiver.Url("/")).value().status, 200);
  EXPECT_EQ(PostTo(receiver.Url("/hook", "0.0.0.0")).value().status, 202);
  unsetenv("http_proxy");
  unsetenv("no_proxy");
  EXPECT_THAT(proxy.requests(),
              ElementsAre(StartsWith("POST " + receiver.Url("/hook", "0.0.0.0"))));
}

}  // namespace
}  // namespace outfeed::watchdog
