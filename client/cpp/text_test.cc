#include "client/cpp/text.h"

#include <cstdint>
#include <limits>
#include <random>
#include <string>

#include "client/cpp/endpoint.h"
#include "client/cpp/json.h"
#include "status/test_macros.h"
#include "utf8_validity.h"

namespace outfeed {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(TextTest, AgreesWithProtobufOnWhatIsUtf8) {
  constexpr uint8_t kEdges[] = {0x00, 0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0,
                                0xc1, 0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff};
  std::seed_seq seed = {3};
  std::mt19937 random(seed);
  for (int i = 0; i < 200'000; ++i) {
    std::string text(1 + random() % 5, '\0');
    for (char& byte : text) byte = static_cast<char>(kEdges[random() % std::size(kEdges)]);
    ASSERT_EQ(IsUtf8(text), utf8_range::IsStructurallyValid(text)) << Printable(text);
    ASSERT_TRUE(utf8_range::IsStructurallyValid(ToUtf8(text, 4) + Printable(text)));
  }
}

TEST(TextTest, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(Printable("a\n\x1b[2J\xff\xc2\x9b损失"), R"(a\n\x1b[2J\xff\u009b损失)");
  EXPECT_EQ(Quoted(std::string(300, 'x')), "\"" + std::string(200, 'x') + "...\"");
  EXPECT_EQ(ToUtf8("损失", 5), "损");
}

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
            R"("\"\\\u000a\ufffd"])");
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
