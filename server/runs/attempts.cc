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
  // With the process nonce of each.
  absl::flat_hash_map<uint32_t, uint64_t> ranks;
  std::optional<int64_t> resume_step;
  // How many launches had its launch id before.
  uint32_t reuse = 0;
};

// The latest launch of one id.
struct Launch {
  uint32_t reuse = 0;
  // By restart count.
  absl::flat_hash_map<uint32_t, size_t> groups;
};

// Whether a writer with the launch id and restart count of this group is yet of a later launch.
bool IsRelaunch(const Group& group, const v1::Writer& writer) {
  if (writer.process_nonce() == 0) return false;
  const auto taken = group.ranks.find(writer.rank());
  return taken == group.ranks.end() ? writer.world_size() != group.founder->world_size()
                                    : writer.process_nonce() != taken->second;
}

// Makes the groups, in the order in which they started.
std::vector<Group> MakeGroups(std::span<const storage::Member* const> members) {
  std::vector<size_t> by_start(members.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [&](size_t i) {
    return std::tuple(members[i]->writer().start_time_us(), members[i]->enrolled_us(), i);
  });

  std::vector<Group> groups;
  absl::flat_hash_map<std::string_view, Launch> launches;
  for (const size_t index : by_start) {
    const storage::Member& member = *members[index];
    const v1::Writer& writer = member.writer();
    if (writer.kind() != v1::WRITER_KIND_RANK) continue;

    size_t chosen = groups.size();
    uint32_t reuse = 0;
    if (!writer.launch_id().empty()) {
      Launch& launch = launches[writer.launch_id()];
      const auto known = launch.groups.find(writer.restart_count());
      if (known != launch.groups.end() && IsRelaunch(groups[known->second], writer)) {
        launch = {.reuse = launch.reuse + 1};
      }
      chosen = launch.groups.try_emplace(writer.restart_count(), chosen).first->second;
      reuse = launch.reuse;
    } else if (!groups.empty() && !groups.back().ranks.contains(writer.rank()) &&
               groups.back().founder->world_size() == writer.world_size()) {
      chosen = groups.size() - 1;
    }
    if (chosen == groups.size()) {
      groups.push_back({.founder = &writer, .namer = &member, .reuse = reuse});
    }

    Group& group = groups[chosen];
    group.members.push_back(index);
    group.ranks.emplace(writer.rank(), writer.process_nonce());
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
  absl::flat_hash_map<std::pair<std::string_view, uint32_t>, std::vector<size_t>> places;
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::string& launch_id = groups[i].founder->launch_id();
    if (!launch_id.empty()) places[{launch_id, groups[i].reuse}].push_back(i);
  }
  for (const auto& [launch, indexes] : places) {
    std::vector<Group> restarts;
    for (const size_t i : indexes) restarts.push_back(std::move(groups[i]));
    std::ranges::sort(restarts, {}, [](const Group& g) { return g.founder->restart_count(); });
    for (size_t i = 0; i < indexes.size(); ++i) groups[indexes[i]] = std::move(restarts[i]);
  }
}

std::string LaunchName(const Group& group) {
  std::string name = group.founder->launch_id();
  if (group.reuse > 0) absl::StrAppend(&name, "~", group.reuse + 1);
  if (group.founder->restart_count() > 0)
    absl::StrAppend(&name, ".", group.founder->restart_count());
  return name;
}

AttemptInfo Describe(const Group& group) {
  const v1::Writer& founder = *group.founder;
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(group.namer->writer().id()));
  return {.id = founder.launch_id().empty() ? absl::StrFormat("%08x", checksum) : LaunchName(group),
          .started = absl::FromUnixMicros(founder.start_time_us()),
          .world_size = founder.world_size() != 0
                            ? founder.world_size()
                            : std::ranges::max_element(group.ranks)->first + 1,
          .restart_count = founder.restart_count(),
          .resume_step = group.resume_step};
}

}  // namespace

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
