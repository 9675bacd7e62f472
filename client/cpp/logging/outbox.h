#ifndef OUTFEED_CLIENT_CPP_LOGGING_OUTBOX_H_
#define OUTFEED_CLIENT_CPP_LOGGING_OUTBOX_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/base/warner.h"
#include "client/cpp/logging/batch_queue.h"
#include "client/cpp/logging/budget.h"
#include "client/cpp/logging/tally.h"
#include "client/cpp/spool/folder.h"
#include "client/cpp/spool/outgoing.h"
#include "client/cpp/spool/reader.h"
#include "client/cpp/transport/progress.h"
#include "client/cpp/transport/sender.h"

namespace outfeed {

// A writer's batches from their serialising to their acknowledgement, and what the server has said
// of them. A batch stays in memory until it is spooled, and longer while there is room. One thread
// may send from it; any may call the rest.
class Outbox final : public BatchSource {
 public:
  struct Entry {
    uint64_t number = 0;
    BatchBytes bytes;
    absl::Time added;
  };

  struct State {
    Progress progress;
    uint64_t last_number = 0;
    // Follows the batch `last_number`.
    std::optional<v1::End> end;
    bool ended = false;
    // Why the last delivery failed, until the server answers again.
    absl::Status failure;
    uint64_t rejection_count = 0;

    // Nothing more will be sent.
    bool is_settled() const { return ended || IsRefusal(failure); }
  };

  Outbox(v1::Writer writer, SpoolFolder folder, size_t max_cached_bytes, BatchQueue& queue,
         Budget& budget, Warner& warner);

  // Numbers rise by one. Nothing is added after the end.
  void Add(uint64_t number, std::string bytes, Tally logged);
  // Whatever the queue has counted and has not given up by now becomes a gap. A `description` goes
  // just before the end.
  void End(v1::End end, std::optional<v1::Batch> description = std::nullopt);
  void SetFailure(absl::Status failure);

  // The oldest batch that is neither spooled nor acknowledged.
  std::optional<Entry> FirstUnspooled() const;
  void MarkSpooled(uint64_t number);

  // The end with its batch's number, or else what would stand for them if the process were killed.
  SpoolTally TallySoFar() const;

  State state() const;
  bool stop_requested() const { return stop_requested_; }

  // Gives up at the deadline, and when nothing more will be sent.
  void WaitUntilDurable(uint64_t number, absl::Time deadline) const;
  // While the server is away, the spool is good enough for this one.
  void WaitUntilSafe(uint64_t number, absl::Time deadline) const;
  // Waits until anything has happened since the call that gave `version`, and gives the next.
  uint64_t WaitForChange(uint64_t version, absl::Time deadline) const;
  // Ends that wait.
  void NotifyChange();

  v1::Hello MakeHello() override;
  absl::StatusOr<Outgoing> Next(uint64_t number) override;
  void OnResponse(const v1::IngestResponse& response) override;

 private:
  void AddLocked(uint64_t number, std::string bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For a batch that this class makes itself.
  void AddLast(v1::Batch batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Counts and warns of the loss of batches from `number` on, of which the spool has only `found`.
  v1::Skip GiveUp(uint64_t number, uint64_t last_absent, const Outgoing& found);
  void ForgetUpTo(uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const v1::Writer writer_;
  const size_t max_cached_bytes_;
  BatchQueue& queue_;
  Budget& budget_;
  Warner& warner_;
  SpoolReader reader_;
  std::atomic<bool> stop_requested_ = false;

  mutable absl::Mutex mutex_;
  std::map<uint64_t, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  // By the number of a batch, all that was logged up to its end.
  std::map<uint64_t, Tally> tallies_ ABSL_GUARDED_BY(mutex_) = {{0, Tally()}};
  bool must_describe_again_ ABSL_GUARDED_BY(mutex_) = false;
  // For a server whose loss came to light when the queue was closed. It goes just before the end.
  std::optional<v1::Batch> description_ ABSL_GUARDED_BY(mutex_);
  uint64_t spooled_number_ ABSL_GUARDED_BY(mutex_) = 0;
  State state_ ABSL_GUARDED_BY(mutex_);
  uint64_t version_ ABSL_GUARDED_BY(mutex_) = 1;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_OUTBOX_H_
