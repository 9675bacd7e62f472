#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "client/cli/command.h"
#include "status/test_macros.h"

namespace outfeed::cli {
namespace {

class CommandLineTest : public testing::Test {
 protected:
  absl::StatusOr<std::optional<size_t>> Parse(std::vector<const char*> words) {
    words.insert(words.begin(), "outfeed");
    const Usage program = {.name = "outfeed", .parameters = {Flag("--json", "", json_)}};
    const Usage commands[] = {
        {.name = "runs"},
        {.name = "history",
         .parameters = {Argument("RUN", "", Into(run_)),
                        Option("-n,--last", "N", "", Into(last_, 1, 9)),
                        Option("--tag", "TAG", "", Into(tags_)).Repeated().Excludes("--last"),
                        EncodingOption(encoding_)}}};
    return ParseCommandLine(program, "1.0", commands, words);
  }

  bool json_ = false;
  std::string run_;
  std::optional<int> last_;
  std::vector<std::string> tags_;
  TextEncoding encoding_;
};

TEST_F(CommandLineTest, SetsTheParametersOfTheCommandThatIsNamed) {
  EXPECT_EQ(*Parse({"history", "--tag", "x", "a/b", "--tag=y", "--encoding", "cp1252"}), 1);
  EXPECT_EQ(run_, "a/b");
  EXPECT_THAT(tags_, testing::ElementsAre("x", "y"));
  EXPECT_EQ(encoding_.name, "cp1252");
  EXPECT_EQ(last_, std::nullopt);
}

TEST_F(CommandLineTest, TheProgramsOptionsGoBeforeOrAfterTheCommand) {
  for (const auto& words : {std::vector{"--json", "runs"}, std::vector{"runs", "--json"}}) {
    json_ = false;
    EXPECT_EQ(*Parse(words), 0);
    EXPECT_TRUE(json_);
  }
}

TEST_F(CommandLineTest, WrongUsageNamesTheCauseAndTheHelp) {
  const std::pair<std::vector<const char*>, const char*> cases[] = {
      {{}, "a command is required; see `outfeed --help`"},
      {{"histroy"}, "there is no command \"histroy\""},
      {{"history"}, "RUN is required; see `outfeed history --help`"},
      {{"history", "a/\xff"}, R"("a/\xff" is not UTF-8)"},
      {{"history", "a/b", "-n", "10"}, "\"10\" is not a whole number from 1 to 9"},
      {{"history", "a/b", "-n", "1", "--tag", "x"}, "excludes"},
      {{"history", "a/b", "--encoding", "klingon"}, "\"klingon\" is not an encoding"},
  };
  for (const auto& [words, cause] : cases) {
    const absl::Status status = Parse(words).status();
    EXPECT_TRUE(IsUsageError(status)) << cause;
    EXPECT_THAT(status.message(), testing::HasSubstr(cause));
  }
}

TEST(SetterTest, ATimeIsADateOrADurationAgo) {
  absl::Time time;
  ASSERT_OK(Into(time)("2026-01-31T13:00+01:00"));
  EXPECT_EQ(absl::ToUnixSeconds(time), 1'769'860'800);
  const absl::Time before = absl::Now();
  ASSERT_OK(Into(time)("15m"));
  EXPECT_GE(time + absl::Minutes(15), before);
  EXPECT_LE(time + absl::Minutes(15), absl::Now());
  EXPECT_FALSE(Into(time)("01/02/2026").ok());
}

TEST(SetterTest, ADurationIsPositiveAndInSecondsByDefault) {
  absl::Duration duration;
  ASSERT_OK(Into(duration)("1.5"));
  EXPECT_EQ(duration, absl::Milliseconds(1500));
  for (const char* word : {"0", "-1s", "soon"}) EXPECT_FALSE(Into(duration)(word).ok()) << word;
}

}  // namespace
}  // namespace outfeed::cli
