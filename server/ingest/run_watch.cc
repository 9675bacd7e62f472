#include "server/ingest/run_watch.h"

#include <utility>

#include "server/runs/catalog.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

constexpr absl::Duration kPollInterval = absl::Seconds(1);

absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

}  // namespace

RunWatch::RunWatch(Store& store, Clock clock) : store_(store) {
  polling_.Start("run-watch", std::move(clock), kPollInterval, [this] { Poll(); });
}

void RunWatch::Listen(const std::string& run_id, const std::shared_ptr<Listener>& listener) {
  {
    absl::MutexLock lock(mutex_);
    Watched& run = runs_[run_id];
    run.listeners.push_back(listener);
    run.told.reset();
    if (!evicting_) return;
  }
  listener->OnEvicted(ShuttingDown());
}

void RunWatch::Poll() {
  const std::vector<std::string> run_ids = WatchedRuns();
  if (run_ids.empty()) return;
  std::vector<std::string> partitions;
  partitions.reserve(run_ids.size());
  for (const std::string& run_id : run_ids) partitions.push_back(RunPartition(run_id));
  const auto records = store_.GetEach(partitions, Key(kRunTag));
  if (!records.ok()) return;  // The next poll tries again.
  for (size_t i = 0; i < run_ids.size() && !polling_.stopping(); ++i) {
    {
      absl::MutexLock lock(mutex_);
      const auto run = runs_.find(run_ids[i]);
      if (run == runs_.end() || run->second.told == (*records)[i]) continue;
    }
    Refresh(run_ids[i]);
  }
}

void RunWatch::Refresh(const std::string& run_id) {
  absl::MutexLock lock(refresh_mutex_);
  auto stored = GetRecord<storage::RunRecord>(store_, RunPartition(run_id), Key(kRunTag));
  if (!stored.ok()) return;  // The next poll tries again.
  const storage::RunRecord& run = stored->record;
  for (const auto& listener : ListenersOf(run_id, std::move(stored->bytes))) {
    run.deleted_us() != 0 ? listener->OnEvicted(DeletedRunError(run.name()))
                          : listener->OnRunState(run);
  }
}

void RunWatch::EvictAll() {
  {
    absl::MutexLock lock(mutex_);
    evicting_ = true;
  }
  for (const std::string& run_id : WatchedRuns()) {
    for (const auto& listener : ListenersOf(run_id, {})) listener->OnEvicted(ShuttingDown());
  }
}

std::vector<std::string> RunWatch::WatchedRuns() {
  absl::MutexLock lock(mutex_);
  std::vector<std::string> run_ids;
  run_ids.reserve(runs_.size());
  for (auto run = runs_.begin(); run != runs_.end();) {
    std::erase_if(run->second.listeners, [](const auto& listener) { return listener.expired(); });
    if (run->second.listeners.empty()) {
      runs_.erase(run++);
    } else {
      run_ids.push_back((run++)->first);
    }
  }
  return run_ids;
}

std::vector<std::shared_ptr<RunWatch::Listener>> RunWatch::ListenersOf(
    const std::string& run_id, std::optional<std::string> told) {
  std::vector<std::shared_ptr<Listener>> living;
  absl::MutexLock lock(mutex_);
  const auto run = runs_.find(run_id);
  if (run == runs_.end()) return living;
  run->second.told = std::move(told);
  for (const auto& listener : run->second.listeners) {
    if (auto alive = listener.lock()) living.push_back(std::move(alive));
  }
  return living;
}

}  // namespace outfeed
