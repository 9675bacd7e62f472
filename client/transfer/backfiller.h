#ifndef OUTFEED_CLIENT_TRANSFER_BACKFILLER_H_
#define OUTFEED_CLIENT_TRANSFER_BACKFILLER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/transfer/existing_points.h"
#include "client/transfer/import.h"
#include "client/transfer/import_claim.h"
#include "client/transfer/import_writers.h"
#include "client/transfer/server_calls.h"
#include "formats/logs/log_sink.h"

namespace outfeed {

// Adds to a run those points of one log that it lacks, and must be given the log from its start.
// Before it adds any, it supersedes those that earlier imports took from the log and that are gone
// from it. Then it fails, and must be given the log once more: see StartOver.
//
// Points are the same if they agree in name, rank, step, epoch, count and value. One that the log
// has three times and the run once is added twice. So the run itself is the record of what has been
// imported, and no other can fall out of step with it. For one thread.
class Backfiller : public logs::LogSink {
 public:
  // What it needs to know about the log, which may change as that grows.
  class Source {
   public:
    virtual ~Source() = default;

    // Its full path. Empty for a pipe.
    virtual std::string location() const = 0;
    // Reads all of it once more, without disturbing the reading that is under way.
    virtual absl::Status ReadAside(logs::LogSink& sink) = 0;
    // For points that have no time.
    virtual int64_t time_ms() const = 0;
    // As LogReader has it.
    virtual std::optional<int64_t> last_epoch_of_fixed_steps() const = 0;
    // Fails if what has been read of it can no longer be trusted.
    virtual absl::Status CheckIntact() const = 0;
    // The backfiller is reading the run. An error ends that.
    virtual absl::Status OnComparing() = 0;
  };

  Backfiller(ServerCalls& calls, const ImportOptions& options, Source& source,
             ImportListener& listener, ImportResult& result);
  // Drops what has not been sent.
  ~Backfiller() override;

  absl::Status Scalars(const logs::Stamp& stamp, std::span<const logs::NamedValue> values) override;
  absl::Status Tensor(const logs::Stamp& stamp, std::string_view name,
                      const logs::LoggedTensor& tensor) override;
  // Where a job has given the run a key, its value stays.
  absl::Status Config(std::string_view json) override;

  // For when it has been given all that the log has so far.
  absl::Status Flush();

  // What it has found in the run may be hidden now.
  bool must_start_over() const { return staleness_ == Staleness::kSuperseded; }
  absl::Status StartOver();

  // All that it has been given.
  const ImportResult::Counts& seen() const { return seen_; }
  uint64_t series() const { return series_; }
  // It has added a point at a step where the run had another.
  bool overlaps() const { return overlaps_; }
  // It has found a point in the run, but at another step.
  bool steps_differ() const { return steps_differ_; }

 private:
  struct Series {
    // The run has it, and it has yet to be read.
    bool unread = false;
    bool seen = false;
    ExistingPoints::Series by_step;
    // Points after this epoch are told by their epoch and value, since their steps may have moved.
    int64_t last_fixed_epoch = INT64_MAX;
    ExistingPoints::Series by_epoch;
  };
  using SeriesByName = absl::flat_hash_map<std::string, Series>;

  enum class Staleness { kUnknown, kSuperseded, kSettled };

  v1::ImportSource NextPart(std::string_view first_row, bool row_has_time);
  absl::Status SupersedeStalePoints();
  absl::Status ListHeld();
  absl::Status Begin(const logs::Stamp& stamp, std::span<const logs::NamedValue> first_row);
  absl::StatusOr<bool> IsHeld(SeriesByName& kind, std::string_view name, const logs::Stamp& stamp,
                              uint64_t content);
  absl::Status ReadHeld(bool tensors, std::string_view name, Series& series);
  logs::Stamp WithTime(logs::Stamp stamp) const;

  ServerCalls& calls_;
  const ImportOptions& options_;
  Source& source_;
  ImportListener& listener_;
  ImportResult& result_;
  std::optional<ImportClaim> claim_;
  v1::ImportSource origin_;
  uint32_t first_rank_ = 0;
  Staleness staleness_ = Staleness::kUnknown;
  // The run's unread series, and those of its points that have been read but not crossed off.
  uint64_t unmatched_ = 0;
  ImportWriters writers_;
  ExistingPoints held_;
  SeriesByName scalars_;
  SeriesByName tensors_;
  ImportResult::Counts seen_;
  uint64_t series_ = 0;
  bool overlaps_ = false;
  bool steps_differ_ = false;
  std::vector<Scalar> lacking_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_BACKFILLER_H_
