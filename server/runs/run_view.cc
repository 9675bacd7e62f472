#include "server/runs/run_view.h"

#include <algorithm>
#include <tuple>

namespace outfeed {

bool RunView::Owns(std::string_view attempt_id) const {
  if (attempt_id.empty()) {
    return std::ranges::count(writers, WriterInfo::Kind::kSideJob, &WriterInfo::kind) > 0;
  }
  return std::ranges::count(attempts, attempt_id, &AttemptInfo::id) > 0 ||
         std::ranges::count(reopening_ids, attempt_id) > 0;
}

void RunView::IndexWriters() {
  std::ranges::sort(writers, {}, [](const WriterInfo& writer) {
    return std::tie(writer.attempt, writer.rank, writer.started, writer.slot);
  });
  for (size_t i = 0; i < writers.size(); ++i) {
    shards[writers[i].slot.shard][writers[i].slot.index] = i;
  }
}

}  // namespace outfeed
