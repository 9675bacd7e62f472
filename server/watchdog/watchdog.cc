#include "server/watchdog/watchdog.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/random/random.h"
#include "server/runs/run_status.h"
#include "server/watchdog/alerts/incidents.h"
#include "server/watchdog/alerts/run_rules.h"
#include "server/watchdog/rules/wording.h"
#include "server/watchdog/watched_run.h"
#include "server/watchdog/webhooks/settings.pb.h"
#include "server/watchdog/why/answer.h"
#include "server/watchdog/why/why.h"

namespace outfeed {
namespace watchdog {

struct Settings {
  v1::RuleSet rules;
  std::vector<Webhook> webhooks;
  size_t recent_tensor_bytes = 16 << 20;
};

namespace {

constexpr int kThreads = 4;
constexpr absl::Duration kFirstVisit = absl::Seconds(1);
// Ranks that end or fail together share a visit.
constexpr absl::Duration kPromptVisit = absl::Milliseconds(100);

class ConnectionWatch : public WriterWatch {
 public:
  ConnectionWatch(ShardScheduler& scheduler, ShardScheduler::Lease lease,
                  std::shared_ptr<WatchedRun> run, std::shared_ptr<WatchedWriter> writer)
      : scheduler_(scheduler),
        lease_(std::move(lease)),
        run_(std::move(run)),
        writer_(std::move(writer)) {}

  ~ConnectionWatch() override { writer_->Disconnect(); }

  const std::string& attempt_id() const override { return writer_->identity().reporter.attempt_id; }
  bool regrouped() const override { return writer_->regrouped(); }
  void Hear(absl::Time now) override { writer_->Hear(now); }

  absl::Status SetRules(std::string_view json) override {
    VisitSoon();
    return run_->SetRules(*writer_, json);
  }

  absl::StatusOr<std::optional<v1::Stop>> Judge(const v1::Batch& batch,
                                                std::vector<std::string> elements) override {
    OUTFEED_ASSIGN_OR_RETURN(Recorded recorded, run_->Judge(*writer_, batch, std::move(elements)));
    // The visit stores the tensors that led up to it.
    if (!recorded.raised.empty()) VisitSoon();
    const bool stands_still = std::ranges::any_of(batch.reports(), &v1::Report::has_standstill);
    if (!batch.evaluations().empty() || stands_still) scheduler_.Wake({run_->id(), 0}, kFirstVisit);
    return std::move(recorded.stop);
  }

  void End() override { VisitSoon(); }

 private:
  void VisitSoon() { scheduler_.Wake({run_->id(), 0}, kPromptVisit); }

  ShardScheduler& scheduler_;
  const ShardScheduler::Lease lease_;
  const std::shared_ptr<WatchedRun> run_;
  const std::shared_ptr<WatchedWriter> writer_;
};

class RunningWatchdog : public Watchdog {
 public:
  RunningWatchdog(const QueryParts& query, const Settings& settings,
                  std::function<void(const std::string&)> on_stop)
      : notifier_(std::in_place, query.catalog, settings.webhooks,
                  [this](const RunView& run, const storage::Episode& episode) {
                    v1::GetWhyResponse why;
                    return Answer(Call(), run, episode.attempt_id(), &episode, why).ok()
                               ? why
                               : v1::GetWhyResponse();
                  }),
        parts_{query,
               *notifier_,
               Reloadable(settings.rules),
               settings.recent_tensor_bytes,
               std::move(on_stop),
               absl::Uniform<uint64_t>(absl::BitGen())},
        scheduler_(std::in_place, query.catalog.store(), "watching", kThreads,
                   [this](const ShardId& shard) { return Visit(shard.run_id); }) {}

  ~RunningWatchdog() override {
    // The threads of both use the other members.
    scheduler_.reset();
    notifier_.reset();
    for (const auto& [id, run] : runs_) {
      if (parts_.query.catalog.ViewById(id).ok()) run->FlushRecentTensors().IgnoreError();
    }
  }

  absl::Status Resume() override {
    OUTFEED_RETURN_IF_ERROR(scheduler_->Resume());
    return notifier_->scheduler().Resume();
  }

  absl::StatusOr<std::unique_ptr<WriterWatch>> Watch(const v1::Writer& writer,
                                                     const Enrolment& enrolment,
                                                     const std::string& attempt_id,
                                                     uint64_t durable) override {
    const ShardId shard = {enrolment.run_id, 0};
    const bool is_rank = !attempt_id.empty() && writer.kind() != v1::WRITER_KIND_CHILD;
    // With its marker, a job that dies while the server is down is still missed.
    ShardScheduler::Lease lease;
    if (is_rank) {
      OUTFEED_ASSIGN_OR_RETURN(lease, scheduler_->Hold(shard));
    }
    std::shared_ptr<WatchedRun> run = FindOrAdd(enrolment.run_id);
    scheduler_->Wake(shard, kFirstVisit);
    OUTFEED_ASSIGN_OR_RETURN(
        std::shared_ptr<WatchedWriter> watched,
        run->Connect(
            {.reporter = {enrolment.run_id, attempt_id, attempt_id.empty() ? "" : writer.id(),
                          writer.source().import_id()},
             .slot = enrolment.slot,
             .rank = writer.rank(),
             .is_rank = is_rank,
             .has_peers = is_rank && (writer.world_size() > 1 || writer.rank() > 0),
             .durable = durable}));
    return std::make_unique<ConnectionWatch>(*scheduler_, std::move(lease), std::move(run),
                                             std::move(watched));
  }

  void NoteOutage() override { parts_.outage_us = absl::ToUnixMicros(parts_.query.catalog.Now()); }

  v1::RuleSet server_rules() const override { return *parts_.rules.Get(); }

  void Reconfigure(const WatchdogSettings& given) override {
    const Settings settings = given == nullptr ? Settings() : *given;
    notifier_->SetWebhooks(settings.webhooks);
    parts_.rules.Set(settings.rules);
    parts_.recent_tensor_bytes = settings.recent_tensor_bytes;
    absl::MutexLock lock(mutex_);
    for (const auto& [id, run] : runs_) run->ForgetRules();
  }

  absl::Status RefreshRules(const std::string& run_id) override {
    const std::shared_ptr<WatchedRun> run = Find(run_id);
    if (run == nullptr) return absl::OkStatus();
    scheduler_->Wake({run_id, 0}, kPromptVisit);
    return run->RefreshRules();
  }

  absl::Status FlushTensors(const std::string& run_id) override {
    const std::shared_ptr<WatchedRun> run = Find(run_id);
    return run == nullptr ? absl::OkStatus() : run->FlushRecentTensors();
  }

  absl::Status Explain(const Call& call, const RunView& run, std::string_view attempt_id,
                       v1::GetWhyResponse& why) override {
    const std::string latest = run.LatestAttemptId();
    return Answer(call, run, attempt_id.empty() ? latest : attempt_id, nullptr, why);
  }

 private:
  // About the fault of this episode, or else the gravest.
  absl::Status Answer(const Call& call, const RunView& run, std::string_view attempt_id,
                      const storage::Episode* episode, v1::GetWhyResponse& why) {
    OUTFEED_ASSIGN_OR_RETURN(const v1::RuleSet own,
                             ReadOwnRules(parts_.query.catalog.store(), run.id, attempt_id));
    OUTFEED_ASSIGN_OR_RETURN(const storage::WatchdogRecord record,
                             ReadWatchdogRecord(parts_.query.catalog.store(), run.id));
    SeriesNames others;
    std::vector<const storage::Episode*> episodes;
    for (const storage::Episode& one : record.episodes()) {
      if (one.attempt_id() != attempt_id) continue;
      episodes.push_back(&one);
      if (one.rule() == non_finite_series::kRule.name) others.insert(one.name());
    }
    OUTFEED_RETURN_IF_ERROR(FindWhy(parts_.query.blobs, call, run, attempt_id,
                                    Rules(server_rules(), own), others, why));

    OUTFEED_ASSIGN_OR_RETURN(auto alerts,
                             ReadAlerts(parts_.query.catalog.store(), run.id, episodes));
    const Leaders leaders(record);
    for (size_t i = 0; i < alerts.size(); ++i)
      alerts[i].set_symptom_of(leaders.SymptomOf(*episodes[i]));
    std::vector<const storage::Note*> notes;
    notes.reserve(record.notes_size());
    for (const storage::Note& note : record.notes()) notes.push_back(&note);
    Faults faults = {.alerts = alerts, .notes = notes};
    for (v1::Attempt& attempt : StatusOf(run, parts_.query.catalog.Now()).attempts) {
      if (attempt.id() == attempt_id) faults.attempt = std::move(attempt);
    }
    if (const auto* leader =
            episode == nullptr ? leaders.Gravest(attempt_id) : &leaders.Of(*episode)) {
      faults.leader = leader->number();
      faults.is_non_finite =
          IsNonFinite(*leader) || leader->rule() == non_finite_series::kRule.name;
    }
    // A non-finite value tells more than a symptom whose cause is not known.
    const auto alert = std::ranges::find(alerts, faults.leader, &v1::Alert::number);
    if (episode == nullptr && why.has_origin() && !faults.is_non_finite && alert != alerts.end() &&
        !alert->has_cause() && !alert->stopped()) {
      faults.leader = 0;
    }
    CompleteWhy(faults, why);
    return absl::OkStatus();
  }

  std::shared_ptr<WatchedRun> Find(const std::string& run_id) {
    absl::MutexLock lock(mutex_);
    const auto known = runs_.find(run_id);
    return known == runs_.end() ? nullptr : known->second;
  }

  std::shared_ptr<WatchedRun> FindOrAdd(const std::string& run_id) {
    absl::MutexLock lock(mutex_);
    std::shared_ptr<WatchedRun>& run = runs_[run_id];
    if (run == nullptr) run = std::make_shared<WatchedRun>(parts_, run_id);
    return run;
  }

  absl::StatusOr<absl::Duration> Visit(const std::string& run_id) {
    OUTFEED_ASSIGN_OR_RETURN(const absl::Duration again, FindOrAdd(run_id)->Visit());
    if (again != absl::InfiniteDuration()) return again;
    // Pointers are handed out only under the lock, so a count of one cannot rise meanwhile.
    absl::MutexLock lock(mutex_);
    if (runs_[run_id].use_count() > 1) return kFirstVisit;
    runs_.erase(run_id);
    return again;
  }

  std::optional<Notifier> notifier_;
  RunParts parts_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<WatchedRun>> runs_ ABSL_GUARDED_BY(mutex_);
  std::optional<ShardScheduler> scheduler_;
};

}  // namespace
}  // namespace watchdog

absl::StatusOr<WatchdogSettings> ReadWatchdogSettings(const config::WatchdogConfig& config,
                                                      const std::filesystem::path& folder) {
  const auto wrong = [](const auto&... parts) {
    return watchdog::Wrong("the config's watchdog.", parts...);
  };
  watchdog::Settings settings;
  *settings.rules.mutable_rules() = config.rules();
  *settings.rules.mutable_loss_names() = config.loss_names();
  if (const absl::Status status = watchdog::CheckRules(settings.rules); !status.ok()) {
    return wrong(status.message());
  }
  for (int i = 0; i < config.webhooks_size(); ++i) {
    auto webhook = watchdog::Webhook::Create(config.webhooks(i), config.dashboard_url(), folder);
    if (!webhook.ok()) return wrong("webhooks[", i, "]: ", webhook.status().message());
    settings.webhooks.push_back(*std::move(webhook));
  }
  if (config.has_recent_tensor_bytes()) settings.recent_tensor_bytes = config.recent_tensor_bytes();
  if (settings.recent_tensor_bytes > watchdog::RecentTensors::kMaxBytesInAll) {
    return wrong("recent_tensor_bytes is ", settings.recent_tensor_bytes, ", past the limit of ",
                 watchdog::RecentTensors::kMaxBytesInAll);
  }
  return std::make_shared<const watchdog::Settings>(std::move(settings));
}

std::unique_ptr<Watchdog> Watchdog::Create(const QueryParts& parts,
                                           const WatchdogSettings& settings,
                                           std::function<void(const std::string& run_id)> on_stop) {
  return std::make_unique<watchdog::RunningWatchdog>(
      parts, settings == nullptr ? watchdog::Settings() : *settings, std::move(on_stop));
}

}  // namespace outfeed
