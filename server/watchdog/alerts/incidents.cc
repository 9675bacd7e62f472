#include "server/watchdog/alerts/incidents.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/time/time.h"
#include "server/watchdog/rules/rule.h"

namespace outfeed::watchdog {
namespace {

using storage::Episode;

// A crash that comes longer after a non-finite value has another cause.
constexpr absl::Duration kPromptly = absl::Minutes(1);

struct Member {
  const Episode* episode = nullptr;
  const RuleType* type = nullptr;

  // The lower leads.
  auto order() const {
    return std::tuple(-static_cast<int>(type->tells), !episode->has_cause(), episode->number());
  }
};

// A newer server on the same store may have raised it.
const RuleType& TypeOf(const Episode& episode) {
  static constexpr RuleType kUnknown;
  const RuleType* type = FindRuleType(episode.rule());
  return type == nullptr ? kUnknown : *type;
}

bool EndedBefore(const Episode& one, const Episode& other) {
  return one.resolved_us() != 0 && one.resolved_us() < other.raised_us();
}

bool Explains(const Member& leader, const Member& other) {
  const Episode& cause = *leader.episode;
  const Episode& symptom = *other.episode;
  if (cause.attempt_id() != symptom.attempt_id() ||
      ((leader.type->troubles | leader.type->leads_to) & other.type->troubles) == 0 ||
      EndedBefore(cause, symptom) || EndedBefore(symptom, cause)) {
    return false;
  }
  if (other.type == &crash::kRule && IsNonFinite(cause)) {
    return absl::Microseconds(symptom.raised_us() - cause.raised_us()) < kPromptly;
  }
  return leader.type->tells != Tells::kCause || other.type->tells != Tells::kCause;
}

}  // namespace

bool IsNonFinite(const Episode& episode) { return episode.phase() != v1::PHASE_UNSPECIFIED; }

Leaders::Leaders(const storage::WatchdogRecord& record) : record_(record) {
  std::vector<Member> members;
  members.reserve(record.episodes_size());
  for (const Episode& episode : record.episodes()) members.push_back({&episode, &TypeOf(episode)});
  std::ranges::sort(members, {}, &Member::order);
  for (auto member = members.begin(); member != members.end(); ++member) {
    const auto found = std::find_if(members.begin(), member,
                                    [&](const Member& one) { return Explains(one, *member); });
    if (found == member) continue;
    const Episode* leader = &Of(*found->episode);
    leaders_[member->episode->number()] = leader;
  }
}

const Episode& Leaders::Of(const Episode& episode) const {
  const auto found = leaders_.find(episode.number());
  return found == leaders_.end() ? episode : *found->second;
}

uint64_t Leaders::SymptomOf(const Episode& episode) const {
  return leaders_.contains(episode.number()) ? Of(episode).number() : 0;
}

const Episode* Leaders::Gravest(std::string_view attempt_id) const {
  const auto gravity = [](const Episode& episode) {
    const RuleType& type = TypeOf(episode);
    const bool lasts = episode.resolved_us() == 0;
    // Of faults that are alike, the latest that is over, or the first that lasts.
    return std::tuple(episode.stopped(), lasts && (type.troubles & kHalted) != 0, lasts, type.tells,
                      type.troubles != 0, lasts ? ~episode.number() : episode.number());
  };
  const Episode* gravest = nullptr;
  for (const Episode& episode : record_.episodes()) {
    if (episode.attempt_id() != attempt_id) continue;
    if (gravest == nullptr || gravity(episode) > gravity(*gravest)) gravest = &episode;
  }
  return gravest == nullptr ? nullptr : &Of(*gravest);
}

}  // namespace outfeed::watchdog
