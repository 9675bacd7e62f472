#include "server/watchdog/watched_run.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/base/log.h"
#include "server/base/metrics.h"
#include "server/query/queries.h"
#include "server/runs/run_status.h"
#include "server/watchdog/alerts/run_rules.h"
#include "server/watchdog/rank_progress.h"

namespace outfeed::watchdog {
namespace {

// A writer that comes back within this needs no reading of its past.
constexpr absl::Duration kRememberFor = absl::Seconds(60);
constexpr absl::Duration kWatchEarlierRunsFor = absl::Minutes(10);
constexpr absl::Duration kLongPause = absl::Minutes(1);
constexpr absl::Duration kEvaluationInterval = absl::Seconds(1);
// A visit that is this late shows that the server was not running.
constexpr absl::Duration kLateVisit = absl::Seconds(10);

metrics::Counter AlertCounter(std::string_view rule) {
  return {"outfeed_alerts_total", "Alerts that this server has raised.", {{"rule", rule}}};
}

// So that each begins at 0.
[[maybe_unused]] const bool kCountersExist = [] {
  for (const RuleType* type : kRuleTypes) AlertCounter(type->name);
  return true;
}();

// Damage to the watchdog's own records must not keep a run's data out for ever.
absl::Status UnlessDamaged(absl::Status status) {
  if (!absl::IsDataLoss(status)) return status;
  LogError(absl::StrCat("the watchdog has dropped a finding: ", status.message()));
  return absl::OkStatus();
}

absl::Duration VisitInterval(const Rules& rules, const RunView& run) {
  const uint32_t ranks = run.attempts.empty() ? 0 : run.attempts.back().world_size;
  double seconds = ranks > 1 ? 5 : 15;
  for (const Rule& rule : rules.all()) {
    if (rule.settings.has_seconds()) seconds = std::min(seconds, rule.settings.seconds() / 4);
  }
  // A visit reads a record of each writer.
  return absl::Seconds(seconds) + absl::Seconds(run.writers.size() / 1000);
}

// The run that the name shows, and the earlier ones that still run or have only just gone silent.
std::vector<RunView> RunsToWatch(const Lineage& lineage, absl::Time now) {
  std::vector<RunView> runs = {lineage.Run(0)};
  std::set<std::string_view> open;
  const std::vector<std::string_view> launch_ids = lineage.LaunchIds();
  for (size_t i = 0; i < launch_ids.size(); ++i) {
    const storage::WriterStatus& status = *lineage.writers()[i].status;
    const absl::Time seen = absl::FromUnixMicros(status.last_seen_us());
    if (!status.has_end() && now - seen < kWatchEarlierRunsFor) open.insert(launch_ids[i]);
  }
  open.erase(runs[0].LatestAttemptId());
  for (const std::string_view attempt_id : open) {
    std::optional<RunView> run = lineage.Showing(attempt_id);
    if (run.has_value() && run->number != 0 && run->LatestAttemptId() == attempt_id) {
      runs.push_back(*std::move(run));
    }
  }
  return runs;
}

// What an attempt's long pauses have taught must outlive the server that saw them.
absl::Status SharePauses(Store& store, const Reporter& reporter,
                         const storage::WatchdogRecord& record, std::vector<RankState>& ranks) {
  const int64_t known_us =
      record.pause_attempt_id() == reporter.attempt_id ? record.longest_pause_us() : 0;
  const RankState* busiest = nullptr;
  for (RankState& rank : ranks) {
    rank.progress.set_longest_pause_us(std::max(rank.progress.longest_pause_us(), known_us));
    if (busiest == nullptr || rank.progress.strides() > busiest->progress.strides())
      busiest = &rank;
  }
  if (busiest == nullptr || busiest->progress.longest_pause_us() == known_us)
    return absl::OkStatus();
  const absl::Duration pause = absl::Microseconds(busiest->progress.longest_pause_us());
  return pause < kLongPause ? absl::OkStatus() : RecordLongestPause(store, reporter, pause);
}

}  // namespace

WatchedRun::WatchedRun(RunParts& parts, std::string id)
    : parts_(parts),
      id_(std::move(id)),
      created_(Now()),
      recent_(parts.recent_tensor_bytes, parts.recent_tensors_held),
      listening_since_(created_) {}

absl::StatusOr<std::shared_ptr<WatchedWriter>> WatchedRun::Connect(
    WatchedWriter::Identity identity) {
  OUTFEED_RETURN_IF_ERROR(UnlessDamaged(RefreshRules()));
  const auto connect = [&](const std::shared_ptr<WatchedWriter>& writer) {
    writer->Connect();
    writer->Hear(Now());
    if (writer->identity().has_peers) has_ranks_ = true;
    return writer;
  };
  {
    absl::MutexLock lock(mutex_);
    if (auto corrected = corrections_.extract(identity.slot)) {
      identity.reporter.attempt_id = std::move(corrected.mapped());
    }
    if (const auto known = writers_.find(identity.slot); known != writers_.end()) {
      // Or else it has been logging to another server meanwhile.
      const bool is_current = known->second->judged() >= identity.durable;
      const bool same_attempt =
          known->second->identity().reporter.attempt_id == identity.reporter.attempt_id;
      if (is_current && same_attempt && !known->second->regrouped()) return connect(known->second);
      known->second->MarkRegrouped();
      writers_.erase(known);
    }
  }
  const absl::StatusOr<storage::WatchdogRecord> record = ReadWatchdogRecord(store(), id_);
  OUTFEED_RETURN_IF_ERROR(UnlessDamaged(record.status()));
  auto writer = std::make_shared<WatchedWriter>(
      std::move(identity), record.ok() ? *record : storage::WatchdogRecord::default_instance(),
      parts_.remembered_tensors);
  absl::MutexLock lock(mutex_);
  return connect(writers_.try_emplace(writer->identity().slot, writer).first->second);
}

absl::Status WatchedRun::RefreshRules() {
  absl::MutexLock refreshing(refresh_mutex_);
  OUTFEED_ASSIGN_OR_RETURN(storage::RunRecord run, ReadRunRecord(store(), id_));
  absl::MutexLock lock(mutex_);
  if (run.rules() != record_.rules()) rules_.clear();
  record_ = std::move(run);
  return absl::OkStatus();
}

void WatchedRun::ForgetRules() {
  absl::MutexLock lock(mutex_);
  rules_.clear();
}

absl::Status WatchedRun::SetRules(const WatchedWriter& writer, std::string_view json) {
  const std::string& attempt_id = writer.identity().reporter.attempt_id;
  OUTFEED_RETURN_IF_ERROR(SetRulesOfJob(parts_.query.catalog, id_, attempt_id, json));
  return RefreshRules();
}

std::shared_ptr<const Rules> WatchedRun::RulesOf(const std::string& attempt_id) {
  absl::MutexLock lock(mutex_);
  std::shared_ptr<const Rules>& rules = rules_[attempt_id];
  if (rules == nullptr) {
    const v1::RuleSet own = OwnRules(record_, attempt_id).value_or(v1::RuleSet());
    rules = std::make_shared<const Rules>(*parts_.rules.Get(), own);
  }
  return rules;
}

absl::StatusOr<Recorded> WatchedRun::Judge(WatchedWriter& writer, const v1::Batch& batch,
                                           std::vector<std::string> elements) {
  Recorded recorded;
  const auto record = [&](const Reporter& reporter, std::span<const Finding> findings) {
    return Record(reporter, findings, recorded);
  };
  const std::shared_ptr<const Rules> rules = RulesOf(writer.identity().reporter.attempt_id);
  if (has_ranks_) writer.MarkPeers();
  const auto read_past = [&](int64_t first_step) {
    absl::StatusOr<Past> past = PastOfWriter(writer.identity(), first_step, *rules);
    // The rules can do without it, and the job's data must not wait.
    if (!past.ok())
      LogWarning(absl::StrCat("a run's trends begin anew: ", past.status().message()));
    return std::move(past).value_or(Past());
  };
  OUTFEED_ASSIGN_OR_RETURN(
      WatchedWriter::RawTensors raw,
      writer.Judge(rules, batch, std::move(elements), Now(), read_past, record));
  if (!raw.recent.empty()) recent_.Add(std::move(raw.recent));
  if (!raw.offenders.empty()) {
    OUTFEED_RETURN_IF_ERROR(UnlessDamaged(KeepOffenders(store(), id_, raw.offenders)));
  }
  return recorded;
}

absl::StatusOr<Past> WatchedRun::PastOfWriter(const WatchedWriter::Identity& writer,
                                              int64_t first_step, const Rules& rules) {
  const std::string& attempt_id = writer.reporter.attempt_id;
  const bool has_stored = writer.durable > 0;
  if (!has_stored && (!writer.is_rank || writer.slot == Slot())) return Past();
  std::shared_ptr<const RunView> run;
  {
    // The ranks of a large job come together, and one reading of all their records serves them.
    absl::MutexLock lock(view_mutex_);
    run = view_;
    if (run == nullptr || run->LatestAttemptId() != attempt_id ||
        (has_stored && run->WriterAt(writer.slot) == nullptr)) {
      OUTFEED_ASSIGN_OR_RETURN(const Lineage lineage, parts_.query.catalog.ReadLineage(id_));
      std::optional<RunView> showing = lineage.Showing(attempt_id);
      run = std::make_shared<const RunView>(showing ? *std::move(showing) : lineage.Run(0));
      view_ = run;
    }
  }
  if (!has_stored && run->attempts.size() < 2) return Past();
  return ReadPast(parts_.query.blobs, *run,
                  {has_stored ? std::optional(writer.slot) : std::nullopt, writer.rank,
                   writer.is_rank ? std::string_view(attempt_id) : "", first_step},
                  rules);
}

absl::Status WatchedRun::Record(const Reporter& reporter, std::span<const Finding> findings,
                                Recorded& recorded) {
  ShardScheduler& notifying = parts_.notifier.scheduler();
  const bool announce = parts_.notifier.has_webhooks();
  absl::MutexLock lock(recording_mutex_);
  ShardScheduler::Lease lease;
  if (announce) {
    OUTFEED_ASSIGN_OR_RETURN(lease, notifying.Hold({id_, 0}));
  }
  absl::StatusOr<Recorded> result =
      RecordFindings(parts_.query.catalog, reporter, findings, announce);
  if (announce) notifying.Wake({id_, 0}, absl::ZeroDuration());
  if (!result.ok()) return UnlessDamaged(result.status());
  for (v1::Alert& alert : result->raised) {
    absl::MutexLock naming(mutex_);
    AlertCounter(alert.rule()).Add();
    LogInfo(absl::StrCat("the run ", Quoted(record_.name()), " raised ", alert.rule(), ": ",
                         alert.message()));
    recorded.raised.push_back(std::move(alert));
  }
  if (result->stop.has_value()) recorded.stop = result->stop;
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> WatchedRun::Visit() {
  // Until this visit has succeeded, the next must count as late.
  const absl::Time due = std::exchange(next_visit_, absl::InfinitePast());
  if (Now() - due > kLateVisit) listening_since_ = Now();
  const absl::StatusOr<Lineage> lineage = parts_.query.catalog.ReadLineage(id_);
  if (absl::IsNotFound(lineage.status())) return absl::InfiniteDuration();
  OUTFEED_RETURN_IF_ERROR(lineage.status());
  OUTFEED_RETURN_IF_ERROR(RefreshRules());
  {
    absl::MutexLock lock(view_mutex_);
    view_ = nullptr;
  }
  FlushRecentTensors().IgnoreError();  // Newer ones will come, and the rules matter more.

  const std::vector<RunView> runs = RunsToWatch(*lineage, Now());
  const Writers writers = KeepWriters(*lineage, runs);
  Recorded recorded;
  absl::Duration interval = absl::InfiniteDuration();
  for (const RunView& run : runs) {
    interval = std::min(interval, VisitInterval(*RulesOf(run.LatestAttemptId()), run));
  }
  bool ranks_wait = false;
  attempts_have_ended_ = true;
  for (const RunView& run : runs) {
    OUTFEED_ASSIGN_OR_RETURN(const bool waits, VisitRanks(run, writers, interval, recorded));
    ranks_wait |= waits;
  }
  OUTFEED_ASSIGN_OR_RETURN(const bool evaluations_wait,
                           VisitEvaluations(runs[0], writers, recorded));
  if (recorded.stop.has_value()) parts_.on_stop(id_);

  const absl::Time now = Now();
  const auto is_recent = [&](const auto& writer) {
    return writer->connected() || now - writer->heard() < kRememberFor;
  };
  if (!ranks_wait && std::ranges::none_of(writers, is_recent) && !evaluations_wait) {
    if (attempts_have_ended_ && store().shared())
      OUTFEED_RETURN_IF_ERROR(DeleteProgress(store(), id_));
    next_visit_ = absl::InfiniteFuture();
    return absl::InfiniteDuration();
  }
  if (evaluations_wait) interval = std::min(interval, kEvaluationInterval);
  // All servers visit a run at the same moments, so that their accounts cover the same steps.
  const absl::Duration phase = absl::Microseconds(static_cast<uint32_t>(absl::ComputeCrc32c(id_)));
  const absl::Duration delay = interval - (now - absl::UnixEpoch() + phase) % interval;
  next_visit_ = now + delay;
  return delay;
}

WatchedRun::Writers WatchedRun::KeepWriters(const Lineage& lineage, std::span<const RunView> runs) {
  const absl::Time now = Now();
  const std::vector<std::string_view> launch_ids = lineage.LaunchIds();
  Writers kept;
  absl::MutexLock lock(mutex_);
  for (size_t i = 0; i < launch_ids.size(); ++i) {
    const auto known = writers_.find(lineage.writers()[i].slot);
    if (known == writers_.end()) continue;
    if (known->second->identity().reporter.attempt_id == launch_ids[i]) continue;
    known->second->MarkRegrouped();
    // In a job of one group of ranks, the writer will be told its attempt from all the records.
    if (lineage.writers().back().writer().rank() >= kRanksPerGroup) {
      corrections_[known->first] = launch_ids[i];
    }
  }
  std::erase_if(writers_, [&](const auto& entry) {
    const WatchedWriter& writer = *entry.second;
    const bool is_compared =
        writer.identity().is_rank && std::ranges::count(runs, writer.identity().reporter.attempt_id,
                                                        &RunView::LatestAttemptId) > 0;
    return !writer.connected() && !is_compared && now - writer.heard() > kRememberFor;
  });
  std::erase_if(corrections_, [&](const auto& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !writers_.contains(entry.first);
  });
  kept.reserve(writers_.size());
  for (const auto& [slot, writer] : writers_) kept.push_back(writer);
  return kept;
}

absl::StatusOr<bool> WatchedRun::VisitEvaluations(const RunView& run, const Writers& writers,
                                                  Recorded& recorded) {
  const auto record = [&](const Reporter& reporter, std::span<const Finding> findings) {
    return Record(reporter, findings, recorded);
  };
  // Every rank of an evaluation asks for the same points.
  std::map<std::string, std::optional<v1::Points>> answers;
  bool waiting = false;
  for (const auto& writer : writers) {
    const std::string& attempt_id = writer->identity().reporter.attempt_id;
    const auto read = [&](const std::string& name, int64_t first_step,
                          int64_t last_step) -> absl::StatusOr<std::optional<v1::Points>> {
      v1::GetHistoryRequest request;
      request.set_run(run.name);
      request.set_name(name);
      request.mutable_selection()->set_attempt_id(attempt_id);
      request.mutable_selection()->set_first_step(first_step);
      request.mutable_selection()->set_last_step(last_step);
      const auto [answer, is_new] = answers.try_emplace(request.SerializeAsString());
      if (!is_new) return answer->second;
      v1::GetHistoryResponse response;
      const absl::Status status = GetHistory(parts_.query, Call(), request, response);
      if (!absl::IsNotFound(status)) OUTFEED_RETURN_IF_ERROR(status);
      if (response.pending_evaluations() == 0) answer->second = response.points();
      return answer->second;
    };
    OUTFEED_ASSIGN_OR_RETURN(const bool waits,
                             writer->JudgeEvaluations(*RulesOf(attempt_id), Now(), read, record));
    waiting |= waits;
  }
  return waiting;
}

absl::StatusOr<bool> WatchedRun::VisitRanks(const RunView& run, const Writers& writers,
                                            absl::Duration interval, Recorded& recorded) {
  if (run.attempts.empty()) return false;
  const Reporter reporter = {id_, run.attempts.back().id};
  const std::shared_ptr<const Rules> rules = RulesOf(reporter.attempt_id);
  ProgressByRank own;
  for (const auto& writer : writers) {
    if (writer->identity().reporter.attempt_id != reporter.attempt_id) continue;
    MergeProgress(writer->TakeProgress(*rules), own[writer->identity().rank]);
  }
  Ranks ranks = {
      .now = Now(),
      .listening_since = std::max(listening_since_, absl::FromUnixMicros(parts_.outage_us)),
      .patience = absl::Seconds((*rules)[silent_rank::kRule].settings.seconds())};
  ranks.attempt = std::move(StatusOf(run, ranks.now).attempts.back());
  OUTFEED_ASSIGN_OR_RETURN(ranks.ranks, GatherRanks(store(), run, ranks.attempt, parts_.server,
                                                    std::move(own), 2 * interval));
  OUTFEED_ASSIGN_OR_RETURN(const storage::WatchdogRecord record, ReadWatchdogRecord(store(), id_));
  for (const storage::Episode& episode : record.episodes()) {
    if (episode.attempt_id() == reporter.attempt_id && episode.resolved_us() == 0) {
      ranks.open.push_back(&episode);
    }
  }
  for (const storage::Note& note : record.notes()) ranks.notes.push_back(&note);
  if (ranks.ranks.size() > 1) has_ranks_ = true;
  OUTFEED_RETURN_IF_ERROR(SharePauses(store(), reporter, record, ranks.ranks));
  std::vector<Finding> findings;
  for (const Rule* rule : rules->on_ranks) rule->type->on_ranks(*rule, ranks, findings);
  if (!findings.empty()) OUTFEED_RETURN_IF_ERROR(Record(reporter, findings, recorded));

  attempts_have_ended_ &= std::ranges::all_of(ranks.ranks, &RankState::has_ended);
  return std::ranges::any_of(ranks.ranks, [&](const RankState& rank) {
    // If it is heard from and yet not here, the server that has it is watching.
    const bool is_elsewhere = store().shared() && ranks.now - created_ > kRememberFor &&
                              ranks.now - rank.heard() < kRememberFor / 2;
    return !rank.has_ended() && !is_elsewhere && !ranks.IsGone(rank);
  });
}

}  // namespace outfeed::watchdog
