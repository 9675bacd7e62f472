#ifndef OUTFEED_SERVER_INGEST_WRITER_CONNECTION_H_
#define OUTFEED_SERVER_INGEST_WRITER_CONNECTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "outfeed/v1/ingest.pb.h"
#include "server/base/call.h"
#include "server/ingest/activity_tracker.h"
#include "server/ingest/batch_check.h"
#include "server/ingest/series_limit.h"
#include "server/runs/catalog.h"
#include "server/runs/deletions.h"
#include "server/series/evaluation/evaluator.h"
#include "server/series/sealer.h"
#include "server/watchdog/watchdog.h"

namespace outfeed {

// What ingest works with.
struct IngestParts {
  Catalog& catalog;
  Sealer& sealer;
  Evaluator& evaluator;
  SeriesLimit& series_limit;
  Watchdog& watchdog;
};

// What batches bring, for the server's metrics.
struct Intake {
  size_t batches = 0;
  size_t rejected_batches = 0;
  size_t points = 0;
  size_t tensors = 0;
  size_t bytes = 0;

  void Add(const Intake& other);
  // Once they are durable.
  void Count() const;
};

// What remains to be inserted for a batch to be durable.
struct PreparedBatch {
  uint64_t number = 0;
  // Empty for a batch that was taken before.
  std::vector<Store::Entry> entries;
  // Empty if all of it was valid.
  std::string rejection;
  // If the batch has led to a stop of the writer's attempt.
  std::optional<v1::Stop> stop;
  Intake intake;
  // For IngestResponse.notices.
  std::optional<std::string> notice;
};

// One connection of a writer, by stream or by unary call. One thread at a time may call it, and
// calls block. Several connections of one writer may be open at once, here or on other servers:
// they store the same values under the same keys.
class WriterConnection {
 public:
  static absl::StatusOr<WriterConnection> Open(const IngestParts& parts, const Call& call,
                                               const v1::Hello& hello, absl::Time received,
                                               bool is_stream = false);

  const Enrolment& enrolment() const { return enrolment_; }
  // The first response.
  const v1::IngestResponse& greeting() const { return greeting_; }

  // These three fail if a number is left out or the store fails. Once one has succeeded, its
  // entries must be inserted before any later one's are acknowledged.
  //
  // `encoded` is `batch` as it arrived, or empty.
  absl::StatusOr<PreparedBatch> Prepare(v1::Batch batch, std::string_view encoded = {});
  absl::StatusOr<PreparedBatch> PrepareSkip(const v1::Skip& skip);
  // For a batch of which nothing can be read.
  absl::StatusOr<PreparedBatch> PrepareRejection(uint64_t number, const std::string& reason);

  // How often a stop had been withdrawn when the greeting was made.
  uint64_t stops_cleared() const { return stops_cleared_; }
  Fate fate() const { return fate_; }

  // Notes that the writer is alive. ABORTED if it must connect again.
  absl::Status Touch();

  // Once all its batches are durable.
  absl::Status End(const v1::End& end);

  // What records that the stream closed at `time`, or null if the writer has ended. It may outlive
  // this.
  std::function<void()> RecorderOfClosing(absl::Time time);

 private:
  WriterConnection(const IngestParts& parts, Enrolment enrolment)
      : parts_(parts), enrolment_(std::move(enrolment)) {}

  Store& store() const { return parts_.catalog.store(); }
  absl::Status CheckOrder(uint64_t first, uint64_t last) const;
  // The config, tags and rules.
  absl::Status ApplyConfig(const v1::Batch& batch, Faults& faults);
  PreparedBatch Journal(uint64_t last, std::string_view batch);
  absl::Status RecordActivity();
  // What follows from the run that the writer has turned out to be of.
  struct Standing {
    // Empty if it is the same as the last.
    std::optional<std::string> notice;
    std::optional<v1::Stop> stop;
  };
  absl::StatusOr<Standing> ReviewStanding();
  // The part of `logged` that is neither stored, nor on its way to the store, nor in a gap.
  absl::StatusOr<v1::Tally> FindMissing(const v1::Tally& logged, const v1::Tally& in_gaps);

  IngestParts parts_;
  Enrolment enrolment_;
  ShardScheduler::Lease lease_;
  std::unique_ptr<WriterWatch> watch_;
  v1::IngestResponse greeting_;
  // The highest number that is durable or prepared.
  uint64_t taken_ = 0;
  // What the batches that were prepared here add to the store.
  v1::Tally prepared_;
  ActivityTracker tracker_;
  std::string run_name_;
  bool may_be_told_ = false;
  bool may_inherit_stop_ = false;
  std::string last_notice_;
  bool has_ended_ = false;
  // When its last stream closed, until it has shown that it outlived that.
  int64_t given_up_us_ = 0;
  uint64_t stops_cleared_ = 0;
  Fate fate_ = Fate::kShown;
  absl::Time opened_;
  absl::Time touched_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_WRITER_CONNECTION_H_
