#include "client/cpp/spool/quota.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace outfeed {

namespace {

constexpr char kQuotaCommand[] =
    R"sh(exec timeout -s KILL 2 quota --no-wrap --hide-device --filesystem-list "$(stat -c %m -- "$0")")sh";

void AskForQuota(const std::filesystem::path& folder, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {1, 2}) posix_spawn_file_actions_adddup2(&actions, output, stream);
  const char* words[] = {"sh", "-c", kQuotaCommand, folder.c_str(), nullptr};
  pid_t child = 0;
  if (posix_spawn(&child, "/bin/sh", &actions, nullptr, const_cast<char**>(words), environ) == 0) {
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  posix_spawn_file_actions_destroy(&actions);
}

}  // namespace

uint64_t LeftOfQuota(const std::filesystem::path& folder) {
  uint64_t left = UINT64_MAX;
  // Not a pipe, which a child that the job forks meanwhile would hold open.
  FILE* const answer = tmpfile();
  if (answer == nullptr) return left;
  AskForQuota(folder, fileno(answer));
  fseek(answer, 0, SEEK_SET);
  for (char line[256]; fgets(line, sizeof line, answer) != nullptr;) {
    // In KiB: what is in use, and the soft and hard limits.
    const std::vector<std::string> row =
        absl::StrSplit(line, absl::ByAnyChar(" *"), absl::SkipEmpty());
    uint64_t used = 0;
    if (row.size() < 3 || !absl::SimpleAtoi(row[0], &used)) continue;
    for (const std::string& text : {row[1], row[2]}) {
      if (uint64_t limit = 0; absl::SimpleAtoi(text, &limit) && limit > 0) {
        left = std::min(left, (limit - std::min(limit, used)) * 1024);
      }
    }
  }
  fclose(answer);
  return left;
}

}  // namespace outfeed
