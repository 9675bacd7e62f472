#include <cstdint>
#include <limits>
#include <string>

#include "client/cpp/transport/endpoint.h"
#include "client/cpp/base/json.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(JsonTest, WritesEveryKindOfValue) {
  EXPECT_EQ(Json::Array({{},
                         true,
                         0.1F,
                         -0.0,
                         std::numeric_limits<uint64_t>::max(),
                         std::numeric_limits<double>::quiet_NaN(),
                         -std::numeric_limits<double>::infinity(),
                         "\"\\\n\xff"})
                .text(),
            R"([null, true, 0.1, -0.0, 18446744073709551615, "NaN", "-Infinity", )"
            R"("\"\\\u000a)"
            "\ufffd\"]");
}

TEST(JsonTest, ParsingKeepsOrderAndWholeNumbers) {
  constexpr std::string_view kText = R"({"z": 9007199254740993, "a": {"b": [1.5, "\u009b"]}})";
  EXPECT_EQ(Json::Object(*Json::ParseObject(kText)).text(), kText);
  constexpr std::string_view kEmpties =
      R"({"a": [], "b": [{}, [[], null], {"c": true, "d": -1}], "": {}})";
  EXPECT_EQ(Json::Object(*Json::ParseObject(kEmpties)).text(), kEmpties);
  EXPECT_THAT(Json::ParseObject(R"({"a": 1} 2)"), FailsWith(kInvalid, "not a JSON object"));
  EXPECT_THAT(Json::ParseObject("[1]"), FailsWith(kInvalid, "not a JSON object"));
  EXPECT_THAT(Json::ParseObject("{\"a\":" + std::string(100'000, '[')),
              FailsWith(kInvalid, "nested"));
}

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
