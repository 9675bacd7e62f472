// The store has a run's names as 64-bit hashes, in a list of numbered entries. Entry N is added by
// a compare-and-set, by a server that has read all before it, so the count is exact. An empty
// entry clears the list.

#include "server/ingest/series_limit.h"

#include <algorithm>
#include <atomic>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/ingest/batch_records.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// In names, of about 10 bytes each.
constexpr size_t kCacheWeight = 1 << 20;
constexpr size_t kWeightOfRun = 32;

// FNV-1a. It is stored, so it must never change. A collision only lets one more name in.
uint64_t HashOf(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : name) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return hash;
}

std::vector<bool> NamesInUse(const v1::Batch& batch) {
  std::vector<bool> used(batch.names_size());
  for (const uint32_t index : batch.scalars().name_indexes()) used[index] = true;
  ForEachMessage(batch, [&](const auto& record) { used[record.name_index()] = true; });
  return used;
}

}  // namespace

struct SeriesLimit::Names {
  void Add(std::string_view entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    if (entry.empty()) hashes.clear();
    for (ByteReader reader(entry); !reader.done() && reader.ok();) {
      hashes.insert(reader.Fixed<uint64_t>());
    }
    ++entries;
    count = hashes.size();
  }

  absl::Status CatchUp(Store& store, const std::string& partition)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const KeyRange rest = {Key(kSeriesNamesTag, entries), Key(kSeriesNamesTag + 1)};
    return store.Scan(partition, {&rest, 1}, [&](std::string_view key, std::string_view entry) {
      mutex.AssertHeld();
      // A scan may miss an entry that is being added, and see a later one.
      if (key != Key(kSeriesNamesTag, entries)) return false;
      Add(entry);
      return true;
    });
  }

  absl::Mutex mutex;
  absl::flat_hash_set<uint64_t> hashes ABSL_GUARDED_BY(mutex);
  uint32_t entries ABSL_GUARDED_BY(mutex) = 0;
  std::atomic<size_t> count = 0;
};

absl::StatusOr<SeriesLimit::Excess> SeriesLimit::Enforce(const std::string& run_id,
                                                         v1::Batch& batch) {
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<bool> refused, Admit(run_id, batch));
  if (refused.empty()) return Excess();
  const std::string& first = batch.names(std::ranges::find(refused, true) - refused.begin());
  Excess excess = {
      .reason = absl::StrCat("the run has its limit of ", max_names_.load(),
                             " series (max_series_per_run), so new ones such as ", Quoted(first),
                             " are refused; does a name hold the step?"),
      .whole = batch};
  RemoveScalars(
      *batch.mutable_scalars(), [&](uint32_t name, int64_t) { return refused[name]; },
      excess.removed);
  RemoveMessages(
      batch, [&](auto, const auto& record) { return refused[record.name_index()]; },
      excess.removed);
  return excess;
}

absl::StatusOr<std::vector<bool>> SeriesLimit::Admit(const std::string& run_id,
                                                     const v1::Batch& batch) {
  const std::shared_ptr<Names> names = NamesOf(run_id);
  {
    absl::ReaderMutexLock lock(names->mutex);
    const auto known = [&](const std::string& name) ABSL_SHARED_LOCKS_REQUIRED(names->mutex) {
      return names->hashes.contains(HashOf(name));
    };
    if (std::ranges::all_of(batch.names(), known)) return std::vector<bool>();
  }
  const std::vector<bool> used = NamesInUse(batch);
  const std::string partition = RunPartition(run_id);
  absl::MutexLock lock(names->mutex);
  const size_t count_before = names->count;
  while (true) {
    std::vector<bool> refused;
    absl::flat_hash_set<uint64_t> fresh;
    std::string entry;
    for (int i = 0; i < batch.names_size() && entry.size() < Store::kMaxValueBytes; ++i) {
      const uint64_t hash = HashOf(batch.names(i));
      if (!used[i] || names->hashes.contains(hash) || fresh.contains(hash)) continue;
      if (names->count + fresh.size() < max_names_) {
        fresh.insert(hash);
        PutFixed(hash, entry);
      } else {
        refused.resize(batch.names_size());
        refused[i] = true;
      }
    }
    // Most new names are only new to this server, and reading them is cheaper than a write.
    const uint32_t number = names->entries;
    if (!entry.empty() || !refused.empty()) {
      OUTFEED_RETURN_IF_ERROR(names->CatchUp(store_, partition));
    }
    if (names->entries != number) continue;
    if (entry.empty()) {
      Weigh(names->count - std::min<size_t>(count_before, names->count));
      return refused;
    }
    OUTFEED_ASSIGN_OR_RETURN(
        const bool added,
        store_.CompareAndSet(partition, Key(kSeriesNamesTag, number), std::nullopt, entry));
    if (added) names->Add(entry);
  }
}

absl::Status SeriesLimit::StartOver(const std::string& run_id) {
  const std::shared_ptr<Names> names = NamesOf(run_id);
  const std::string partition = RunPartition(run_id);
  absl::MutexLock lock(names->mutex);
  while (true) {
    OUTFEED_RETURN_IF_ERROR(names->CatchUp(store_, partition));
    if (names->count == 0) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(
        const bool added,
        store_.CompareAndSet(partition, Key(kSeriesNamesTag, names->entries), std::nullopt, ""));
    if (added) return names->CatchUp(store_, partition);
  }
}

std::shared_ptr<SeriesLimit::Names> SeriesLimit::NamesOf(const std::string& run_id) {
  std::shared_ptr<Names> names;
  {
    absl::MutexLock lock(mutex_);
    if (const auto found = recent_.find(run_id); found != recent_.end()) return found->second;
    auto older = older_.extract(run_id);
    names = recent_[run_id] = older.empty() ? std::make_shared<Names>() : std::move(older.mapped());
  }
  Weigh(kWeightOfRun + names->count);
  return names;
}

void SeriesLimit::Weigh(size_t names) {
  absl::MutexLock lock(mutex_);
  recent_weight_ += names;
  if (recent_weight_ <= kCacheWeight) return;
  older_ = std::exchange(recent_, {});
  recent_weight_ = 0;
}

}  // namespace outfeed
