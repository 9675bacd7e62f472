#include "formats/logs/import_report.h"

#include <algorithm>

namespace outfeed::logs {
namespace {

constexpr size_t kMaxEntries = 50;

}  // namespace

void ImportReport::Skip(std::string_view what, absl::FunctionRef<std::string()> where) {
  if (skipped_.size() >= kMaxEntries && !places_.contains(what)) what = "things of further kinds";
  const auto [place, is_new] = places_.try_emplace(what, skipped_.size());
  if (is_new) skipped_.push_back({std::string(what), 0, where()});
  ++skipped_[place->second].count;
}

void ImportReport::Note(std::string_view text) {
  if (notes_.size() < kMaxEntries && std::ranges::find(notes_, text) == notes_.end()) {
    notes_.emplace_back(text);
  }
}

}  // namespace outfeed::logs
