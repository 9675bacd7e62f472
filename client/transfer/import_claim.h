#ifndef OUTFEED_CLIENT_TRANSFER_IMPORT_CLAIM_H_
#define OUTFEED_CLIENT_TRANSFER_IMPORT_CLAIM_H_

#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "client/transfer/server_calls.h"
#include "outfeed/v1/transfer.pb.h"

namespace outfeed {

inline absl::Status RunReplacedError() {
  return absl::FailedPreconditionError("the run was deleted or renamed, and another has its name");
}

// The sole right to import one log into a run, which a thread of its own renews. Unless Release is
// called it is left to lapse, as is right while a batch may still be on its way.
class ImportClaim {
 public:
  ImportClaim(ServerCalls& calls, v1::ClaimImportRequest request);
  ~ImportClaim();

  // Waits for any other import of the log to end. NOT_FOUND if there is no such run. Once it has
  // succeeded, any thread may call Confirm.
  absl::Status Acquire(ImportListener& listener);

  // Makes sure that the claim will hold for some seconds yet. ABORTED if another import has had it
  // meanwhile, and so may have added to the run.
  absl::Status Confirm();

  void Release();

  const std::string& run_id() const { return run_id_; }

 private:
  absl::Status Renew();
  void StopRenewing();

  ServerCalls& calls_;
  const v1::ClaimImportRequest request_;
  // These are set by Acquire.
  std::string run_id_;
  absl::Duration lease_;
  std::thread renewer_;

  absl::Notification ending_;
  absl::Mutex mutex_;
  absl::Time renewed_ ABSL_GUARDED_BY(mutex_);
  bool lost_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_IMPORT_CLAIM_H_
