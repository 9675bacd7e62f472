#include "server/runs/attempts.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace outfeed {
namespace {

struct Group {
  // The member that started first.
  const v1::Writer* founder = nullptr;
  // The member that enrolled first. It names an attempt that has no launch id, since it stays the
  // same when a rank that started earlier turns up.
  const storage::Member* namer = nullptr;
  std::vector<size_t> members;
  absl::flat_hash_set<uint32_t> ranks;
  std::optional<int64_t> resume_step;
};

// Makes the groups, in the order in which they started.
std::vector<Group> MakeGroups(std::span<const storage::Member* const> members) {
  std::vector<size_t> by_start(members.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [&](size_t i) {
    return std::tuple(members[i]->writer().start_time_us(), members[i]->enrolled_us(), i);
  });

  std::vector<Group> groups;
  absl::flat_hash_map<std::pair<std::string_view, uint32_t>, size_t> launches;
  for (const size_t index : by_start) {
    const storage::Member& member = *members[index];
    const v1::Writer& writer = member.writer();
    if (writer.kind() != v1::WRITER_KIND_RANK) continue;

    size_t chosen = groups.size();
    if (!writer.launch_id().empty()) {
      chosen =
          launches.try_emplace({writer.launch_id(), writer.restart_count()}, chosen).first->second;
    } else if (!groups.empty() && !groups.back().ranks.contains(writer.rank()) &&
               groups.back().founder->world_size() == writer.world_size()) {
      chosen = groups.size() - 1;
    }
    if (chosen == groups.size()) groups.push_back({.founder = &writer, .namer = &member});

    Group& group = groups[chosen];
    group.members.push_back(index);
    group.ranks.insert(writer.rank());
    if (member.enrolled_us() < group.namer->enrolled_us()) group.namer = &member;
    if (writer.has_resume_step()) {
      group.resume_step =
          std::min(writer.resume_step(), group.resume_step.value_or(writer.resume_step()));
    }
  }
  return groups;
}

// The restarts of one launch keep the places that their start times gave them, but take those in
// order of restart count, which no clock can get wrong.
void OrderRestarts(std::vector<Group>& groups) {
  absl::flat_hash_map<std::string_view, std::vector<size_t>> places;
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::string& launch_id = groups[i].founder->launch_id();
    if (!launch_id.empty()) places[launch_id].push_back(i);
  }
  for (const auto& [launch_id, indexes] : places) {
    std::vector<Group> restarts;
    for (const size_t i : indexes) restarts.push_back(std::move(groups[i]));
    std::ranges::sort(restarts, {}, [](const Group& g) { return g.founder->restart_count(); });
    for (size_t i = 0; i < indexes.size(); ++i) groups[indexes[i]] = std::move(restarts[i]);
  }
}

AttemptInfo Describe(const Group& group) {
  const v1::Writer& founder = *group.founder;
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(group.namer->writer().id()));
  return {
      .id = founder.launch_id().empty() ? absl::StrFormat("%08x", checksum) : LaunchName(founder),
      .started = absl::FromUnixMicros(founder.start_time_us()),
      .world_size = founder.world_size() != 0 ? founder.world_size()
                                              : *std::ranges::max_element(group.ranks) + 1,
      .restart_count = founder.restart_count(),
      .resume_step = group.resume_step};
}

}  // namespace

std::string LaunchName(const v1::Writer& writer) {
  if (writer.restart_count() == 0) return writer.launch_id();
  return absl::StrCat(writer.launch_id(), ".", writer.restart_count());
}

AttemptGrouping GroupIntoAttempts(std::span<const storage::Member* const> members) {
  std::vector<Group> groups = MakeGroups(members);
  OrderRestarts(groups);

  AttemptGrouping grouping{.attempt_of = std::vector(members.size(), WriterInfo::kNoAttempt)};
  absl::flat_hash_map<std::string_view, size_t> attempt_of_rank;
  absl::flat_hash_set<std::string> ids;
  for (const Group& group : groups) {
    for (const size_t index : group.members) {
      grouping.attempt_of[index] = grouping.attempts.size();
      attempt_of_rank[members[index]->writer().id()] = grouping.attempts.size();
    }
    AttemptInfo& attempt = grouping.attempts.emplace_back(Describe(group));
    // Restart 1 of the launch "a" and the launch "a.1" are two attempts.
    while (!ids.insert(attempt.id).second) attempt.id += '+';
  }
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i]->writer().kind() != v1::WRITER_KIND_CHILD) continue;
    const auto parent = attempt_of_rank.find(members[i]->writer().parent_id());
    if (parent != attempt_of_rank.end()) grouping.attempt_of[i] = parent->second;
  }
  return grouping;
}

}  // namespace outfeed
