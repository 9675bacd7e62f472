#include "client/cli/completion.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"

namespace outfeed::cli {
namespace {

using testing::ElementsAre;

std::vector<std::string> Offered(const std::vector<std::string>& words) {
  std::string server = "default", other;
  const Usage program = {.parameters = {Option("--server", "HOST:PORT", "Where", Into(server))}};
  const Usage commands[] = {
      {.name = "plot",
       .summary = "Draw",
       .parameters = {Argument("RUN", "", Into(other)), Argument("NAME", "", Into(other)),
                      Option("-s,--scale", "SCALE", "How", OneOf({"linear", "log"}, [](size_t) {})),
                      Option("--output", "FILE", "To", IntoPath(other))}},
      {.name = "sync",
       .summary = "Send",
       .parameters = {Argument("SPOOL_DIR", "", IntoPath(other))}}};
  return Completions(
      program, commands, words, [&](const std::string& run, const std::string& pattern) {
        return run.empty() ? std::vector<std::string>{"a/" + server, "a/\x1b[2J", "b/c"}
                           : std::vector<std::string>{"loss of " + run + " like " + pattern};
      });
}

TEST(CompletionTest, OffersCommandsAndOptionsWithTheirHelp) {
  EXPECT_THAT(Offered({""}), ElementsAre("words", "plot\tDraw", "sync\tSend"));
  EXPECT_THAT(Offered({"plot", "--s"}), ElementsAre("words", "--scale\tHow", "--server\tWhere"));
}

TEST(CompletionTest, OffersAnOptionsChoicesInEitherForm) {
  EXPECT_THAT(Offered({"plot", "-s", "l"}), ElementsAre("words", "linear", "log"));
  EXPECT_THAT(Offered({"plot", "--scale=lo"}), ElementsAre("words", "--scale=log"));
}

TEST(CompletionTest, LeavesFilesAndFoldersToTheShell) {
  EXPECT_THAT(Offered({"plot", "--output", ""}), ElementsAre("files"));
  EXPECT_THAT(Offered({"sync", ""}), ElementsAre("folders"));
}

TEST(CompletionTest, OffersOnlyPrintableRunsOfTheServerThatTheLineNames) {
  EXPECT_THAT(Offered({"plot", "--server", "there", "a/"}), ElementsAre("words", "a/there"));
}

TEST(CompletionTest, OffersTheSeriesOfTheRunThatTheLineNames) {
  EXPECT_THAT(Offered({"plot", "a/b", "--scale", "log", "lo"}),
              ElementsAre("words", "loss of a/b like lo*"));
}

}  // namespace
}  // namespace outfeed::cli
