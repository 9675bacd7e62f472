#include "server/watchdog/watched_writer.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/series/snapshot.h"
#include "server/watchdog/rules/series_names.h"
#include "status/macros.h"

namespace outfeed::watchdog {
namespace {

constexpr size_t kMaxFailingSteps = 8;
constexpr size_t kMaxEvaluationSeries = 32;
// With no later step to show it, an evaluation counts as complete after this long.
constexpr absl::Duration kEvaluationPause = absl::Seconds(60);

}  // namespace

WatchedWriter::WatchedWriter(Identity identity, const storage::WatchdogRecord& record,
                             std::atomic<int64_t>& remembered)
    : identity_(std::move(identity)),
      judged_(identity_.durable),
      episodes_(identity_.rank),
      history_(identity_.rank, remembered),
      checker_(history_, episodes_) {
  published_.set_rank(identity_.rank);
  published_.set_has_logged(identity_.durable > 0);
  for (const storage::Episode& episode : record.episodes()) {
    if (episode.resolved_us() != 0 || episode.writer_id() != identity_.reporter.writer_id ||
        episode.attempt_id() != identity_.reporter.attempt_id) {
      continue;
    }
    inherited_.push_back(episode);
    if (episode.phase() != v1::PHASE_UNSPECIFIED)
      failing_steps_.push_back(episode.first_position());
  }
}

absl::StatusOr<WatchedWriter::RawTensors> WatchedWriter::Judge(
    const std::shared_ptr<const Rules>& rules, const v1::Batch& batch,
    std::vector<std::string> elements, absl::Time now, PastReader read_past, Recorder record) {
  absl::MutexLock lock(mutex_);
  const bool is_new = batch.number() > judged_;
  if (is_new) {
    judged_ = batch.number();
    if (std::exchange(rules_, rules) != rules) episodes_.ReportAgain();
    history_.has_peers = has_peers_;
    if (!has_recalled_) Recall(*rules, batch, read_past);
    checker_.Check(*rules, batch);
    NoteProgress(batch, now);
    NoteEvaluations(*rules, batch, now);
  }
  OUTFEED_RETURN_IF_ERROR(Flush(record));
  RawTensors raw = Sort(batch, std::move(elements), now);
  if (!is_new) raw.recent.clear();
  return raw;
}

void WatchedWriter::Recall(const Rules& rules, const v1::Batch& batch, PastReader read_past) {
  // A resume may evaluate once at step 0 before it goes on.
  std::optional<int64_t> first_step;
  const v1::ScalarRows& rows = batch.scalars();
  for (int row = 0, first = 0; row < rows.steps_size() && !first_step; first += rows.sizes(row++)) {
    if (rows.sizes(row) == 0 || IsSystemName(batch.names(rows.name_indexes(first)))) continue;
    if (rows.steps(row) > 0) first_step = rows.steps(row);
  }
  if (identity_.durable > 0) first_step = Interval::kMax;
  if (first_step.has_value()) {
    has_recalled_ = true;
    const Past past = read_past(*first_step);
    if (!past.own.names().empty()) checker_.Recall(rules, past.resumed, past.own);
  }
  for (const storage::Episode& episode : std::exchange(inherited_, {})) {
    const auto rule = std::ranges::find(rules.all(), episode.rule_key(), &Rule::key);
    if (rule != rules.all().end()) episodes_.Adopt(*rule, episode.name(), episode.first_position());
  }
}

absl::Status WatchedWriter::Flush(Recorder record) {
  std::vector<Finding>& findings = episodes_.findings();
  if (findings.empty()) return absl::OkStatus();
  OUTFEED_RETURN_IF_ERROR(record(identity_.reporter, findings));
  for (const Finding& finding : findings) {
    if (finding.phase == v1::PHASE_UNSPECIFIED || finding.reminder) continue;
    if (failing_steps_.size() >= kMaxFailingSteps) failing_steps_.pop_back();
    failing_steps_.push_back(finding.position);
  }
  findings = std::vector<Finding>();
  return absl::OkStatus();
}

void WatchedWriter::NoteProgress(const v1::Batch& batch, absl::Time now) {
  bool logged = false;
  const auto note = [&](uint32_t name_index, int64_t step) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (IsSystemName(batch.names(name_index))) return;
    logged = true;
    progress_.Add(step);
  };
  const v1::ScalarRows& rows = batch.scalars();
  for (int row = 0, first = 0; row < rows.steps_size(); first += rows.sizes(row++)) {
    if (rows.sizes(row) > 0) note(rows.name_indexes(first), rows.steps(row));
  }
  ForEachKind([&]<typename Kind>(Kind) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if constexpr (!std::is_same_v<Kind, ScalarKind>) {
      for (const auto& record : Kind::ListIn(batch)) note(record.name_index(), record.step());
    }
    return absl::OkStatus();
  }).IgnoreError();
  for (const auto& record : batch.evaluations()) note(record.name_index(), record.step());
  if (!logged) return;

  const int64_t now_us = absl::ToUnixMicros(now);
  if (published_.logged_us() != 0) {
    published_.set_longest_pause_us(
        std::max(published_.longest_pause_us(), now_us - published_.logged_us()));
  }
  published_.set_has_logged(true);
  published_.set_logged_us(now_us);
  // An evaluation may count its own steps, so training losses tell better how far the job is.
  const Progress& progress =
      checker_.progress().highest.has_value() ? checker_.progress() : progress_;
  if (progress.strides != published_.strides()) published_.set_moved_us(now_us);
  published_.set_step(*progress.highest);
  published_.set_strides(progress.strides);
  published_.set_longest_stride(progress.longest_stride);
}

void WatchedWriter::NoteEvaluations(const Rules& rules, const v1::Batch& batch, absl::Time now) {
  for (const v1::EvaluationRecord& record : batch.evaluations()) {
    if (record.norm().share() != 0) continue;  // One rank is enough to ask for the whole.
    for (const std::string_view suffix : {"", "/cer", "/wer"}) {
      if (suffix.empty() == record.has_ctc()) continue;
      const std::string name = absl::StrCat(batch.names(record.name_index()), suffix);
      const auto covers = [&](const Rule& rule) {
        return rule.type->identity != nullptr && rule.Covers(name);
      };
      const bool is_gradient_norm = record.has_norm() && LooksLikeGradientNorm(name);
      if (!is_gradient_norm && std::ranges::none_of(rules.all(), covers)) continue;
      if (evaluations_.size() == kMaxEvaluationSeries && !evaluations_.contains(name)) continue;
      Unjudged& steps =
          evaluations_.try_emplace(name, Unjudged{record.step(), record.step()}).first->second;
      steps = {std::min(steps.first_step, record.step()), std::max(steps.last_step, record.step()),
               now};
    }
  }
}

absl::StatusOr<bool> WatchedWriter::JudgeEvaluations(const Rules& rules, absl::Time now,
                                                     DerivedReader read, Recorder record) {
  std::map<std::string, Unjudged> waiting;
  std::set<std::string> recalled;
  std::optional<int64_t> passed;
  {
    absl::MutexLock lock(mutex_);
    waiting = evaluations_;
    recalled = recalled_norms_;
    // By now the other ranks too have sent their parts of the steps that it had passed then.
    passed = step_at_last_look_;
    if (published_.has_step()) step_at_last_look_ = published_.step();
  }
  for (const auto& [name, steps] : waiting) {
    int64_t last = steps.last_step;
    if (now - steps.arrived < (connected() ? kEvaluationPause : absl::Seconds(1))) {
      if (!passed.has_value() || *passed <= steps.first_step) continue;
      last = std::min(last, *passed - 1);
    }
    const bool recalls = LooksLikeGradientNorm(name) && !recalled.contains(name);
    OUTFEED_ASSIGN_OR_RETURN(const auto points,
                             read(name, recalls ? Interval::kMin : steps.first_step, last));
    if (!points.has_value()) continue;
    absl::MutexLock lock(mutex_);
    if (recalls) recalled_norms_.insert(name);
    for (int i = 0; i < points->steps_size(); ++i) {
      checker_.CheckDerived(rules, {name, points->steps(i), points->times_ms(i), points->values(i)},
                            /*is_news=*/points->steps(i) >= steps.first_step);
    }
    Unjudged& rest = evaluations_[name];
    if (rest.last_step > last) {
      rest.first_step = last + 1;
    } else {
      evaluations_.erase(name);
    }
  }
  absl::MutexLock lock(mutex_);
  OUTFEED_RETURN_IF_ERROR(Flush(record));
  return !evaluations_.empty();
}

WatchedWriter::RawTensors WatchedWriter::Sort(const v1::Batch& batch,
                                              std::vector<std::string> elements,
                                              absl::Time now) const {
  RawTensors raw;
  for (size_t i = 0; i < elements.size(); ++i) {
    if (elements[i].empty() || elements[i].size() > kMaxOffenderBytes) continue;
    const v1::TensorRecord& record = batch.tensors(i);
    const TensorInfo info = InfoOf(batch.names(record.name_index()), record);
    if (info.probe) continue;
    // What looks like a mask is kept too where something failed, as it may be the logarithm of
    // zero.
    const bool offends = std::ranges::any_of(failing_steps_, [&](int64_t step) {
      return info.harm == Harm::kCertain ? record.step() <= step
                                         : info.harm == Harm::kDoubtful && record.step() == step;
    });
    if (!offends && i + kMaxRecentTensors < elements.size()) continue;

    Elements& kept = (offends ? raw.offenders : raw.recent).emplace_back();
    kept.kept.set_phase(info.phase);
    kept.kept.set_order(record.order());
    kept.kept.set_kept_us(absl::ToUnixMicros(now));
    v1::RawTensor& tensor = *kept.kept.mutable_tensor();
    tensor.set_id(offends ? OffenderId(identity_.slot, batch.number(), i)
                          : RecentId(absl::ToUnixMicros(now), identity_.slot, batch.number(), i));
    tensor.set_name(info.name);
    tensor.set_step(record.step());
    tensor.set_rank(identity_.rank);
    tensor.set_attempt_id(identity_.reporter.attempt_id);
    tensor.set_dtype(record.tensor().dtype());
    *tensor.mutable_shape() = record.tensor().shape();
    tensor.set_size_bytes(elements[i].size());
    tensor.set_offending(offends && info.harm == Harm::kCertain);
    kept.bytes = std::move(elements[i]);
  }
  return raw;
}

storage::RankProgress WatchedWriter::TakeProgress(const Rules& rules) {
  absl::MutexLock lock(mutex_);
  storage::RankProgress progress = published_;
  // A child that outlives its rank must not speak for it.
  if (!identity_.is_rank) return progress;
  progress.set_connected(connected());
  progress.set_heard_us(heard_us_);
  checker_.Publish(rules, progress);
  return progress;
}

}  // namespace outfeed::watchdog
