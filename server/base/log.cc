#include "server/base/log.h"

#include <chrono>
#include <memory>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace outfeed {
namespace {

constexpr char kTextPattern[] = "%Y-%m-%dT%H:%M:%S.%eZ %l %v";
constexpr char kJsonPattern[] = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":"%v"})";

LogFormat log_format = LogFormat::kText;

spdlog::logger& Logger() {
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger("outfeed", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern(kTextPattern, spdlog::pattern_time_type::utc);
    return made;
  }();
  return *logger;
}

void Log(spdlog::level::level_enum level, std::string_view message) {
  const Escapes escapes = log_format == LogFormat::kJson ? Escapes::kJson : Escapes::kLog;
  Logger().log(level, spdlog::string_view_t(Printable(message, escapes)));
}

// gRPC and protobuf log through abseil, and mostly about what a peer sent.
class LibrarySink : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() == absl::LogSeverity::kInfo || !throttle_.Allows()) return;
    LogWarning(absl::StrCat(entry.source_basename(), ": ", entry.text_message()));
  }

 private:
  LogThrottle throttle_;
};

}  // namespace

void ConfigureLog(LogFormat format, LogLevel least) {
  log_format = format;
  Logger().set_pattern(format == LogFormat::kJson ? kJsonPattern : kTextPattern,
                       spdlog::pattern_time_type::utc);
  if (least == LogLevel::kWarning) Logger().set_level(spdlog::level::warn);
  if (least == LogLevel::kError) Logger().set_level(spdlog::level::err);

  static absl::NoDestructor<LibrarySink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink.get());
}

void LogInfo(std::string_view message) { Log(spdlog::level::info, message); }
void LogWarning(std::string_view message) { Log(spdlog::level::warn, message); }
void LogError(std::string_view message) { Log(spdlog::level::err, message); }

bool LogThrottle::Allows() {
  const int64_t second =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
  return last_second_.exchange(second) != second;
}

}  // namespace outfeed
