#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/rules/series_names.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

// Idle clients send a heartbeat every 10 seconds.
constexpr absl::Duration kTwoHeartbeats = absl::Seconds(25);
constexpr size_t kMaxRanksListed = 100;

absl::Time Heard(const RankState& rank) { return absl::FromUnixMicros(rank.pulse.heard_us()); }
absl::Time Logged(const RankState& rank) { return absl::FromUnixMicros(rank.pulse.logged_us()); }

absl::Duration Silence(const Ranks& ranks, const RankState& rank, absl::Time since) {
  return ranks.now - std::max(since + rank.age, ranks.listening_since);
}

absl::Duration HearingLimit(const Rules& rules, const RankState& rank) {
  const absl::Duration limit = absl::Seconds(rules[RuleKind::kSilentRank].settings.seconds());
  return rank.pulse.connected() ? std::max(limit, kTwoHeartbeats) : limit;
}

// A job that has paused before, to evaluate or to save, may do so again.
absl::Duration LoggingLimit(const Rule& rule, const RankState& rank) {
  return std::max(absl::Seconds(rule.settings.seconds()),
                  3 * absl::Microseconds(rank.pulse.longest_pause_us()));
}

std::string After(const RankState& rank) {
  return rank.pulse.has_step() ? absl::StrCat(" after step ", Grouped(rank.pulse.step())) : "";
}

Finding& Begin(const Rule& rule, const Ranks& ranks, const RankState& rank, absl::Time since,
               absl::Duration limit, std::vector<Finding>& findings) {
  Finding& finding = findings.emplace_back(rule, "", rank.pulse.step(), rank.pulse.rank());
  finding.position = absl::ToUnixMicros(since);
  v1::Evidence& evidence = *finding.alert.mutable_evidence();
  evidence.set_measure("seconds of silence");
  evidence.set_value(absl::ToDoubleSeconds(ranks.now - since));
  evidence.set_limit(absl::ToDoubleSeconds(limit));
  return finding;
}

// An episode ends only on news from after its alert, so servers that know less cannot undo it.
void EndIfBack(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  for (const storage::Episode* episode : ranks.open) {
    if (episode->rule_key() != rule.key) continue;
    const absl::Time raised = absl::FromUnixMicros(episode->raised_us());
    const auto is_back = [&](const RankState& rank) {
      if (rule.kind == RuleKind::kSilentRank && rank.pulse.rank() != episode->rank()) return false;
      // Another process may deliver what a dead rank left.
      if (rank.state == v1::RUN_STATE_LOST) return false;
      return Logged(rank) > raised || rank.state == v1::RUN_STATE_FINISHED ||
             (episode->unheard() && Heard(rank) > raised);
    };
    if (std::ranges::none_of(ranks.ranks, is_back)) continue;
    Finding& finding = findings.emplace_back(rule, "", 0, episode->rank());
    finding.over = true;
    finding.position = episode->raised_us();
  }
}

// Returns whether some rank is silent.
bool FindSilentRanks(const Rules& rules, const Ranks& ranks, std::vector<Finding>& findings) {
  const Rule& rule = rules[RuleKind::kSilentRank];
  size_t ended = 0;
  bool failed = false;
  absl::Time last_heard = absl::InfinitePast();
  const RankState* leader = nullptr;
  for (const RankState& rank : ranks.ranks) {
    ended += rank.has_ended();
    failed |= rank.state == v1::RUN_STATE_FAILED;
    last_heard = std::max(last_heard, Heard(rank));
    if (rank.pulse.has_step() && (leader == nullptr || rank.pulse.step() > leader->pulse.step())) {
      leader = &rank;
    }
  }
  const auto is_unheard = [&](const RankState& rank) {
    return IsGone(rules, ranks, rank) &&
           (ended > 0 || last_heard - Heard(rank) - rank.age > HearingLimit(rules, rank) / 2);
  };
  // It is connected, but its training has stopped while another rank's goes on.
  const auto is_left_behind = [&](const RankState& rank) {
    return leader != nullptr && rank.pulse.strides() >= 2 &&
           absl::FromUnixMicros(leader->pulse.moved_us()) - Logged(rank) >
               LoggingLimit(rule, rank) / 2 + rank.age &&
           Silence(ranks, rank, Logged(rank)) > LoggingLimit(rule, rank) &&
           StepsBetween(rank.pulse.step(), leader->pulse.step()) > 2 * rank.pulse.longest_stride();
  };
  std::vector<const RankState*> silent;
  for (const RankState& rank : ranks.ranks) {
    if (!rank.has_ended() && (is_unheard(rank) || is_left_behind(rank))) silent.push_back(&rank);
  }
  // When one rank fails, its launcher kills the others. That is no news.
  if (silent.empty() || (failed && silent.size() > ended)) return false;
  if (!rule.on) return true;

  const RankState& first = *silent.front();
  const bool unheard = is_unheard(first);
  const absl::Time since = unheard ? Heard(first) : Logged(first);
  Finding& finding =
      Begin(rule, ranks, first, since,
            unheard ? HearingLimit(rules, first) : LoggingLimit(rule, first), findings);
  finding.unheard = unheard;
  for (const RankState* rank : std::span(silent).first(std::min(silent.size(), kMaxRanksListed))) {
    finding.alert.mutable_evidence()->add_ranks(rank->pulse.rank());
  }
  finding.alert.set_message(absl::StrCat(
      "Nothing has ", unheard ? "been heard from" : "been logged by", " rank ", first.pulse.rank(),
      " for ", Lasting(ranks.now - since), After(first),
      silent.size() > 1 ? absl::StrCat(", nor from ", Counted(silent.size() - 1, "other rank"))
                        : "",
      unheard ? ""
              : absl::StrCat(", while rank ", leader->pulse.rank(), " has reached step ",
                             Grouped(leader->pulse.step())),
      "."));
  return true;
}

// Returns whether the run is stalled.
bool FindStall(const Rules& rules, const Ranks& ranks, std::vector<Finding>& findings) {
  const Rule& rule = rules[RuleKind::kStalledRun];
  const RankState* last_to_log = nullptr;
  const RankState* last_heard = nullptr;
  const RankState* hindmost = nullptr;
  bool all_gone = true;
  for (const RankState& rank : ranks.ranks) {
    if (rank.state == v1::RUN_STATE_FAILED) return false;
    if (rank.pulse.has_logged() &&
        (last_to_log == nullptr || Logged(rank) > Logged(*last_to_log))) {
      last_to_log = &rank;
    }
    if (rank.has_ended()) continue;
    all_gone &= IsGone(rules, ranks, rank);
    if (last_heard == nullptr || Heard(rank) > Heard(*last_heard)) last_heard = &rank;
    if (rank.pulse.has_step() &&
        (hindmost == nullptr || rank.pulse.step() < hindmost->pulse.step())) {
      hindmost = &rank;
    }
  }
  if (!rule.on || last_heard == nullptr) return false;
  if (all_gone) {
    const absl::Time since = Heard(*last_heard);
    Finding& finding =
        Begin(rule, ranks, *last_heard, since, HearingLimit(rules, *last_heard), findings);
    finding.unheard = true;
    finding.alert.set_message(absl::StrCat("Nothing has been heard from the job for ",
                                           Lasting(ranks.now - since), After(*last_heard),
                                           ", and it did not say that it had ended."));
    return true;
  }
  if (last_to_log == nullptr) return false;
  const absl::Duration limit = LoggingLimit(rule, *last_to_log);
  if (Silence(ranks, *last_to_log, Logged(*last_to_log)) <= limit) return false;
  const absl::Time since =
      last_to_log->pulse.logged_us() == 0 ? ranks.listening_since : Logged(*last_to_log);
  const bool lags = hindmost != nullptr && hindmost->pulse.step() < last_to_log->pulse.step();
  Begin(rule, ranks, lags ? *hindmost : *last_to_log, since, limit, findings)
      .alert.set_message(absl::StrCat(
          "The job is alive, but has logged nothing for ", Lasting(ranks.now - since),
          After(*last_to_log),
          lags ? absl::StrCat("; rank ", hindmost->pulse.rank(),
                              " is the furthest behind, at step ", Grouped(hindmost->pulse.step()))
               : "",
          "."));
  return true;
}

}  // namespace

bool IsGone(const Rules& rules, const Ranks& ranks, const RankState& rank) {
  return Silence(ranks, rank, Heard(rank)) > HearingLimit(rules, rank);
}

void JudgeSilence(const Rules& rules, const Ranks& ranks, std::vector<Finding>& findings) {
  if (std::ranges::count(ranks.ranks, v1::RUN_STATE_STOPPED, &RankState::state) > 0) return;
  const Rule& silence = rules[RuleKind::kSilentRank];
  if (FindSilentRanks(rules, ranks, findings) && silence.on) return;
  EndIfBack(silence, ranks, findings);
  if (std::ranges::count(ranks.open, silence.key, &storage::Episode::rule_key) > 0) return;
  if (!FindStall(rules, ranks, findings)) EndIfBack(rules[RuleKind::kStalledRun], ranks, findings);
}

}  // namespace outfeed::watchdog
