#ifndef OUTFEED_SERVER_WATCHDOG_WATCHED_WRITER_H_
#define OUTFEED_SERVER_WATCHDOG_WATCHED_WRITER_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "outfeed/v1/batch.pb.h"
#include "outfeed/v1/query.pb.h"
#include "server/watchdog/alerts/alert_store.h"
#include "server/watchdog/past.h"
#include "server/watchdog/rules/checker.h"
#include "server/watchdog/why/raw_tensors.h"

namespace outfeed::watchdog {

// What one server remembers of one writer, across its connections. None of it is needed for an
// alert to be made once, and what the rules know is made again from the stored series. Any thread
// may call it.
class WatchedWriter {
 public:
  struct Identity {
    Reporter reporter;
    Slot slot;
    uint32_t rank = 0;
    bool is_rank = false;
    // It has said so, or is not rank 0.
    bool has_peers = false;
    // Its last durable batch when it connected.
    uint64_t durable = 0;
  };

  // Stores findings.
  using Recorder = absl::FunctionRef<absl::Status(const Reporter&, std::span<const Finding>)>;
  // The points of a derived series in a range of steps, or nullopt while some are being worked out.
  using DerivedReader = absl::FunctionRef<absl::StatusOr<std::optional<v1::Points>>(
      const std::string& name, int64_t first_step, int64_t last_step)>;

  // As ReadPast. `first_step` is that of its first batch, or the highest if that is stored.
  using PastReader = absl::FunctionRef<Past(int64_t first_step)>;

  struct RawTensors {
    std::vector<Elements> offenders;
    std::vector<Elements> recent;
  };

  WatchedWriter(Identity identity, const storage::WatchdogRecord& record,
                std::atomic<int64_t>& remembered);

  const Identity& identity() const { return identity_; }

  // These never wait.
  void Connect() { ++connections_; }
  void Disconnect() { --connections_; }
  void Hear(absl::Time now) { heard_us_ = absl::ToUnixMicros(now); }
  void MarkRegrouped() { regrouped_ = true; }
  void MarkPeers() { has_peers_ = identity_.is_rank; }
  bool regrouped() const { return regrouped_; }
  bool connected() const { return connections_ > 0; }
  // The last batch that it has judged, or that came before it.
  uint64_t judged() const { return judged_; }
  absl::Time heard() const { return absl::FromUnixMicros(heard_us_); }

  // Judges a cleaned batch, unless it has done so before, and sorts its tensors' `elements`.
  // Findings that `record` fails to store are offered again at the next call.
  absl::StatusOr<RawTensors> Judge(const std::shared_ptr<const Rules>& rules,
                                   const v1::Batch& batch, std::vector<std::string> elements,
                                   absl::Time now, PastReader read_past, Recorder record);

  // Applies the rules to the derived series whose steps seem complete. Returns whether some
  // still wait.
  absl::StatusOr<bool> JudgeEvaluations(const Rules& rules, absl::Time now, DerivedReader read,
                                        Recorder record);

  storage::RankProgress TakeProgress(const Rules& rules);

 private:
  struct Unjudged {
    int64_t first_step = 0;
    int64_t last_step = 0;
    absl::Time arrived;
  };

  void Recall(const Rules& rules, const v1::Batch& batch, PastReader read_past)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteProgress(const v1::Batch& batch, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteEvaluations(const Rules& rules, const v1::Batch& batch, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Flush(Recorder record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  RawTensors Sort(const v1::Batch& batch, std::vector<std::string> elements, absl::Time now) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Identity identity_;
  std::atomic<int> connections_ = 0;
  std::atomic<bool> regrouped_ = false;
  std::atomic<bool> has_peers_ = identity_.has_peers;
  std::atomic<int64_t> heard_us_ = 0;
  std::atomic<uint64_t> judged_;

  absl::Mutex mutex_;
  std::shared_ptr<const Rules> rules_ ABSL_GUARDED_BY(mutex_);
  bool has_recalled_ ABSL_GUARDED_BY(mutex_) = false;
  // Its open episodes in the store, until its first batch.
  std::vector<storage::Episode> inherited_ ABSL_GUARDED_BY(mutex_);
  Episodes episodes_ ABSL_GUARDED_BY(mutex_);
  History history_ ABSL_GUARDED_BY(mutex_);
  Checker checker_ ABSL_GUARDED_BY(mutex_);
  Progress progress_ ABSL_GUARDED_BY(mutex_);
  storage::RankProgress published_ ABSL_GUARDED_BY(mutex_);
  // The last few at which something turned non-finite.
  std::vector<int64_t> failing_steps_ ABSL_GUARDED_BY(mutex_);
  // By the name of the derived series.
  std::map<std::string, Unjudged> evaluations_ ABSL_GUARDED_BY(mutex_);
  // The gradient norms among them whose earlier steps the rules have been shown.
  std::set<std::string> recalled_norms_ ABSL_GUARDED_BY(mutex_);
  std::optional<int64_t> step_at_last_look_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WATCHED_WRITER_H_
