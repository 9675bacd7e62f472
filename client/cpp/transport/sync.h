// Delivers what dead processes left in their spools, whichever client they used.

#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_SYNC_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_SYNC_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace outfeed {

struct SyncOptions {
  // A spool root, or a folder in one. By default the root that a Run would use.
  std::string spool_dir;
  // If given, only the spools of this run.
  std::string run;
  // If given, only the spools that were written for this server; or, under `redirect`, all of them,
  // sent here.
  std::string server;
  bool redirect = false;
  // By default OUTFEED_TOKEN.
  std::string token;
  // How long to keep trying a server that takes nothing.
  absl::Duration patience = absl::Seconds(1);
};

struct SyncResult {
  enum class State {
    kDelivered,
    // Its writer lives, or another process is delivering it.
    kInUse,
    kForAnotherServer,
    // It was removed, since its run is.
    kRunDeleted,
    // It stays, and `error` says why.
    kFailed,
  };

  std::string folder;
  // These three are unknown if the spool's header cannot be read.
  std::string run;
  std::string server;
  uint32_t rank = 0;
  State state = State::kFailed;
  absl::Status error;
  // How many the server did not have before.
  uint64_t batches = 0;
  // Why some were damaged or rejected. The run shows them as gaps.
  std::vector<std::string> losses;
  // What the server would have told the job, such as where an earlier run of its name now is.
  std::vector<std::string> notices;
};

// Gives one result for each spool, the oldest first. It is safe to repeat and to interrupt.
absl::StatusOr<std::vector<SyncResult>> Sync(const SyncOptions& options = {});

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_SYNC_H_
