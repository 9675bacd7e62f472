#include "client/transfer/existing_points.h"

#include <algorithm>
#include <span>
#include <utility>

#include "status/macros.h"

namespace outfeed {

absl::StatusOr<ExistingPoints::Block*> ExistingPoints::Fetch(size_t index) {
  if (const auto cached = cache_.find(index); cached != cache_.end()) return cached->second.get();
  if (cache_.size() >= max_cached_blocks_) {
    if (!file_) {
      OUTFEED_ASSIGN_OR_RETURN(ScratchFile file, ScratchFile::Create());
      file_.emplace(std::move(file));
    }
    for (const auto& [place, block] : cache_) {
      OUTFEED_RETURN_IF_ERROR(
          file_->Write(place * sizeof(Block), std::as_bytes(std::span(*block))));
    }
    cache_.clear();
  }
  auto block = std::make_unique<Block>();
  if (index < blocks_) {
    OUTFEED_RETURN_IF_ERROR(
        file_->Read(index * sizeof(Block), std::as_writable_bytes(std::span(*block))));
  }
  return (cache_[index] = std::move(block)).get();
}

absl::Status ExistingPoints::Add(Series& series, std::vector<Key> keys) {
  if (keys.empty()) return absl::OkStatus();
  if (!std::ranges::is_sorted(keys)) std::ranges::sort(keys);
  Series::Page page = {.first_block = blocks_, .lowest = keys.front()};
  for (size_t next = 0; next < keys.size(); ++blocks_) {
    OUTFEED_ASSIGN_OR_RETURN(Block* const block, Fetch(blocks_));
    for (Entry& entry : *block) {
      entry.key = keys[std::min(next, keys.size() - 1)];
      for (; next < keys.size() && keys[next] == entry.key; ++next) ++entry.remaining;
    }
    page.block_ends.push_back(block->back().key);
  }
  series.pages_.push_back(std::move(page));
  series.highest_step_ = std::max(series.highest_step_, keys.back().step);
  return absl::OkStatus();
}

absl::StatusOr<bool> ExistingPoints::CrossOff(Series& series, const Key& key) {
  if (key.step > series.highest_step_) return false;
  for (size_t i = 0; i < series.pages_.size(); ++i) {
    const size_t index = (series.latest_page_ + i) % series.pages_.size();
    const Series::Page& page = series.pages_[index];
    if (key < page.lowest || key > page.block_ends.back()) continue;
    const auto end = std::ranges::lower_bound(page.block_ends, key);
    OUTFEED_ASSIGN_OR_RETURN(Block* const block,
                             Fetch(page.first_block + (end - page.block_ends.begin())));
    Entry& entry = *std::ranges::lower_bound(*block, key, {}, &Entry::key);
    if (entry.key != key || entry.remaining == 0) continue;
    --entry.remaining;
    series.latest_page_ = index;
    return true;
  }
  return false;
}

absl::StatusOr<bool> ExistingPoints::HasStep(const Series& series, int64_t step) {
  if (step > series.highest_step_) return false;
  for (const Series::Page& page : series.pages_) {
    if (step < page.lowest.step || step > page.block_ends.back().step) continue;
    const auto end = std::ranges::lower_bound(page.block_ends, Key{step});
    OUTFEED_ASSIGN_OR_RETURN(Block* const block,
                             Fetch(page.first_block + (end - page.block_ends.begin())));
    if (std::ranges::lower_bound(*block, Key{step}, {}, &Entry::key)->key.step == step) return true;
  }
  return false;
}

absl::StatusOr<ExistingPoints::Remainder> ExistingPoints::RemainderOf(const Series& series,
                                                                      int64_t first_step) {
  Remainder remainder;
  for (const Series::Page& page : series.pages_) {
    for (size_t i = 0; i < page.block_ends.size(); ++i) {
      OUTFEED_ASSIGN_OR_RETURN(const Block* const block, Fetch(page.first_block + i));
      for (const Entry& entry : *block) {
        if (entry.remaining == 0 || entry.key.step < first_step) continue;
        remainder.count += entry.remaining;
        remainder.lowest_step = std::min(remainder.lowest_step, entry.key.step);
      }
    }
  }
  return remainder;
}

}  // namespace outfeed
