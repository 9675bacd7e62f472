#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_SPOOL_DELIVERY_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_SPOOL_DELIVERY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/spool/folder.h"
#include "client/cpp/spool/reader.h"
#include "client/cpp/transport/progress.h"
#include "client/cpp/transport/sender.h"

namespace outfeed {

struct FoundSpool {
  SpoolFolder folder;
  absl::StatusOr<SpoolHeader> header;
};

// The spools in `path`, in the order in which to deliver them: the oldest writer first.
absl::StatusOr<std::vector<FoundSpool>> FindSpools(const std::filesystem::path& path);

// Delivers a spool that another process wrote, and holds its locks. For one thread at a time.
class SpoolDelivery final : BatchSource {
 public:
  enum class Writers { kDeadOnly, kAlsoLiving };

  // Gives null if the spool is in use or gone.
  static absl::StatusOr<std::unique_ptr<SpoolDelivery>> Claim(const SpoolFolder& folder,
                                                              Writers writers);

  // Sends what is there now on one stream, or makes no call if nothing is. Once the writer's end
  // is acknowledged it removes the spool. After a refusal it only repeats that.
  absl::Status Advance(Sender& sender);

  // Removes the spool, unless its writer still lives.
  void Discard();

  bool is_complete() const { return complete_; }
  bool was_answered() const;
  // How many batches the server has taken from here, or been told are lost.
  uint64_t acknowledged_batches() const;
  // Why batches were rejected or skipped, since the last call.
  std::vector<std::string> TakeLosses();
  // What the server had to say, since the last call.
  std::vector<std::string> TakeNotices();

 private:
  SpoolDelivery(const SpoolFolder& folder, SpoolHeader header, SpoolLocks locks);

  v1::Hello MakeHello() override;
  absl::StatusOr<Outgoing> Next(uint64_t number) override;
  void OnResponse(const v1::IngestResponse& response) override;

  Progress progress() const;

  const SpoolFolder folder_;
  const SpoolHeader header_;
  SpoolLocks locks_;
  SpoolReader reader_;
  bool complete_ = false;
  absl::Status refusal_;

  mutable absl::Mutex mutex_;
  Progress progress_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  // Of the first answer.
  std::optional<uint64_t> first_durable_number_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> losses_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> notices_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_SPOOL_DELIVERY_H_
