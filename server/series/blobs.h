// Blobs: the immutable values that sealing writes.

#ifndef OUTFEED_SERVER_SERIES_BLOBS_H_
#define OUTFEED_SERVER_SERIES_BLOBS_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/store/bytes.h"
#include "server/store/store.h"

namespace outfeed {

// One try at making a generation of a shard's manifest. Of those with one generation, one wins.
struct CommitId {
  uint64_t generation = 0;
  uint64_t nonce = 0;

  std::string KeyPrefix(char tag) const { return Key(tag, generation, nonce); }

  void Encode(std::string& out) const {
    PutVarint(generation, out);
    PutFixed(nonce, out);
  }
  static CommitId Decode(ByteReader& in) { return {in.Varint(), in.Fixed<uint64_t>()}; }

  bool operator==(const CommitId&) const = default;
};

struct BlobId {
  CommitId commit;
  uint32_t index = 0;
};

inline std::string BlobKey(char tag, BlobId id) {
  return Key(tag, id.commit.generation, id.commit.nonce, id.index);
}

// Writes the blobs of one commit, a few megabytes at a time. With each write goes the commit's
// intent, by which they are found and deleted if it never commits.
class BlobWriter {
 public:
  BlobWriter(Store& store, std::string partition, CommitId commit)
      : store_(store), partition_(std::move(partition)), commit_(commit) {}

  // `tag` is kChunkTag or kSegmentTag.
  absl::StatusOr<BlobId> Add(char tag, std::string_view bytes);
  absl::Status Flush();

 private:
  Store& store_;
  const std::string partition_;
  const CommitId commit_;
  uint32_t next_index_ = 0;
  std::vector<Store::Entry> pending_;
  size_t pending_bytes_ = 0;
};

// Reads blobs, keeping those used most recently. Any thread may call it.
class BlobCache {
 public:
  using Blob = std::shared_ptr<const std::string>;

  BlobCache(Store& store, size_t max_bytes) : store_(store), max_bytes_(max_bytes) {}

  Store& store() const { return store_; }

  // ABORTED if the blob is gone, as happens to a reader that outlasts its manifest by too long.
  absl::StatusOr<Blob> Get(std::string_view partition, char tag, BlobId id);
  // For chunks of records, which are many and would push out the summaries.
  absl::StatusOr<std::string> GetUncached(std::string_view partition, char tag, BlobId id);

  // This server's sealer does not delete a commit's segment until the result is destroyed, so a
  // slow query can finish.
  std::shared_ptr<void> Pin(CommitId commit);
  bool IsPinned(CommitId commit);

 private:
  using Entries = std::list<std::pair<std::string, Blob>>;

  Store& store_;
  const size_t max_bytes_;
  absl::Mutex mutex_;
  // The most recently used first.
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string_view, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Counts, by the commit's nonce.
  absl::flat_hash_map<uint64_t, size_t> pins_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_BLOBS_H_
