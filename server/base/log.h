// The server's own log, on standard error. Any thread may write to it. A message is always one
// line, in which nothing can steer a terminal, so it may quote users' text.

#ifndef OUTFEED_SERVER_BASE_LOG_H_
#define OUTFEED_SERVER_BASE_LOG_H_

#include <atomic>
#include <cstdint>
#include <string_view>

namespace outfeed {

enum class LogFormat { kText, kJson };
enum class LogLevel { kInfo, kWarning, kError };

// Call it before starting any thread. From then on the libraries' warnings go to this log too.
void ConfigureLog(LogFormat format, LogLevel least);

void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

// For a message that callers can provoke, so that they cannot fill the disk.
class LogThrottle {
 public:
  // True at most once a second.
  bool Allows();

 private:
  std::atomic<int64_t> last_second_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_LOG_H_
