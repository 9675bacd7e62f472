// exit() and std::terminate(), by which a program ends itself.

#ifndef OUTFEED_CLIENT_CPP_LOGGING_ENDINGS_EXITS_H_
#define OUTFEED_CLIENT_CPP_LOGGING_ENDINGS_EXITS_H_

#include <string>
#include <string_view>

namespace outfeed {

struct ExitReactions {
  void (*on_exit)(int status);
  // The previous terminate handler runs next.
  void (*on_terminate)(const std::string& why);
};

// For one call in a process.
void WatchExits(ExitReactions reactions);

// `what`, and the words of the exception that this thread is handling. There must be one.
std::string DescribeException(std::string_view what);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_ENDINGS_EXITS_H_
