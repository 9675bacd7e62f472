#ifndef OUTFEED_SERVER_ADMIN_BACKUP_SOURCE_H_
#define OUTFEED_SERVER_ADMIN_BACKUP_SOURCE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "outfeed/v1/storage.pb.h"
#include "server/base/clock.h"
#include "server/base/periodic_task.h"
#include "server/store/embedded_store.h"

namespace outfeed {

// Hands out snapshots of the store a page at a time, as the bytes of a backup's `entries`: each
// entry's full key and then its value, both after their size as a varint. Any thread may call it.
class BackupSource {
 public:
  BackupSource(EmbeddedStore& store, Clock clock);

  // Returns the first page's token.
  absl::StatusOr<std::string> Start();
  absl::Status Continue(std::string_view page_token, v1::ContinueBackupResponse& page);

 private:
  struct Backup {
    std::shared_ptr<EmbeddedStore::Snapshot> snapshot;
    absl::Time last_used;
  };

  // A snapshot keeps deleted runs' space, so none may be left open.
  void DropAbandoned() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::shared_ptr<EmbeddedStore::Snapshot>> Find(uint64_t id);

  EmbeddedStore& store_;
  const Clock clock_;
  absl::Mutex mutex_;
  std::map<uint64_t, Backup> backups_ ABSL_GUARDED_BY(mutex_);
  PeriodicTask expiry_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ADMIN_BACKUP_SOURCE_H_
