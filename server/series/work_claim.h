#ifndef OUTFEED_SERVER_SERIES_WORK_CLAIM_H_
#define OUTFEED_SERVER_SERIES_WORK_CLAIM_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/store/store.h"

namespace outfeed {

// Says which markers of one kind of pending work a server is seeing to, so that the others leave
// them alone until it has gone. A claim is one counter in the catalogue, and covers every marker
// whose key has its id. It lapses when another server has seen it stand still for some rounds, so
// no clocks need agree. It only spares effort: a wrong verdict has work done twice.
//
// In a store that is not shared, nothing is written. Any thread may call it.
class WorkClaim {
 public:
  // The least time between two calls of FindUnclaimed.
  static constexpr absl::Duration kRound = absl::Seconds(2);
  static constexpr int kRoundsToLapse = 6;

  WorkClaim(Store& store, std::string_view work);
  // Gives the claim up, so that others take over at once.
  ~WorkClaim();

  // If it has lapsed, makes a new one with another id.
  absl::Status Renew();

  // How the key of a marker must begin to be covered. Renews the claim if it could have lapsed.
  absl::StatusOr<std::string> MarkerPrefix();

  // Ends the claims that have stood still, and returns up to `limit` markers that none covers, in
  // order. One thread at a time may call it.
  absl::StatusOr<std::vector<Store::Entry>> FindUnclaimed(size_t limit);

 private:
  // Counters by the prefix of their markers.
  using Claims = std::map<std::string, std::string>;
  struct Renewal {
    std::string counter;
    int rounds_unchanged = 0;
  };

  absl::Status RenewLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Claims> ReadClaims();
  absl::StatusOr<Claims> EndLapsedClaims();
  std::string ClaimKey(std::string_view marker_prefix) const;

  Store& store_;
  const std::string claims_prefix_;
  const std::string markers_prefix_;
  std::map<std::string, Renewal> renewals_;

  absl::Mutex mutex_;
  std::string own_prefix_ ABSL_GUARDED_BY(mutex_);
  // 0 until the claim is stored.
  uint64_t counter_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time safe_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_WORK_CLAIM_H_
