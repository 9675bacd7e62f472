#include "server/watchdog/why/recent_tensors.h"

#include <utility>

namespace outfeed::watchdog {
namespace {

size_t CostOf(const Elements& elements) {
  constexpr size_t kOverheadBytes = 512;
  return elements.bytes.size() + elements.kept.tensor().name().size() + kOverheadBytes;
}

}  // namespace

void RecentTensors::Add(std::vector<Elements> tensors) {
  absl::MutexLock lock(mutex_);
  for (Elements& elements : tensors) {
    if (elements.bytes.size() > max_bytes_) continue;
    const size_t cost = CostOf(elements);
    const auto server_is_full = [&] { return held_ + cost > kMaxBytesInAll; };
    while (!tensors_.empty() &&
           (tensors_.size() == kMaxRecentTensors || bytes_ >= max_bytes_ || server_is_full())) {
      bytes_ -= CostOf(tensors_.front());
      held_ -= CostOf(tensors_.front());
      tensors_.pop_front();
    }
    if (server_is_full()) continue;
    bytes_ += cost;
    held_ += cost;
    tensors_.push_back(std::move(elements));
  }
}

absl::Status RecentTensors::Flush(Store& store, std::string_view run_id) {
  absl::MutexLock flushing(flush_mutex_);
  std::deque<Elements> taken;
  size_t bytes = 0;
  {
    absl::MutexLock lock(mutex_);
    taken.swap(tensors_);
    bytes = std::exchange(bytes_, 0);
  }
  if (taken.empty()) return absl::OkStatus();
  absl::Status status = KeepRecent(store, run_id, std::move(taken), max_bytes_);
  held_ -= bytes;
  return status;
}

}  // namespace outfeed::watchdog
