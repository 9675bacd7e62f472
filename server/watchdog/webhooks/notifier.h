#ifndef OUTFEED_SERVER_WATCHDOG_WEBHOOKS_NOTIFIER_H_
#define OUTFEED_SERVER_WATCHDOG_WEBHOOKS_NOTIFIER_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/reloadable.h"
#include "server/runs/catalog.h"
#include "server/series/shard_scheduler.h"
#include "server/watchdog/rules/records.pb.h"
#include "server/watchdog/webhooks/webhook.h"

namespace outfeed::watchdog {

// Tells webhooks of the alerts that runs' records mark as unannounced, on threads of its own. Each
// is told once of a fault and once of its stop, unless a server dies in mid-call. Any thread may
// call it.
class Notifier {
 public:
  // As GetWhy, about the episode's fault; or an empty answer.
  using Explain =
      std::function<v1::GetWhyResponse(const RunView& run, const storage::Episode& episode)>;

  Notifier(Catalog& catalog, std::vector<Webhook> webhooks, Explain explain);

  bool has_webhooks() const { return !webhooks_.Get()->empty(); }
  void SetWebhooks(std::vector<Webhook> webhooks) { webhooks_.Set(std::move(webhooks)); }
  // Hold a lease while marking an alert, and then wake it.
  ShardScheduler& scheduler() { return scheduler_; }

  // The scheduler's work: makes one call if one is due, and returns how soon to come again.
  absl::StatusOr<absl::Duration> Visit(const std::string& run_id);

 private:
  struct Claim;

  // Takes the first delivery that is due, if any, and settles the episodes that have none left.
  Claim ClaimNext(const RunView& run, storage::WatchdogRecord& record) const;
  // Returns when to try again, or absl::InfiniteFuture() if that is all.
  absl::StatusOr<absl::Time> Deliver(const RunView& run, const Claim& claim);

  Catalog& catalog_;
  Reloadable<std::vector<Webhook>> webhooks_;
  const Explain explain_;
  ShardScheduler scheduler_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WEBHOOKS_NOTIFIER_H_
