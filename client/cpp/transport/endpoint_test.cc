#include "client/cpp/transport/endpoint.h"

#include "status/test_macros.h"

namespace outfeed {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(EndpointTest, TakesOnlyHostAndPort) {
  for (const char* bad : {"host", ":1", "host:0", "host:65536", "host:+1", "http://host:1", "::1:1",
                          "a:1,", "a:1,b"}) {
    EXPECT_THAT(Endpoint::Resolve(bad, ""), FailsWith(kInvalid, "HOST:PORT")) << bad;
  }
  EXPECT_THAT(Endpoint::Resolve("host:1", "two\nlines"), FailsWith(kInvalid, "token"));
  EXPECT_OK(Endpoint::Resolve("a:1, [::1]:2,10.0.0.1:3", ""));
  EXPECT_EQ(Endpoint::Resolve("host:1", "secret\n")->token, "secret");
}

TEST(EndpointTest, KnowsLoopback) {
  for (const char* server : {"127.0.0.1:1", "127.9.9.9:1", "LocalHost:1", "[::1]:1"}) {
    EXPECT_TRUE(Endpoint::Resolve(server, "")->IsLoopback()) << server;
  }
  EXPECT_FALSE(Endpoint::Resolve("127.example.org:1", "")->IsLoopback());
}

}  // namespace
}  // namespace outfeed
