#ifndef OUTFEED_CLIENT_CPP_LOGGING_RUN_WRITER_H_
#define OUTFEED_CLIENT_CPP_LOGGING_RUN_WRITER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/base/process.h"
#include "client/cpp/base/warner.h"
#include "client/cpp/logging/batch_queue.h"
#include "client/cpp/logging/budget.h"
#include "client/cpp/logging/offenders.h"
#include "client/cpp/logging/outbox.h"
#include "client/cpp/logging/run_options.h"
#include "client/cpp/logging/system_monitor.h"
#include "client/cpp/spool/writer.h"
#include "client/cpp/transport/endpoint.h"

namespace outfeed {

// A Run's options, with all that the environment adds to them.
struct WriterSettings {
  static absl::StatusOr<WriterSettings> Resolve(std::string_view run, const RunOptions& options);

  SpoolHeader MakeHeader() const { return {writer, endpoint.server, !endpoint.is_unnamed}; }

  v1::Writer writer;
  Endpoint endpoint;
  std::filesystem::path spool_root;
  size_t max_memory_bytes = 0;
  size_t max_spool_bytes = 0;
  size_t max_raw_tensor_bytes = 0;
  absl::Duration system_interval;
  GpuSelection gpus;
  absl::Duration close_timeout;
  std::function<void(std::string_view)> on_warning;
};

// One process's part of a run. Data passes from the queue to the outbox, and from there to the
// server and the spool; subclasses say which threads move it. Any thread may call the public
// methods.
class RunWriter {
 public:
  RunWriter(const RunWriter&) = delete;
  RunWriter& operator=(const RunWriter&) = delete;
  virtual ~RunWriter() = default;

  const WriterSettings& settings() const { return settings_; }
  // False in a forked child, which may read only the settings and what the queue gives unlocked.
  bool belongs_to_this_process() const { return generation_ == ForkGeneration(); }
  const Budget& budget() const { return budget_; }
  Warner& warner() { return warner_; }
  BatchQueue& queue() { return queue_; }
  Offenders& offenders() { return offenders_; }

  // Follows each addition to the queue.
  virtual void OnLogged() {}
  virtual bool StopRequested() { return outbox_.stop_requested(); }
  v1::Stop stop() const { return outbox_.state().progress.saved().stop(); }

  // Waits until what was logged would survive the death of the process.
  virtual void Persist(absl::Time /*deadline*/) {}

  // As in Run. Only the first Close has an effect.
  virtual absl::Status Flush(absl::Time deadline) = 0;
  virtual absl::Status Close(const v1::End& end, absl::Time deadline) = 0;

 protected:
  enum class Sends { kItself, kThroughSpool };

  RunWriter(WriterSettings settings, Sends sends, std::optional<int64_t> last_step);

  void Pack(BatchQueue::Item item);

  // These five are for one thread at a time.
  // Spools the batches added up to `cutoff`, and the end once all are. Warns of a failure, after
  // which they stay in memory.
  absl::Status SpoolUpTo(absl::Time cutoff);
  // Leaves word of all that the segments lack, so that it becomes a gap of its true size even if
  // the process is killed.
  void UpdateTally();
  // Spools all that it can, and lets go of the spool.
  void LeaveSpoolForOthers();
  void TrimSpool(uint64_t durable_number);
  SpoolWriter& spool() { return spool_; }

  // What a flush up to `number` comes to, now that its waiting is over.
  absl::Status FlushStatus(uint64_t number);

  const SpoolFolder& folder() const { return folder_; }
  Outbox& outbox() { return outbox_; }

 private:
  absl::Status AppendUpTo(absl::Time cutoff);

  const WriterSettings settings_;
  const uint64_t generation_ = ForkGeneration();
  const SpoolFolder folder_;
  Warner warner_;
  Budget budget_;
  BatchQueue queue_;
  Offenders offenders_;
  Outbox outbox_;
  SpoolWriter spool_;
  bool end_is_spooled_ = false;
  bool has_tally_ = false;
  std::atomic<uint64_t> reported_losses_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_RUN_WRITER_H_
