#include "server/runs/launches.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/runs/lifetime.h"

namespace outfeed {
namespace {

// How many earlier launches a rank may still belong to.
constexpr size_t kGroupsLookedBack = 16;

struct Rank {
  size_t index = 0;
  const WriterRecord* record = nullptr;
  absl::Time started;
  Lifetime life;

  const v1::Writer& writer() const { return record->writer(); }
};

class Group {
 public:
  const std::vector<Rank>& ranks() const { return ranks_; }
  const v1::Writer& founder() const { return ranks_.front().writer(); }
  bool HasRestartCount(uint32_t count) const { return restart_counts_.contains(count); }
  bool LivesAt(absl::Time time) const { return ended_ > time; }

  // The member that enrolled first. It names the launch, since it stays the same when a rank that
  // started earlier turns up.
  const WriterRecord& namer() const {
    const auto enrolled = [](const Rank& rank) { return rank.record->member.enrolled_us(); };
    return *std::ranges::min_element(ranks_, {}, enrolled)->record;
  }

  const v1::Writer& lowest() const {
    return std::ranges::min_element(ranks_, {}, [](const Rank& r) { return r.writer().rank(); })
        ->writer();
  }

  void Add(const Rank& rank) {
    holders_[rank.writer().rank()] = ranks_.size();
    restart_counts_.insert(rank.writer().restart_count());
    ended_ = std::max(ended_, rank.life.ended);
    surely_ended_ = std::max(
        surely_ended_,
        rank.life.ended + (rank.life.is_exact ? absl::ZeroDuration() : kHeartbeatInterval));
    finished_ &= rank.life.finished;
    ranks_.push_back(rank);
  }

  bool Admits(const Rank& rank) const {
    const v1::Writer& writer = rank.writer();
    // Nodes count restarts each for itself, so another count does not prove another launch.
    const bool same_start = !writer.launch_id().empty() && HasRestartCount(writer.restart_count());
    const bool is_certain = same_start && writer.process_nonce() == 0;
    if (const auto taken = holders_.find(writer.rank()); taken != holders_.end()) {
      // One process may have the run open twice.
      const Rank& holder = ranks_[taken->second];
      return same_start && holder.writer().restart_count() == writer.restart_count() &&
             (is_certain || (holder.writer().process_nonce() == writer.process_nonce() &&
                             (holder.life.ended > rank.started || !rank.record->member.tracked())));
    }
    if (!is_certain && writer.world_size() != founder().world_size()) return false;
    const bool has_died = !finished_ && surely_ended_ < rank.started;
    return same_start || !has_died;
  }

  // `founder` has found its rank taken here, and begins a launch. The ranks that are alive beside
  // it, and opened after all the others had ended, were that launch's early ones.
  std::vector<Rank> GiveUpEarlyRanksOf(const Rank& founder) {
    if (founder.writer().launch_id() != this->founder().launch_id()) return {};
    const auto is_beside = [&](const Rank& rank) {
      return rank.life.ended > founder.started && rank.writer().rank() != founder.writer().rank() &&
             rank.writer().world_size() == founder.writer().world_size();
    };
    const auto first = std::find_if_not(ranks_.rbegin(), ranks_.rend(), is_beside).base();
    if (first == ranks_.begin() || first == ranks_.end()) return {};
    Group rest;
    auto split = ranks_.begin();
    for (; split != ranks_.end() && (split < first || rest.LivesAt(split->started)); ++split) {
      rest.Add(*split);
    }
    std::vector<Rank> early(split, ranks_.end());
    *this = std::move(rest);
    return early;
  }

 private:
  // In the order in which they started.
  std::vector<Rank> ranks_;
  // By rank, the latest index in `ranks_`.
  absl::flat_hash_map<uint32_t, size_t> holders_;
  absl::flat_hash_set<uint32_t> restart_counts_;
  absl::Time ended_ = absl::InfinitePast();
  absl::Time surely_ended_ = absl::InfinitePast();
  bool finished_ = true;
};

std::vector<Rank> RanksByStart(std::span<const WriterRecord> writers, absl::Time now) {
  std::vector<Rank> ranks;
  for (size_t i = 0; i < writers.size(); ++i) {
    if (writers[i].writer().kind() != v1::WRITER_KIND_RANK) continue;
    const WriterInfo described = writers[i].Describe();
    ranks.push_back({i, &writers[i], described.started, LifetimeOf(described, now)});
  }
  std::ranges::sort(ranks, {}, [](const Rank& rank) {
    return std::tuple(rank.started, rank.record->member.enrolled_us(), rank.index);
  });
  return ranks;
}

// Makes the groups, in the order in which they started.
std::vector<Group> MakeGroups(std::span<const Rank> ranks) {
  std::vector<Group> groups;
  // Those that a rank with this launch id may join. One with none may join any.
  absl::flat_hash_map<std::string_view, std::vector<size_t>> by_id;
  for (const Rank& rank : ranks) {
    const std::string& launch_id = rank.writer().launch_id();
    const std::vector<size_t>& known = by_id[launch_id];
    const bool is_named = !launch_id.empty() && rank.writer().process_nonce() == 0;
    std::optional<std::tuple<bool, bool, bool, size_t>> best;
    for (const size_t i : known | std::views::reverse | std::views::take(kGroupsLookedBack)) {
      const bool lives = groups[i].LivesAt(rank.started);
      if (!is_named && !lives && i != known.back()) continue;
      if (!groups[i].Admits(rank)) continue;
      // Two jobs may be opening their ranks by turns.
      const uint64_t config = rank.record->status->activity().config_digest();
      const std::tuple fit(
          lives, groups[i].HasRestartCount(rank.writer().restart_count()),
          config != 0 && config == groups[i].ranks()[0].record->status->activity().config_digest(),
          i);
      best = std::max(fit, best.value_or(fit));
    }
    if (best.has_value()) {
      groups[std::get<3>(*best)].Add(rank);
      continue;
    }
    Group group;
    if (!known.empty()) {
      for (const Rank& early : groups[known.back()].GiveUpEarlyRanksOf(rank)) group.Add(early);
    }
    group.Add(rank);
    by_id[""].push_back(groups.size());
    if (!launch_id.empty()) by_id[launch_id].push_back(groups.size());
    groups.push_back(std::move(group));
  }
  return groups;
}

// `reuse` is how many launches had its launch id before.
Launch Describe(const Group& group, uint32_t reuse) {
  const WriterRecord& namer = group.namer();
  Launch launch{.info = {.id = group.founder().launch_id(),
                         .started = group.ranks().front().started,
                         .world_size = group.founder().world_size()},
                .enrolled = absl::FromUnixMicros(namer.member.enrolled_us())};
  AttemptInfo& info = launch.info;
  if (info.id.empty()) {
    info.id =
        absl::StrFormat("%08x", static_cast<uint32_t>(absl::ComputeCrc32c(namer.writer().id())));
  } else {
    if (reuse > 0) absl::StrAppend(&info.id, "~", reuse + 1);
    const uint32_t restarts = namer.writer().restart_count();
    if (restarts > 0) absl::StrAppend(&info.id, ".", restarts);
  }
  for (const Rank& rank : group.ranks()) {
    const v1::Writer& writer = rank.writer();
    launch.writers.push_back(rank.index);
    info.restart_count = std::max(info.restart_count, writer.restart_count());
    if (group.founder().world_size() == 0) {
      info.world_size = std::max(info.world_size, writer.rank() + 1);
    }
    if (writer.has_resume_step()) {
      info.resume_step =
          std::min(writer.resume_step(), info.resume_step.value_or(writer.resume_step()));
    }
  }
  return launch;
}

// The restarts of one use of a launch id keep the places that their start times gave them, but
// take those in the order in which one node counted them, which no clock can get wrong.
std::vector<Launch> NameAndOrder(std::span<const Group> groups) {
  struct Use {
    uint32_t reuse = 0;
    absl::flat_hash_set<uint32_t> restart_counts;
  };
  absl::flat_hash_map<std::string_view, Use> uses;
  absl::flat_hash_map<std::tuple<std::string_view, uint32_t, uint32_t>, std::vector<size_t>> places;
  std::vector<Launch> launches;
  for (const Group& group : groups) {
    const std::string& launch_id = group.founder().launch_id();
    Use& use = uses[launch_id];
    const uint32_t count = group.namer().writer().restart_count();
    if (!use.restart_counts.insert(count).second) use = {use.reuse + 1, {count}};
    if (!launch_id.empty()) {
      places[{launch_id, use.reuse, group.lowest().rank()}].push_back(launches.size());
    }
    launches.push_back(Describe(group, use.reuse));
  }
  std::vector<Launch> ordered = launches;
  for (const auto& [use, indexes] : places) {
    std::vector<size_t> sorted = indexes;
    std::ranges::stable_sort(sorted, {},
                             [&](size_t i) { return groups[i].lowest().restart_count(); });
    for (size_t i = 0; i < indexes.size(); ++i)
      ordered[indexes[i]] = std::move(launches[sorted[i]]);
  }
  return ordered;
}

}  // namespace

std::vector<Launch> GroupIntoLaunches(std::span<const WriterRecord> writers, absl::Time now) {
  std::vector<Launch> launches = NameAndOrder(MakeGroups(RanksByStart(writers, now)));
  absl::flat_hash_map<std::string_view, Launch*> launch_of_rank;
  absl::flat_hash_set<std::string> ids;
  for (Launch& launch : launches) {
    for (const size_t i : launch.writers) launch_of_rank[writers[i].writer().id()] = &launch;
    // Restart 1 of the launch "a" and the launch "a.1" are two.
    while (!ids.insert(launch.info.id).second) launch.info.id += '+';
  }
  for (size_t i = 0; i < writers.size(); ++i) {
    if (writers[i].writer().kind() != v1::WRITER_KIND_CHILD) continue;
    const auto parent = launch_of_rank.find(writers[i].writer().parent_id());
    if (parent != launch_of_rank.end()) parent->second->writers.push_back(i);
  }
  return launches;
}

}  // namespace outfeed
