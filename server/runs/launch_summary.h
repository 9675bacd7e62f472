#ifndef OUTFEED_SERVER_RUNS_LAUNCH_SUMMARY_H_
#define OUTFEED_SERVER_RUNS_LAUNCH_SUMMARY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "absl/time/time.h"
#include "server/runs/launches.h"
#include "server/runs/records.pb.h"
#include "server/runs/roster.h"

namespace outfeed {

// By the checksum of the series' name.
using SeriesStarts = std::map<uint32_t, storage::SeriesStart>;

// What the writers of a launch have done, taken together.
struct LaunchSummary {
  static LaunchSummary Of(const Launch& launch, std::span<const WriterRecord> writers,
                          absl::Time now);

  // Whether it has trained, where `earlier` are the curves of the run that it opened.
  bool Trains(const SeriesStarts& earlier) const;

  // Of one that trains: whether it began where the run with the curves `earlier` did.
  bool BeginsAgain(const SeriesStarts& earlier) const;

  // Whether it crashed after the evaluation with which `earlier` too began, under a config of its
  // own.
  bool FailedAtBaseline(const LaunchSummary& earlier) const;

  // The step from which it trains.
  int64_t BeginsAt() const;

  // Whether it got anywhere near the step at which `later` begins.
  bool Approaches(const LaunchSummary& later) const;

  // The series that best show its progress: those that advance or are losses, failing that any but
  // evaluations, and failing that all.
  SeriesStarts curves;
  SeriesStarts evaluations;
  std::optional<int64_t> resume_step;
  absl::Time first_logged = absl::InfiniteFuture();
  absl::Time last_logged = absl::InfinitePast();
  int64_t last_step = 0;
  // Of its lowest rank that gave a config, or 0.
  uint64_t config_digest = 0;
  // The number in the name, if it opened an earlier run.
  uint32_t opened_number = 0;
  // It is from format 1, and nothing is known of what it logged.
  bool untracked = false;
  // The job chose the attempt's id itself.
  bool is_named = false;
  bool lost_start = false;
  bool has_only_evaluated = false;
  // Some rank lives; some has failed; all have finished; all have made way for other writers.
  bool lives = false;
  bool failed = false;
  bool finished = true;
  bool replaced = true;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_LAUNCH_SUMMARY_H_
