#include "client/cli/output/progress.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/output/terminal.h"

namespace outfeed::cli {
namespace {

std::atomic<bool> interrupted = false;

absl::Duration Interval(bool at_terminal) {
  return at_terminal ? absl::Milliseconds(200) : absl::Seconds(10);
}

}  // namespace

void CatchInterruptions() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool WasInterrupted() { return interrupted; }

ProgressLine::ProgressLine()
    : at_terminal_(isatty(STDERR_FILENO) != 0), next_(absl::Now() + Interval(at_terminal_)) {}

void ProgressLine::Show(absl::FunctionRef<std::string()> text) {
  if (absl::Now() < next_) return;
  next_ = absl::Now() + Interval(at_terminal_);
  const std::string before = std::exchange(shown_, text());
  if (shown_ == before) return;
  if (!at_terminal_) return PrintNotice(shown_);
  std::fprintf(stderr, "\r%s\x1b[K", shown_.c_str());
}

void ProgressLine::Clear() {
  if (at_terminal_ && !std::exchange(shown_, "").empty()) std::fputs("\r\x1b[K", stderr);
}

std::string Counted(uint64_t count, std::string_view singular, std::string_view plural) {
  std::string digits = absl::StrCat(count);
  for (int at = static_cast<int>(digits.size()) - 3; at > 0; at -= 3) digits.insert(at, ",");
  if (count == 1) return absl::StrCat(digits, " ", singular);
  return absl::StrCat(digits, " ",
                      plural.empty() ? absl::StrCat(singular, "s") : std::string(plural));
}

}  // namespace outfeed::cli
