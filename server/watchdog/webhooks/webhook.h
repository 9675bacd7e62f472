#ifndef OUTFEED_SERVER_WATCHDOG_WEBHOOKS_WEBHOOK_H_
#define OUTFEED_SERVER_WATCHDOG_WEBHOOKS_WEBHOOK_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/text/pattern.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/runs/run_view.h"
#include "server/watchdog/webhooks/http_post.h"
#include "server/watchdog/webhooks/settings.pb.h"

namespace outfeed::watchdog {

// One receiver of alerts, and how it wants them.
class Webhook {
 public:
  // Paths are relative to `folder`.
  static absl::StatusOr<Webhook> Create(const config::Webhook& config,
                                        std::string_view dashboard_url,
                                        const std::filesystem::path& folder);

  // The same on every server with this webhook.
  uint32_t key() const { return key_; }
  const HttpTarget& target() const { return target_; }

  bool Wants(std::string_view run_name, std::string_view rule) const;

  // `why` may be empty.
  std::string Body(const RunView& run, const v1::Alert& alert, const v1::GetWhyResponse& why) const;

 private:
  config::Webhook config_;
  std::vector<Pattern> runs_;
  std::string dashboard_url_;
  HttpTarget target_;
  uint32_t key_ = 0;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WEBHOOKS_WEBHOOK_H_
