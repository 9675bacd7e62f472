#ifndef OUTFEED_CLIENT_CPP_OPEN_RUN_H_
#define OUTFEED_CLIENT_CPP_OPEN_RUN_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/run_writer.h"

namespace outfeed {

// Ties a run's writer to the life of the process: a forked child gets a writer of its own, and
// exit() and std::terminate() close what is still open. Any thread may call it.
class OpenRun {
 public:
  static absl::StatusOr<std::shared_ptr<OpenRun>> Create(WriterSettings settings);

  explicit OpenRun(std::shared_ptr<RunWriter> writer);
  OpenRun(const OpenRun&) = delete;
  OpenRun& operator=(const OpenRun&) = delete;
  ~OpenRun();

  // This process's writer.
  RunWriter& writer() {
    RunWriter* const current = current_.load(std::memory_order_acquire);
    return current->belongs_to_this_process() ? *current : ReplaceInherited(current);
  }

  bool ShouldStop();

  // Ends the writer as failed if there is a `failure`, as stopped if it has been told to stop, and
  // otherwise as finished.
  absl::Status Close(std::optional<std::string_view> failure, absl::Time deadline);

  // How long a close that nobody asked for may wait. A child's data is safe in its spool, and its
  // parent may be waiting for it to exit.
  absl::Duration ImplicitCloseTimeout();

 private:
  RunWriter& ReplaceInherited(RunWriter* inherited);

  // Points to the writer of the process that opened the run.
  std::unique_ptr<std::shared_ptr<RunWriter>> original_;
  // Owned, if it is a child's.
  std::atomic<RunWriter*> current_;
  std::atomic<bool> told_to_stop_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_OPEN_RUN_H_
