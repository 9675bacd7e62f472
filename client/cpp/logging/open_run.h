#ifndef OUTFEED_CLIENT_CPP_LOGGING_OPEN_RUN_H_
#define OUTFEED_CLIENT_CPP_LOGGING_OPEN_RUN_H_

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/logging/endings/signals.h"
#include "client/cpp/logging/run_writer.h"

namespace outfeed {

// Ties a run's writer to the life of the process: a forked child gets a writer of its own, and
// exit(), std::terminate() and a deadly SIGTERM or SIGINT close what is still open. Any thread may
// call it.
class OpenRun : public std::enable_shared_from_this<OpenRun> {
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

  // Whether SIGTERM or SIGINT has come since the run was opened.
  bool was_signalled() const { return SignalCount() != signals_before_; }
  // Describes the exception that this thread is handling, unless the run was opened within that.
  std::optional<std::string> CaughtException() const;

  // Ends the writer as failed if there is a `failure`, as stopped if it has been told to stop or
  // was signalled, and otherwise as finished.
  absl::Status Close(const std::optional<std::string>& failure, absl::Time deadline,
                     absl::Time ended = absl::Now());

  // For a Run that is destroyed. If that may be on the way to an exit status that is not 0, it only
  // flushes, and leaves the closing to the exit, to the next Create or to a timer.
  void Release(const std::optional<std::string>& failure);
  bool is_released() const { return released_us_ != 0; }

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
  const uint64_t signals_before_ = SignalCount();
  const std::exception_ptr exception_before_ = std::current_exception();
  // When Release left the run open, and how much of the time for closing it had used.
  std::atomic<int64_t> released_us_ = 0;
  std::atomic<int64_t> waited_us_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_OPEN_RUN_H_
