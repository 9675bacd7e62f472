#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cwchar>

#include "client/cpp/text.h"

namespace outfeed::cli {
namespace {

// The user's own locale may know only ASCII, while all that is printed here is UTF-8.
int CharacterWidth(char32_t character) {
  static const locale_t utf8 = [] {
    const locale_t neutral = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return neutral != nullptr ? neutral : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
  }();
  const locale_t previous = uselocale(utf8);
  const int width = wcwidth(static_cast<wchar_t>(character));
  uselocale(previous);
  return width < 0 ? 1 : width;
}

}  // namespace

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

size_t DisplayWidth(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const char32_t character = ConsumeCharacter(text).value_or(U'?');
    width += character < 0x80 ? 1 : CharacterWidth(character);
  }
  return width;
}

int TerminalColumns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 100;
}

}  // namespace outfeed::cli
