// The server's own log, on standard error. Any thread may write to it. Control characters are
// escaped, so a message may quote users' text.

#ifndef OUTFEED_SERVER_LOG_LOG_H_
#define OUTFEED_SERVER_LOG_LOG_H_

#include <string_view>

namespace outfeed {

void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_LOG_LOG_H_
