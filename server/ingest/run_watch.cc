#include "server/ingest/run_watch.h"

#include <utility>

#include "server/runs/catalog.h"

namespace outfeed {
namespace {

constexpr absl::Duration kPollInterval = absl::Seconds(1);

absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

}  // namespace

RunWatch::RunWatch(Store& store) : store_(store) {
  thread_ = std::thread([this] {
    while (!closing_.WaitForNotificationWithTimeout(kPollInterval)) {
      for (const std::string& run_id : WatchedRuns()) Refresh(run_id);
    }
  });
}

RunWatch::~RunWatch() {
  closing_.Notify();
  thread_.join();
}

void RunWatch::Listen(const std::string& run_id, const std::shared_ptr<Listener>& listener) {
  {
    absl::MutexLock lock(mutex_);
    listeners_[run_id].push_back(listener);
    if (!evicting_) return;
  }
  listener->OnEvicted(ShuttingDown());
}

void RunWatch::Refresh(const std::string& run_id) {
  absl::MutexLock lock(refresh_mutex_);
  const absl::StatusOr<storage::RunRecord> run = ReadRunRecord(store_, run_id);
  if (!run.ok()) return;  // The next poll tries again.
  std::optional<std::string> reason;
  if (run->has_stop()) reason = run->stop().reason();
  for (const auto& listener : ListenersOf(run_id)) {
    run->deleted_us() != 0 ? listener->OnEvicted(DeletedRunError(run->name()))
                           : listener->OnStopState(reason);
  }
}

void RunWatch::EvictAll() {
  {
    absl::MutexLock lock(mutex_);
    evicting_ = true;
  }
  for (const std::string& run_id : WatchedRuns()) {
    for (const auto& listener : ListenersOf(run_id)) listener->OnEvicted(ShuttingDown());
  }
}

std::vector<std::string> RunWatch::WatchedRuns() {
  absl::MutexLock lock(mutex_);
  std::vector<std::string> run_ids;
  run_ids.reserve(listeners_.size());
  for (const auto& [run_id, listeners] : listeners_) run_ids.push_back(run_id);
  return run_ids;
}

std::vector<std::shared_ptr<RunWatch::Listener>> RunWatch::ListenersOf(const std::string& run_id) {
  std::vector<std::shared_ptr<Listener>> living;
  absl::MutexLock lock(mutex_);
  auto& listeners = listeners_[run_id];
  std::erase_if(listeners, [](const auto& listener) { return listener.expired(); });
  for (const auto& listener : listeners) {
    if (auto alive = listener.lock()) living.push_back(std::move(alive));
  }
  if (listeners.empty()) listeners_.erase(run_id);
  return living;
}

}  // namespace outfeed
