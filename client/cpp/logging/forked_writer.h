#ifndef OUTFEED_CLIENT_CPP_LOGGING_FORKED_WRITER_H_
#define OUTFEED_CLIENT_CPP_LOGGING_FORKED_WRITER_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/logging/run_writer.h"

namespace outfeed {

// The writer of a forked process, where gRPC would hang. It has no thread: each call appends to the
// spool, since the process may end in _exit, and the parent delivers from there.
class ForkedWriter final : public RunWriter {
 public:
  // Continues `inherited` as a child of its own. It touches no file until something is logged.
  static std::unique_ptr<ForkedWriter> ChildOf(RunWriter& inherited);

  ForkedWriter(WriterSettings settings, std::optional<int64_t> last_step);

  void OnLogged() override;
  bool StopRequested() override;
  absl::Status Flush(absl::Time deadline) override;
  absl::Status Close(const v1::End& end, absl::Time deadline) override;

 private:
  void Commit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Learns what the server has told the parent, unless it was read less than `max_age` ago.
  void ReadProgress(absl::Duration max_age) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AwaitDelivery(uint64_t number, absl::Time deadline);

  bool shares_parents_run_ = false;
  absl::Mutex mutex_;
  bool has_spool_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Time progress_read_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_FORKED_WRITER_H_
