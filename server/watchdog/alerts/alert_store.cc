#include "server/watchdog/alerts/alert_store.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/random/random.h"
#include "server/runs/stops.h"
#include "server/store/record.h"
#include "server/watchdog/alerts/incidents.h"
#include "server/watchdog/alerts/keys.h"
#include "server/watchdog/rules/episodes.h"
#include "server/watchdog/rules/history.h"

namespace outfeed::watchdog {
namespace {

using storage::Episode;
using storage::WatchdogRecord;

// Another rank may see the same trouble a little sooner than the one that reported it.
constexpr double kStepsOfSlack = 10;
constexpr int kNotesOfOneKind = 8;
// Nobody needs waking for what an import or an old spool shows.
constexpr absl::Duration kOldestNews = absl::Hours(24);

std::string KeyOf(const Episode& episode) { return AlertKey(episode.number(), episode.nonce()); }

// One try at changing the record.
class Update {
 public:
  Update(Catalog& catalog, const Reporter& reporter, WatchdogRecord& record, bool announce)
      : catalog_(catalog), reporter_(reporter), record_(record), announce_(announce) {}

  absl::Status Add(const Finding& finding) {
    if (finding.note.has_value()) {
      Keep(finding, *finding.note);
      return absl::OkStatus();
    }
    Episode* episode = Find(finding);
    if (finding.is_aside) {
      if (episode != nullptr && !episode->has_cause())
        *episode->mutable_cause() = finding.alert.cause();
      return absl::OkStatus();
    }
    if (finding.over) {
      if (episode != nullptr) Resolve(finding, *episode);
      return absl::OkStatus();
    }
    // The stop goes first. After a crash the finding comes again, and then gets its alert.
    bool stops = finding.stops && (episode == nullptr || !episode->stopped());
    if (stops) {
      OUTFEED_ASSIGN_OR_RETURN(stops, Stop(finding));
    }
    if (episode == nullptr) {
      const bool is_the_reason = stops && recorded.stop->reason() == finding.alert.message();
      if (!is_the_reason && !HasRoomFor(finding)) return absl::OkStatus();
      episode = &Begin(finding);
    } else if (Precedes(finding, *episode)) {
      dropped.push_back(KeyOf(*episode));
      Describe(finding, *episode);
    }
    if (!stops) return absl::OkStatus();
    episode->set_stopped(true);
    // Whoever has been told of the alert must be told of the stop.
    if (!episode->unannounced() || !episode->deliveries().empty()) {
      episode->set_stopped_us(absl::ToUnixMicros(catalog_.Now()));
      episode->set_unannounced(IsNews(finding));
      episode->clear_deliveries();
    }
    return absl::OkStatus();
  }

  Recorded recorded;
  // Alerts to insert before the record is set, and the keys of those to delete after.
  std::vector<Store::Entry> added;
  std::vector<std::string> dropped;

 private:
  bool IsOfRule(const Finding& finding, const Episode& episode) const {
    return episode.rule_key() == finding.rule_key && episode.attempt_id() == reporter_.attempt_id;
  }

  Episode* Find(const Finding& finding) {
    for (Episode& episode : *record_.mutable_episodes()) {
      if (!IsOfRule(finding, episode)) continue;
      if (finding.per_series && episode.name() != finding.alert.name()) continue;
      if (episode.resolved_us() == 0) return &episode;
      // Steps may repeat, so for the episode's own writer it is the batch that tells.
      if (episode.writer_id() == reporter_.writer_id && finding.batch > episode.last_batch()) {
        continue;
      }
      if (finding.position <= episode.last_position() &&
          StepsBetween(finding.position, episode.first_position()) <= kStepsOfSlack) {
        return &episode;
      }
    }
    return nullptr;
  }

  void Keep(const Finding& finding, storage::Note note) {
    note.set_attempt_id(reporter_.attempt_id);
    note.set_rank(finding.alert.rank());
    note.set_step(finding.alert.step());
    auto& notes = *record_.mutable_notes();
    const auto is_alike = [&](const storage::Note& known) {
      return known.kind_case() == note.kind_case();
    };
    int of_this_moment = 0;
    for (const storage::Note& known : notes) {
      if (!is_alike(known) || known.attempt_id() != note.attempt_id()) continue;
      if (known.step() == note.step() && known.rank() == note.rank()) return;
      // A writer that the server has forgotten offers later batches as its first.
      if (known.has_opening()) return;
      of_this_moment += known.step() == note.step() || known.has_crash();
    }
    // The ranks of a large job fail together, and the first are enough.
    if (of_this_moment >= kNotesOfOneKind / 2) return;
    if (std::ranges::count_if(notes, is_alike) >= kNotesOfOneKind)
      notes.erase(std::ranges::find_if(notes, is_alike));
    *notes.Add() = std::move(note);
  }

  bool HasRoomFor(const Finding& finding) const {
    int all = 0;
    size_t open = 0;
    for (const Episode& episode : record_.episodes()) {
      if (!IsOfRule(finding, episode)) continue;
      ++all;
      open += episode.resolved_us() == 0;
    }
    return all < kMaxAlertsOfOneRule && open < kMaxOpenEpisodes;
  }

  bool Precedes(const Finding& finding, const Episode& episode) const {
    return IsNonFinite(episode) && episode.resolved_us() == 0 &&
           episode.writer_id() != reporter_.writer_id &&
           std::pair(finding.position, finding.phase) <
               std::pair(episode.first_position(), episode.phase());
  }

  bool IsNews(const Finding& finding) const {
    const absl::Duration age = catalog_.Now() - absl::FromUnixMillis(finding.logged_ms);
    return announce_ && (finding.logged_ms == 0 || age < kOldestNews);
  }

  Episode& Begin(const Finding& finding) {
    if (record_.episodes_size() >= kMaxAlerts) {
      dropped.push_back(KeyOf(record_.episodes(0)));
      record_.mutable_episodes()->DeleteSubrange(0, 1);
    }
    const absl::Time now = catalog_.Now();
    record_.set_last_number(record_.last_number() + 1);
    Episode& episode = *record_.add_episodes();
    episode.set_number(record_.last_number());
    episode.set_attempt_id(reporter_.attempt_id);
    episode.set_rule(finding.alert.rule());
    episode.set_rule_key(finding.rule_key);
    episode.set_raised_us(absl::ToUnixMicros(now));
    episode.set_unheard(finding.unheard);
    episode.set_unannounced(IsNews(finding));
    Describe(finding, episode);
    recorded.raised.push_back(finding.alert);
    return episode;
  }

  void Describe(const Finding& finding, Episode& episode) {
    absl::BitGen random;
    episode.set_nonce(absl::Uniform<uint64_t>(random));
    episode.set_name(finding.alert.name());
    episode.set_rank(finding.alert.rank());
    episode.set_phase(finding.phase);
    episode.set_writer_id(reporter_.writer_id);
    episode.set_import_id(reporter_.import_id);
    // The rules that span ranks look back, and servers differ in how far.
    episode.set_first_position(finding.batch == 0 ? std::numeric_limits<int64_t>::min()
                                                  : finding.position);
    added.push_back(
        {RunPartition(reporter_.run_id), KeyOf(episode), finding.alert.SerializeAsString()});
  }

  void Resolve(const Finding& finding, Episode& episode) const {
    if (episode.resolved_us() != 0 || episode.writer_id() != reporter_.writer_id) return;
    episode.set_resolved_us(absl::ToUnixMicros(catalog_.Now()));
    episode.set_last_position(finding.position);
    episode.set_last_batch(finding.batch);
  }

  // Returns whether the attempt is now stopped.
  absl::StatusOr<bool> Stop(const Finding& finding) {
    if (recorded.stop.has_value()) return true;
    if (reporter_.attempt_id.empty()) return false;
    const absl::StatusOr<Lineage> lineage = catalog_.ReadLineage(reporter_.run_id);
    if (absl::IsNotFound(lineage.status())) return false;
    OUTFEED_RETURN_IF_ERROR(lineage.status());
    // The writer may have turned out to be of another attempt since it connected.
    std::vector<std::string_view> attempt_ids = {reporter_.attempt_id};
    const std::vector<std::string_view> launch_ids = lineage->LaunchIds();
    for (size_t i = 0; i < launch_ids.size(); ++i) {
      const bool is_reporter = lineage->writers()[i].writer().id() == reporter_.writer_id;
      if (is_reporter && !launch_ids[i].empty()) attempt_ids.push_back(launch_ids[i]);
    }
    v1::Stop stop;
    stop.set_reason(finding.alert.message());
    stop.set_rule(finding.alert.rule());
    if (finding.blames_rank) stop.set_rank(finding.alert.rank());
    OUTFEED_RETURN_IF_ERROR(
        UpdateRecord<storage::RunRecord>(catalog_.store(), RunPartition(reporter_.run_id),
                                         Key(kRunTag), [&](storage::RunRecord& record) {
                                           if (record.deleted_us() != 0) return absl::OkStatus();
                                           for (const std::string_view attempt_id : attempt_ids) {
                                             recorded.stop = StopByRule(attempt_id, stop, record);
                                           }
                                           return absl::OkStatus();
                                         }));
    return recorded.stop.has_value();
  }

  Catalog& catalog_;
  const Reporter& reporter_;
  WatchdogRecord& record_;
  const bool announce_;
};

// An alert that stays behind is never read, and goes with its run.
void Discard(Store& store, std::string_view partition, std::vector<std::string> keys) {
  if (keys.empty()) return;
  std::ranges::sort(keys);
  std::vector<KeyRange> ranges;
  ranges.reserve(keys.size());
  for (const std::string& key : keys) ranges.push_back(KeyRange::Only(key));
  store.Delete(partition, ranges).IgnoreError();
}

v1::Health HealthOf(const Episode& episode, bool stop_holds) {
  if (episode.stopped() && stop_holds) return v1::HEALTH_CRITICAL;
  if (episode.resolved_us() != 0) return v1::HEALTH_RECOVERED;
  return IsNonFinite(episode) ? v1::HEALTH_CRITICAL : v1::HEALTH_WARNING;
}

}  // namespace

absl::StatusOr<Recorded> RecordFindings(Catalog& catalog, const Reporter& reporter,
                                        std::span<const Finding> findings, bool announce) {
  Store& store = catalog.store();
  const std::string partition = RunPartition(reporter.run_id);
  std::optional<v1::Stop> stop;
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(auto stored,
                             GetRecord<WatchdogRecord>(store, partition, WatchdogRecordKey()));
    Update update(catalog, reporter, stored.record, announce);
    update.recorded.stop = stop;
    for (const Finding& finding : findings) OUTFEED_RETURN_IF_ERROR(update.Add(finding));
    const std::string bytes = stored.record.SerializeAsString();
    if (bytes == stored.bytes.value_or("")) return std::move(update.recorded);

    if (!update.added.empty()) OUTFEED_RETURN_IF_ERROR(store.Insert(update.added));
    OUTFEED_ASSIGN_OR_RETURN(
        const bool set, store.CompareAndSet(partition, WatchdogRecordKey(), stored.bytes, bytes));
    if (set) {
      Discard(store, partition, std::move(update.dropped));
      return std::move(update.recorded);
    }
    std::vector<std::string> unlisted;
    unlisted.reserve(update.added.size());
    for (const Store::Entry& entry : update.added) unlisted.push_back(entry.key);
    Discard(store, partition, std::move(unlisted));
    stop = update.recorded.stop;
  }
}

absl::Status EraseAlerts(Store& store, std::string_view run_id,
                         absl::FunctionRef<bool(const Episode&)> is_erased) {
  std::vector<std::string> keys;
  OUTFEED_RETURN_IF_ERROR(UpdateRecord<WatchdogRecord>(
      store, RunPartition(run_id), WatchdogRecordKey(), [&](WatchdogRecord& record) {
        keys.clear();
        for (Episode& episode : std::exchange(*record.mutable_episodes(), {})) {
          if (is_erased(episode)) {
            keys.push_back(KeyOf(episode));
          } else {
            *record.add_episodes() = std::move(episode);
          }
        }
        return absl::OkStatus();
      }));
  Discard(store, RunPartition(run_id), std::move(keys));
  return absl::OkStatus();
}

absl::Status RecordLongestPause(Store& store, const Reporter& reporter, absl::Duration pause) {
  return UpdateRecord<WatchdogRecord>(
      store, RunPartition(reporter.run_id), WatchdogRecordKey(), [&](WatchdogRecord& record) {
        record.set_pause_attempt_id(reporter.attempt_id);
        record.set_longest_pause_us(absl::ToInt64Microseconds(pause));
        return absl::OkStatus();
      });
}

absl::StatusOr<WatchdogRecord> ReadWatchdogRecord(Store& store, std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(
      auto stored, GetRecord<WatchdogRecord>(store, RunPartition(run_id), WatchdogRecordKey()));
  return std::move(stored.record);
}

// A writer that has been regrouped leaves episodes under an attempt that is not its own.
bool IsOfRun(const Episode& episode, const RunView& run) {
  if (episode.writer_id().empty()) return run.Owns(episode.attempt_id());
  return std::ranges::count(run.writers, episode.writer_id(), &WriterInfo::id) > 0;
}

absl::StatusOr<std::vector<v1::Alert>> ReadAlerts(Store& store, std::string_view run_id,
                                                  std::span<const Episode* const> episodes) {
  std::vector<v1::Alert> alerts;
  if (episodes.empty()) return alerts;
  absl::flat_hash_map<std::string, v1::Alert> stored;
  OUTFEED_RETURN_IF_ERROR(ScanRecords<v1::Alert>(
      store, RunPartition(run_id),
      {KeyOf(*episodes.front()), KeyRange::Only(KeyOf(*episodes.back())).end},
      [&](std::string_view key, v1::Alert alert) { stored[std::string(key)] = std::move(alert); }));
  alerts.reserve(episodes.size());
  for (const Episode* episode : episodes) {
    const auto found = stored.find(KeyOf(*episode));
    if (found == stored.end()) return absl::AbortedError("an alert is missing");
    v1::Alert& alert = alerts.emplace_back(std::move(found->second));
    alert.set_number(episode->number());
    alert.set_attempt_id(episode->attempt_id());
    alert.set_time_ms(episode->raised_us() / 1000);
    alert.set_resolved_time_ms(episode->resolved_us() / 1000);
    alert.set_stopped(episode->stopped());
    if (episode->has_cause()) *alert.mutable_cause() = episode->cause();
  }
  return alerts;
}

absl::Status ReadHealth(Store& store, const RunView& run, v1::RunHealth& health) {
  health.set_health(v1::HEALTH_OK);
  OUTFEED_ASSIGN_OR_RETURN(const WatchdogRecord record, ReadWatchdogRecord(store, run.id));
  if (record.episodes().empty()) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(const auto run_record, ReadRunRecord(store, run.id));
  const AttemptInfo latest = run.attempts.empty() ? AttemptInfo() : run.attempts.back();
  if (const auto stop = RuleStopOf(run_record, latest.id)) *health.mutable_stop() = *stop;
  const auto gravity = [&](const Episode& episode) {
    return std::tuple(HealthOf(episode, health.has_stop()), episode.stopped(), episode.number());
  };
  const Leaders leaders(record);
  const Episode* gravest = nullptr;
  for (const Episode& episode : record.episodes()) {
    const bool current =
        std::ranges::count(run.attempts, episode.attempt_id(), &AttemptInfo::id) > 0
            ? episode.attempt_id() == latest.id
            : absl::FromUnixMicros(episode.raised_us()) >= latest.started;
    if (!current || !IsOfRun(episode, run)) continue;
    health.set_alert_count(health.alert_count() + 1);
    if (gravest == nullptr || gravity(episode) > gravity(*gravest)) gravest = &episode;
  }
  if (gravest == nullptr) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(
      auto alerts,
      ReadAlerts(store, run.id, std::array{gravest->stopped() ? gravest : &leaders.Of(*gravest)}));
  health.set_health(HealthOf(*gravest, health.has_stop()));
  *health.mutable_alert() = std::move(alerts.front());
  health.mutable_alert()->clear_evidence();
  health.mutable_alert()->clear_cause();
  return absl::OkStatus();
}

}  // namespace outfeed::watchdog
