#include "server/query/scope.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace outfeed {
namespace {

constexpr size_t kMaxPatternBytes = 1024;

}  // namespace

absl::StatusOr<Scope> Scope::Open(const QueryParts& parts, const Call& call, std::string_view run,
                                  const v1::Selection& selection) {
  OUTFEED_ASSIGN_OR_RETURN(RunView view, parts.catalog.View(run, selection.attempt_id()));
  Scope scope(parts, call, std::move(view));
  Box& box = scope.box_;
  if (selection.has_rank()) scope.rank_ = selection.rank();
  if (selection.has_first_step()) box.step.low = selection.first_step();
  if (selection.has_last_step()) box.step.high = selection.last_step();
  if (selection.has_first_time_ms()) box.time_ms.low = selection.first_time_ms();
  if (selection.has_last_time_ms()) box.time_ms.high = selection.last_time_ms();
  if (selection.has_epoch()) box.epoch = {selection.epoch(), selection.epoch()};
  scope.log_ids_.assign(selection.log_ids().begin(), selection.log_ids().end());
  if (selection.attempt_id().empty()) return scope;

  const auto& attempts = scope.run_.attempts;
  scope.attempt_ =
      std::ranges::find(attempts, selection.attempt_id(), &AttemptInfo::id) - attempts.begin();
  scope.hide_superseded_ = false;
  return scope;
}

Box Scope::WindowOf(const WriterInfo& writer, std::optional<int64_t> superseded_from) const {
  if (writer.rank != rank_.value_or(writer.rank)) return {};
  if (writer.attempt != attempt_.value_or(writer.attempt)) return {};
  if (!log_ids_.empty() && !writer.Imports(log_ids_)) return {};
  Box window = box_;
  if (hide_superseded_ && superseded_from.has_value()) {
    if (*superseded_from == Interval::kMin) return {};
    window.step.high = std::min(window.step.high, *superseded_from - 1);
  }
  if (const auto shard = after_.find(writer.slot.shard); shard != after_.end()) {
    window.batch.low = static_cast<int64_t>(shard->second[writer.slot.index]) + 1;
  }
  return window;
}

absl::Status CheckPattern(std::string_view pattern) {
  if (pattern.size() <= kMaxPatternBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the pattern has ", pattern.size(),
                                                 " bytes, past the limit of ", kMaxPatternBytes));
}

}  // namespace outfeed
