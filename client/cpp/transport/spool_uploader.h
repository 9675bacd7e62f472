#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_SPOOL_UPLOADER_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_SPOOL_UPLOADER_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/base/process.h"
#include "client/cpp/base/warner.h"
#include "client/cpp/transport/connection.h"
#include "client/cpp/transport/sender.h"
#include "client/cpp/transport/spool_delivery.h"

namespace outfeed {

// Delivers other processes' spools for a writer: once, what earlier starts of its run left, and
// from then on what its forked children log. One thread runs it; any may call the rest.
class SpoolUploader {
 public:
  // `own` is the header of the writer's own spool.
  SpoolUploader(const std::filesystem::path& root, SpoolHeader own, Connection connection,
                Warner& warner);

  // Returns when cancelled.
  void Run();
  void Cancel();

  // Asks for all that the children have logged so far, and gives a ticket to wait with.
  uint64_t RequestRound();
  // These return false at the deadline.
  bool WaitForRound(uint64_t ticket, absl::Time deadline);
  bool WaitForLeftovers(absl::Time deadline);

 private:
  // These return false if they should be tried again.
  bool DeliverLeftovers();
  bool DeliverChildren();
  bool Deliver(SpoolDelivery& delivery, const SpoolFolder& folder);

  bool HasForked() const { return ForkCount() != forks_before_; }

  const SpoolHeader own_;
  const std::filesystem::path family_;
  const uint64_t forks_before_ = ForkCount();
  Warner& warner_;
  Sender sender_;
  std::map<std::filesystem::path, std::unique_ptr<SpoolDelivery>> children_;

  absl::Mutex mutex_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  bool leftovers_done_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t requested_round_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t finished_round_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_SPOOL_UPLOADER_H_
