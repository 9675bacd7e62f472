#include "server/series/blobs.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/store/large_value.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kWriteBytes = 4 << 20;
constexpr size_t kEntryOverheadBytes = 256;

}  // namespace

absl::StatusOr<BlobId> BlobWriter::Add(char tag, std::string_view bytes) {
  const BlobId id = {commit_, next_index_++};
  AppendLargeValue(partition_, BlobKey(tag, id), bytes, pending_);
  pending_bytes_ += bytes.size();
  if (pending_bytes_ >= kWriteBytes) OUTFEED_RETURN_IF_ERROR(Flush());
  return id;
}

absl::Status BlobWriter::Flush() {
  if (pending_.empty()) return absl::OkStatus();
  // First and alone, since an insert may land in part. Again each time, since a collector takes
  // the intent of a commit that has been overtaken, even while that is still writing.
  OUTFEED_RETURN_IF_ERROR(
      store_.Insert(std::array{Store::Entry{partition_, commit_.KeyPrefix(kIntentTag), ""}}));
  pending_bytes_ = 0;
  return store_.Insert(std::exchange(pending_, {}));
}

absl::StatusOr<std::string> BlobCache::GetUncached(std::string_view partition, char tag,
                                                   BlobId id) {
  OUTFEED_ASSIGN_OR_RETURN(auto bytes, GetLargeValue(store_, partition, BlobKey(tag, id)));
  if (bytes.has_value()) return *std::move(bytes);
  return absl::AbortedError(absl::StrFormat("blob %c%d of generation %d is missing from %s", tag,
                                            id.index, id.commit.generation, partition));
}

std::shared_ptr<void> BlobCache::Pin(CommitId commit) {
  absl::MutexLock lock(mutex_);
  ++pins_[commit.nonce];
  return {this, [this, commit](void*) {
            absl::MutexLock unpinning(mutex_);
            if (--pins_[commit.nonce] == 0) pins_.erase(commit.nonce);
          }};
}

bool BlobCache::IsPinned(CommitId commit) {
  absl::MutexLock lock(mutex_);
  return pins_.contains(commit.nonce);
}

absl::StatusOr<BlobCache::Blob> BlobCache::Get(std::string_view partition, char tag, BlobId id) {
  std::string key = absl::StrCat(partition, " ", BlobKey(tag, id));
  {
    absl::MutexLock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return found->second->second;
    }
  }
  OUTFEED_ASSIGN_OR_RETURN(std::string bytes, GetUncached(partition, tag, id));
  Blob blob = std::make_shared<const std::string>(std::move(bytes));

  absl::MutexLock lock(mutex_);
  if (index_.contains(key)) return blob;
  entries_.emplace_front(std::move(key), blob);
  index_[entries_.front().first] = entries_.begin();
  bytes_ += blob->size() + kEntryOverheadBytes;
  while (bytes_ > max_bytes_) {
    bytes_ -= entries_.back().second->size() + kEntryOverheadBytes;
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }
  return blob;
}

}  // namespace outfeed
