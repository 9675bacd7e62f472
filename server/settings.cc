#include "server/settings.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "formats/json_text.h"
#include "google/protobuf/json/json.h"
#include "server/admin/retention/retention.h"
#include "server/config.pb.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxConfigFileBytes = 64 << 20;

absl::StatusOr<config::ServerConfig> ReadServerConfig(const std::string& path) {
  config::ServerConfig config;
  if (path.empty()) return config;
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  OUTFEED_ASSIGN_OR_RETURN(const std::string text,
                           ReadJsonText(std::move(file), kMaxConfigFileBytes));
  const absl::Status read = google::protobuf::json::JsonStringToMessage(text, &config);
  if (!read.ok()) return absl::InvalidArgumentError(absl::StrCat(path, ": ", read.message()));
  return config;
}

StreamLimits StreamLimitsOf(const config::Limits& given) {
  StreamLimits limits;
  if (given.max_streams() != 0) limits.in_all = given.max_streams();
  if (given.max_streams_per_token() != 0) limits.per_token = given.max_streams_per_token();
  return limits;
}

metrics::RunSeriesOptions RunSeriesOf(const config::Metrics& given) {
  metrics::RunSeriesOptions options;
  if (!given.series().empty())
    options.patterns.assign(given.series().begin(), given.series().end());
  if (given.has_max_series()) options.max_values = given.max_series();
  return options;
}

}  // namespace

absl::StatusOr<ServerSettings> ReadServerSettings(const std::string& path) {
  OUTFEED_ASSIGN_OR_RETURN(const auto config, ReadServerConfig(path));
  OUTFEED_RETURN_IF_ERROR(CheckRetention(config.retention()));
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  CoreOptions core = {.retention = config.retention(), .metrics = RunSeriesOf(config.metrics())};
  if (const size_t limit = config.limits().max_series_per_run(); limit != 0)
    core.max_series_per_run = limit;
  OUTFEED_ASSIGN_OR_RETURN(core.watchdog, ReadWatchdogSettings(config.watchdog(), folder));
  OUTFEED_ASSIGN_OR_RETURN(
      core.decoder, ctc::DecodeService::Load(
                        std::vector(config.models().begin(), config.models().end()), folder));
  return ServerSettings{std::move(core), StreamLimitsOf(config.limits())};
}

}  // namespace outfeed
