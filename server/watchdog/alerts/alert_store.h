// A run's alerts and stops, as the store holds them. Any thread of any server may call
// these, and they block.

#ifndef OUTFEED_SERVER_WATCHDOG_ALERTS_ALERT_STORE_H_
#define OUTFEED_SERVER_WATCHDOG_ALERTS_ALERT_STORE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/runs/catalog.h"
#include "server/watchdog/rules/finding.h"
#include "server/watchdog/rules/records.pb.h"

namespace outfeed::watchdog {

inline constexpr int kMaxAlerts = 500;
inline constexpr int kMaxAlertsOfOneRule = 50;

struct Reporter {
  std::string run_id;
  // Empty for a side job.
  std::string attempt_id;
  // Empty for side jobs, which speak as one, and for the rules that span ranks.
  std::string writer_id;
  std::string import_id;
};

struct Recorded {
  // The alerts that are new.
  std::vector<v1::Alert> raised;
  // If the findings earned a stop: the one that now holds.
  std::optional<v1::Stop> stop;
};

// Makes an alert of each finding that belongs to no known episode, and stops the attempt if the
// rule says so. Repeating it, whole or after a failure, is harmless.
// With `announce`, new alerts wait for the notifier.
absl::StatusOr<Recorded> RecordFindings(Catalog& catalog, const Reporter& reporter,
                                        std::span<const Finding> findings, bool announce);

absl::Status EraseAlerts(Store& store, std::string_view run_id,
                         absl::FunctionRef<bool(const storage::Episode&)> is_erased);

absl::Status RecordLongestPause(Store& store, const Reporter& reporter, absl::Duration pause);

absl::StatusOr<storage::WatchdogRecord> ReadWatchdogRecord(Store& store, std::string_view run_id);

// The runs of a name share a record.
bool IsOfRun(const storage::Episode& episode, const RunView& run);

// Of these episodes, which are in order. ABORTED if one has moved since the record was read.
absl::StatusOr<std::vector<v1::Alert>> ReadAlerts(
    Store& store, std::string_view run_id, std::span<const storage::Episode* const> episodes);

// Leaves `health.run` alone.
absl::Status ReadHealth(Store& store, const RunView& run, v1::RunHealth& health);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_ALERTS_ALERT_STORE_H_
