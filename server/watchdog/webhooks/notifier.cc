#include "server/watchdog/webhooks/notifier.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/base/log.h"
#include "server/base/metrics.h"
#include "server/store/record.h"
#include "server/watchdog/alerts/alert_store.h"
#include "server/watchdog/alerts/incidents.h"
#include "server/watchdog/alerts/keys.h"

namespace outfeed::watchdog {
namespace {

using storage::Delivery;
using storage::Episode;
using storage::WatchdogRecord;

constexpr int kThreads = 4;
// Time for the other ranks to report, so that the notice can say where it began.
constexpr absl::Duration kFirstDelay = absl::Seconds(1);
// Longer than a try takes.
constexpr absl::Duration kClaimTime = absl::Seconds(30);
constexpr absl::Duration kStaleWarning = absl::Minutes(1);
constexpr absl::Duration kLongestPause = absl::Minutes(10);
constexpr absl::Duration kPatience = absl::Hours(24);

const metrics::Counter kDelivered("outfeed_webhook_deliveries_total",
                                  "Alerts that a webhook accepted.");
const metrics::Counter kFailed("outfeed_webhook_failures_total", "Tries at a webhook that failed.");

absl::Time TimeOfNews(const Episode& episode) {
  return absl::FromUnixMicros(std::max(episode.raised_us(), episode.stopped_us()));
}

Delivery* FindDelivery(Episode& episode, uint32_t webhook) {
  for (Delivery& delivery : *episode.mutable_deliveries()) {
    if (delivery.webhook() == webhook) return &delivery;
  }
  return nullptr;
}

// Whether the webhook hears of this episode's fault through another of its alerts.
bool IsCovered(const WatchdogRecord& record, const Leaders& leaders, const Episode& episode,
               const Webhook& webhook, std::string_view run_name) {
  if (episode.stopped()) return false;
  const Episode& leader = leaders.Of(episode);
  return std::ranges::any_of(record.episodes(), [&](const Episode& other) {
    if (&other == &episode || &leaders.Of(other) != &leader) return false;
    if (std::ranges::count(other.called(), webhook.key()) > 0) {
      // A warning of long ago does not stand for the failure that it led to.
      return !IsNonFinite(episode) || IsNonFinite(other) ||
             TimeOfNews(episode) - TimeOfNews(other) < kStaleWarning;
    }
    return other.unannounced() && (other.stopped() || &other == &leader) &&
           webhook.Wants(run_name, other.rule());
  });
}

}  // namespace

struct Notifier::Claim {
  std::shared_ptr<const std::vector<Webhook>> webhooks;
  // One of those, or null if nothing is due.
  const Webhook* webhook = nullptr;
  Episode episode;
  uint32_t tries = 0;
  // Of all the other deliveries.
  absl::Time next_due = absl::InfiniteFuture();
};

Notifier::Notifier(Catalog& catalog, std::vector<Webhook> webhooks, Explain explain)
    : catalog_(catalog),
      webhooks_(std::move(webhooks)),
      explain_(std::move(explain)),
      scheduler_(catalog.store(), "notifying", kThreads,
                 [this](const ShardId& shard) { return Visit(shard.run_id); }) {}

absl::StatusOr<absl::Duration> Notifier::Visit(const std::string& run_id) {
  const absl::StatusOr<Lineage> lineage = catalog_.ReadLineage(run_id);
  if (absl::IsNotFound(lineage.status())) return absl::InfiniteDuration();
  OUTFEED_RETURN_IF_ERROR(lineage.status());
  const RunView latest = lineage->Run(0);
  Store& store = catalog_.store();
  Claim claim;
  OUTFEED_RETURN_IF_ERROR(UpdateRecord<WatchdogRecord>(
      store, RunPartition(run_id), WatchdogRecordKey(), [&](WatchdogRecord& record) {
        claim = ClaimNext(latest, record);
        return absl::OkStatus();
      }));
  if (claim.webhook == nullptr) return claim.next_due - catalog_.Now();

  const std::string& attempt_id = claim.episode.attempt_id();
  absl::StatusOr<absl::Time> again =
      lineage->HasDeleted(attempt_id)
          ? absl::InfiniteFuture()
          : Deliver(lineage->Showing(attempt_id).value_or(latest), claim);
  if (absl::IsAborted(again.status())) again = catalog_.Now() + kFirstDelay;
  OUTFEED_RETURN_IF_ERROR(again.status());
  OUTFEED_RETURN_IF_ERROR(UpdateRecord<WatchdogRecord>(
      store, RunPartition(run_id), WatchdogRecordKey(), [&](WatchdogRecord& record) {
        for (Episode& episode : *record.mutable_episodes()) {
          Delivery* delivery = FindDelivery(episode, claim.webhook->key());
          if (episode.number() != claim.episode.number() || delivery == nullptr ||
              episode.stopped_us() != claim.episode.stopped_us()) {
            continue;
          }
          delivery->set_done(*again == absl::InfiniteFuture());
          delivery->set_due_us(absl::ToUnixMicros(*again));
        }
        return absl::OkStatus();
      }));
  return absl::ZeroDuration();
}

Notifier::Claim Notifier::ClaimNext(const RunView& run, WatchdogRecord& record) const {
  const absl::Time now = catalog_.Now();
  Claim claim = {webhooks_.Get()};
  const Leaders leaders(record);
  Episode* chosen = nullptr;
  for (Episode& episode : *record.mutable_episodes()) {
    if (!episode.unannounced()) continue;
    const absl::Time raised = TimeOfNews(episode);
    bool waits = false;
    for (const Webhook& webhook : *claim.webhooks) {
      const Delivery* delivery = FindDelivery(episode, webhook.key());
      const bool is_over = delivery != nullptr
                               ? delivery->done()
                               : !webhook.Wants(run.name, episode.rule()) ||
                                     IsCovered(record, leaders, episode, webhook, run.name);
      if (is_over) continue;
      waits = true;
      const absl::Time due =
          delivery == nullptr ? raised + kFirstDelay : absl::FromUnixMicros(delivery->due_us());
      const uint32_t tries = delivery == nullptr ? 0 : delivery->tries();
      if (due > now) {
        claim.next_due = std::min(claim.next_due, due);
      } else if (chosen == nullptr || tries < claim.tries) {
        // The least tried goes first, so that a webhook that is down delays no other for long.
        chosen = &episode;
        claim.webhook = &webhook;
        claim.tries = tries;
      }
    }
    if (waits) continue;
    // A server with another config may be the one to finish it.
    const bool is_all =
        !claim.webhooks->empty() && std::ranges::all_of(episode.deliveries(), &Delivery::done);
    if (!is_all && now - raised < kPatience) {
      claim.next_due = std::min(claim.next_due, now + kLongestPause);
      continue;
    }
    episode.clear_unannounced();
    episode.clear_deliveries();
  }
  if (chosen == nullptr) return claim;
  Delivery* delivery = FindDelivery(*chosen, claim.webhook->key());
  if (delivery == nullptr) delivery = chosen->add_deliveries();
  delivery->set_webhook(claim.webhook->key());
  if (std::ranges::count(chosen->called(), claim.webhook->key()) == 0)
    chosen->add_called(claim.webhook->key());
  delivery->set_tries(++claim.tries);
  delivery->set_due_us(absl::ToUnixMicros(now + kClaimTime));
  claim.episode = *chosen;
  return claim;
}

absl::StatusOr<absl::Time> Notifier::Deliver(const RunView& run, const Claim& claim) {
  const Episode& episode = claim.episode;
  OUTFEED_ASSIGN_OR_RETURN(const auto alerts,
                           ReadAlerts(catalog_.store(), run.id, std::array{&episode}));
  const bool explained =
      std::ranges::count(run.attempts, episode.attempt_id(), &AttemptInfo::id) > 0;
  const HttpTarget& target = claim.webhook->target();
  const absl::StatusOr<HttpAnswer> answer = PostJson(
      target, claim.webhook->Body(run, alerts[0],
                                  explained ? explain_(run, episode) : v1::GetWhyResponse()));
  const int status = answer.ok() ? answer->status : 0;
  if (status / 100 == 2) {
    kDelivered.Add();
    return absl::InfiniteFuture();
  }

  kFailed.Add();
  const absl::Time now = catalog_.Now();
  const bool may_pass = !answer.ok() || status >= 500 || status == 408 || status == 429;
  const bool retry = may_pass && now - TimeOfNews(episode) < kPatience;
  if (!retry || claim.tries == 1) {
    LogWarning(absl::StrCat(
        "the webhook at ", target.origin, " did not take alert ", episode.number(), " of ",
        Quoted(run.name), ": ",
        answer.ok() ? absl::StrCat("status ", status) : std::string(answer.status().message()),
        retry ? "; trying again" : "; giving up"));
  }
  if (!retry) return absl::InfiniteFuture();
  const absl::Duration backoff = absl::Seconds(1 << std::min<uint32_t>(claim.tries - 1, 10));
  return now +
         std::min(std::max(backoff, answer.ok() ? answer->retry_after : backoff), kLongestPause);
}

}  // namespace outfeed::watchdog
