#include "client/cli/output/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "formats/text/quote.h"

namespace outfeed::cli {

void PrintLine(std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
}

void PrintNotice(std::string_view message) {
  std::fflush(stdout);
  std::fprintf(stderr, "outfeed: %s\n", Printable(message).c_str());
}

absl::Status FlushOutput() {
  if (std::fflush(stdout) != 0) return absl::ErrnoToStatus(errno, "cannot write the output");
  return std::ferror(stdout) != 0 ? absl::DataLossError("cannot write the output")
                                  : absl::OkStatus();
}

int TerminalColumns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 100;
}

}  // namespace outfeed::cli
