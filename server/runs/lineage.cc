#include "server/runs/lineage.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/runs/stops.h"

namespace outfeed {
namespace {

// How many earlier attempts a resume is matched against.
constexpr size_t kAttemptsLookedBack = 64;
// The most series whose start a run remembers.
constexpr size_t kMaxOriginSeries = 64;

bool WentOnBeside(const LaunchSummary& earlier, const LaunchSummary& later) {
  return earlier.last_logged > later.first_logged;
}

// A writer's process, and when the writer started.
using ProcessStart = std::pair<std::tuple<uint32_t, uint64_t, std::string_view>, int64_t>;

ProcessStart StartOf(const WriterRecord& record) {
  const v1::Writer& writer = record.writer();
  return {{writer.pid(), writer.process_nonce(), writer.host()}, writer.start_time_us()};
}

}  // namespace

Lineage::Lineage(std::string id, storage::RunRecord record, std::vector<WriterRecord> writers,
                 absl::Time now)
    : id_(std::move(id)),
      record_(std::move(record)),
      writers_(std::move(writers)),
      deleted_(writers_.size()),
      node_of_(writers_.size(), kNone) {
  for (Launch& launch : GroupIntoLaunches(writers_, now)) {
    for (const size_t writer : launch.writers) node_of_[writer] = nodes_.size();
    LaunchSummary summary = LaunchSummary::Of(launch, writers_, now);
    nodes_.push_back({std::move(launch), std::move(summary)});
  }
  NoteDeletions();
  FindAttempts();
  FindRuns();
  PlaceGuests();
}

void Lineage::NoteDeletions() {
  for (size_t i = 0; i < writers_.size() && !record_.deletions().empty(); ++i) {
    Absences absences(record_, writers_[i].slot);
    deleted_[i] = absences.Lasting();
    if (node_of_[i] == kNone) continue;
    // A rank that came later shares the fate of the first.
    Node& node = nodes_[node_of_[i]];
    node.deleted |= deleted_[i];
    if (node.absences.empty()) node.absences = std::move(absences);
  }
}

void Lineage::FindAttempts() {
  std::vector<size_t> trained;
  // Attempts that have not trained belong with the next one that does.
  std::vector<size_t> untrained;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    const LaunchSummary& own = node.summary;
    AttemptInfo& info = node.launch.info;
    const auto is_gone = [&](size_t earlier) { return nodes_[earlier].absences.At(info.started); };
    std::vector<size_t> kept;
    if (!record_.deletions().empty()) {
      std::ranges::remove_copy_if(trained, std::back_inserter(kept), is_gone);
      std::erase_if(untrained, is_gone);
    }
    const std::vector<size_t>& present = record_.deletions().empty() ? trained : kept;
    if (own.opened_number != 0) NumberAttempts();

    const size_t found = ChooseParent(node, present);
    const bool is_first = present.empty() && untrained.empty();
    // With no curves to compare with, or if it calls itself an attempt, all but a test score
    // counts.
    const bool is_plain = (found == kNone || own.resume_step.has_value() || own.is_named) &&
                          !own.curves.empty() && !own.replaced &&
                          (is_first || !own.has_only_evaluated);
    const bool trains = is_plain ||
                        own.Trains(found == kNone ? SeriesStarts() : nodes_[found].origin) ||
                        (found != kNone && own.FailedAtBaseline(nodes_[found].summary));
    // Until it logs, only the way in which it was started can tell.
    const bool is_beside = found != kNone && (nodes_[found].summary.lives ||
                                              nodes_[found].summary.last_logged > info.started);
    const bool means_to_train =
        (own.config_digest != 0 || own.is_named || info.restart_count > 0 || info.world_size > 1) &&
        own.evaluations.empty() && !own.finished && !is_beside;
    node.is_attempt =
        trains || (!own.replaced && (is_first || own.resume_step.has_value() || means_to_train));
    info.supersedes = node.has_trained = trains;
    if (!node.is_attempt) continue;
    untrained.push_back(i);
    if (!trains) continue;

    const bool resumes = found != kNone && !own.BeginsAgain(nodes_[found].origin);
    if (resumes) node.origin = nodes_[found].origin;
    if (resumes && !own.curves.empty()) info.resumed_at = own.BeginsAt();
    if (node.origin.size() < kMaxOriginSeries) {
      node.origin.insert(own.curves.begin(), own.curves.end());
    }
    Link(resumes ? found : kNone, std::exchange(untrained, {}));
    trained.push_back(i);
  }
  NumberAttempts();

  // Those that have yet to train take over already if one has said from where.
  const auto exists = [&](size_t i) { return nodes_[i].exists(); };
  std::erase_if(untrained, std::not_fn(exists));
  std::erase_if(trained, std::not_fn(exists));
  if (untrained.empty()) return;
  size_t parent = trained.empty() ? kNone : trained.back();
  for (const size_t i : untrained | std::views::reverse) {
    Node& node = nodes_[i];
    if (!node.summary.resume_step.has_value()) continue;
    node.launch.info.supersedes = true;
    parent = ChooseParent(node, trained);
    if (parent != kNone && node.summary.BeginsAgain(nodes_[parent].origin)) parent = kNone;
    break;
  }
  Link(parent, untrained);
}

// The latest, unless it came nowhere near the checkpoint, as when a job was started by mistake; or
// unless another, which ran beside it or got further, has the job's config.
size_t Lineage::ChooseParent(const Node& node, const std::vector<size_t>& trained) const {
  if (trained.empty()) return kNone;
  const LaunchSummary& own = node.summary;
  const LaunchSummary& latest = nodes_[trained.back()].summary;
  if (own.untracked) return trained.back();
  // It named an attempt, which another may have resumed since.
  for (size_t k = trained.size(); own.opened_number != 0 && k-- > 0;) {
    for (size_t i = trained[k]; i != kNone; i = nodes_[i].parent) {
      if (nodes_[i].number == own.opened_number) return trained[k];
    }
  }
  if (own.curves.empty() && !own.resume_step.has_value()) return trained.back();
  std::optional<std::tuple<bool, bool, size_t>> best;
  for (const size_t i : trained | std::views::reverse | std::views::take(kAttemptsLookedBack)) {
    const LaunchSummary& earlier = nodes_[i].summary;
    const bool same_config = own.config_digest != 0 && own.config_digest == earlier.config_digest;
    const bool got_further = latest.last_step < std::min(earlier.last_step, own.BeginsAt());
    const bool is_rival = i == trained.back() || !latest.Approaches(own) ||
                          WentOnBeside(earlier, latest) || (same_config && got_further);
    if (!is_rival || !earlier.Approaches(own)) continue;
    const std::tuple fit(same_config, !WentOnBeside(earlier, own), i);
    best = std::max(fit, best.value_or(fit));
  }
  return best.has_value() ? std::get<2>(*best) : trained.back();
}

void Lineage::Link(size_t parent, const std::vector<size_t>& attempts) {
  for (const size_t i : attempts) nodes_[i].parent = std::exchange(parent, i);
}

// In the order in which they reached the server, so that a late spool changes no name.
void Lineage::NumberAttempts() {
  std::vector<Node*> attempts;
  for (Node& node : nodes_) {
    if (node.is_attempt) attempts.push_back(&node);
  }
  std::ranges::stable_sort(attempts, {}, [](const Node* node) { return node->launch.enrolled; });
  for (size_t i = 0; i < attempts.size(); ++i) attempts[i]->number = i + 1;
}

void Lineage::FindRuns() {
  std::vector<bool> is_resumed(nodes_.size());
  for (const Node& node : nodes_) {
    if (!node.exists()) continue;
    for (size_t parent = node.parent; parent != kNone; parent = nodes_[parent].parent) {
      const Node& earlier = nodes_[parent];
      const bool is_kept = earlier.has_trained && node.launch.info.supersedes &&
                           (earlier.summary.lives || WentOnBeside(earlier.summary, node.summary));
      is_resumed[parent] = !is_kept;
      if (earlier.exists() && earlier.launch.info.supersedes) break;
    }
  }
  for (size_t i = nodes_.size(); i-- > 0;) {
    if (nodes_[i].exists() && (ends_.empty() || !is_resumed[i])) ends_.push_back(i);
  }
  if (ends_.empty()) return ends_.push_back(kNone);
  std::ranges::sort(ends_.begin() + 1, ends_.end(), {}, [&](size_t i) { return nodes_[i].number; });

  for (size_t run = 0; run < ends_.size(); ++run) nodes_[ends_[run]].run = run;
  for (size_t run = 0; run < ends_.size(); ++run) {
    size_t i = nodes_[ends_[run]].parent;
    for (; i != kNone && nodes_[i].run == kNone; i = nodes_[i].parent) nodes_[i].run = run;
  }
}

void Lineage::PlaceGuests() {
  std::vector<size_t> hosts;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].is_attempt && nodes_[i].launch.info.supersedes) hosts.push_back(i);
  }
  std::set<ProcessStart> starts;
  for (const WriterRecord& writer : writers_) {
    if (writer.status->end().outcome() != v1::OUTCOME_REPLACED) starts.insert(StartOf(writer));
  }
  // An evaluation process may be started just before its job, so it goes by when it first logged.
  const auto host_of = [&](const WriterRecord& guest) {
    int64_t time_us =
        std::max(guest.writer().start_time_us(), guest.status->activity().first_logged_us());
    // What a process logged before it knew its rank is of the launch that it then joined.
    if (guest.status->end().outcome() == v1::OUTCOME_REPLACED) {
      const auto next = starts.upper_bound(StartOf(guest));
      const bool has_come = next != starts.end() && next->first == StartOf(guest).first;
      time_us = has_come ? next->second : guest.status->end().time_us();
    }
    const absl::Time time = absl::FromUnixMicros(time_us);
    auto present =
        hosts | std::views::filter([&](size_t i) { return !nodes_[i].absences.At(time); });
    if (present.empty()) return ends_[0];
    const uint32_t number = guest.member.opened_number();
    size_t host = present.front();
    for (const size_t i : present) {
      if (number != 0 && nodes_[i].number == number) return i;
      if (nodes_[i].launch.info.started <= time) host = i;
    }
    return host;
  };
  for (size_t i = 0; i < writers_.size(); ++i) {
    Node* own = node_of_[i] == kNone ? nullptr : &nodes_[node_of_[i]];
    if (deleted_[i] || (own != nullptr && own->is_attempt)) continue;
    const size_t host = host_of(writers_[own == nullptr ? i : own->launch.writers.front()]);
    if (own != nullptr) {
      own->parent = host;
      own->deleted |= host != kNone && nodes_[host].deleted;
    }
    (host == kNone ? unhosted_ : nodes_[host].guests).push_back(i);
  }
}

RunView Lineage::ViewUpTo(size_t end, size_t run) const {
  RunView view{
      .id = id_, .name = record_.name(), .created = absl::FromUnixMicros(record_.created_us())};
  std::vector<size_t> path;
  for (size_t i = end; i != kNone; i = nodes_[i].parent) {
    if (!nodes_[i].deleted) path.push_back(i);
  }
  const auto add_guest = [&](size_t index) {
    const size_t node = node_of_[index];
    if (node != kNone && node == end) return;
    WriterInfo& guest = view.writers.emplace_back(writers_[index].Describe());
    if (node == kNone) return;
    guest.kind = WriterInfo::Kind::kReopening;
    const Launch& launch = nodes_[node].launch;
    if (index == launch.writers.front()) view.reopening_ids.push_back(launch.info.id);
  };
  std::ranges::for_each(unhosted_, add_guest);
  for (const size_t i : path | std::views::reverse) {
    for (const size_t writer : nodes_[i].launch.writers) {
      view.writers.emplace_back(writers_[writer].Describe()).attempt = view.attempts.size();
    }
    view.attempts.push_back(nodes_[i].launch.info);
    std::ranges::for_each(nodes_[i].guests, add_guest);
  }
  for (const WriterRecord& writer : writers_) {
    view.shards[writer.slot.shard].resize(writer.slot.index + 1, RunView::kElsewhere);
  }
  view.IndexWriters();

  if (!path.empty() && nodes_[path.back()].number > 1) {
    view.created = std::max(view.created, nodes_[path.back()].launch.enrolled);
  }
  view.stop = StopFor(record_, view.LatestAttemptId());
  if (!view.stop.has_value()) view.stop = StopByHandOf(record_, view);
  if (run == 0) return view;
  view.number = nodes_[ends_[run]].number;
  absl::StrAppend(&view.name, "~", view.number);
  return view;
}

RunView Lineage::Run(size_t index) const { return ViewUpTo(ends_[index], index); }

std::optional<RunView> Lineage::Numbered(uint32_t number) const {
  for (size_t run = 1; run < ends_.size(); ++run) {
    if (nodes_[ends_[run]].number == number) return Run(run);
  }
  return std::nullopt;
}

bool Lineage::HasAttempt(uint32_t number) const {
  return std::ranges::any_of(
      nodes_, [&](const Node& node) { return node.exists() && node.number == number; });
}

bool Lineage::HasDeleted(std::string_view attempt_id) const {
  return record_.hidden_us() != 0 || std::ranges::any_of(nodes_, [&](const Node& node) {
           return node.deleted && node.launch.info.id == attempt_id;
         });
}

std::optional<RunView> Lineage::Showing(std::string_view attempt_id) const {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.launch.info.id != attempt_id || node.deleted) continue;
    if (node.is_attempt) return Run(node.run);
    return ViewUpTo(i, node.parent == kNone ? 0 : nodes_[node.parent].run);
  }
  return std::nullopt;
}

std::vector<std::string> Lineage::AttemptIds() const {
  std::vector<std::string> ids;
  for (const Node& node : nodes_) {
    if (node.exists()) ids.push_back(node.launch.info.id);
  }
  return ids;
}

std::vector<std::string_view> Lineage::LaunchIds() const {
  std::vector<std::string_view> ids(writers_.size());
  for (size_t i = 0; i < writers_.size(); ++i) {
    if (node_of_[i] != kNone) ids[i] = nodes_[node_of_[i]].launch.info.id;
  }
  return ids;
}

}  // namespace outfeed
