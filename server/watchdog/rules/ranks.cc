#include "server/watchdog/rules/ranks.h"

#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {

Finding* Raise(const Rule& rule, const Ranks& ranks, uint32_t rank, int64_t step,
               const Evidence& evidence, const Diagnosis& cause, std::vector<Finding>& findings) {
  const auto is_known = [&](const storage::Episode* episode) {
    return episode->rule_key() == rule.key && (episode->stopped() || !rule.stops);
  };
  if (!rule.on || std::ranges::any_of(ranks.open, is_known)) return nullptr;
  Finding& found = findings.emplace_back(rule, "", step, rank);
  found.position = absl::ToUnixMicros(ranks.now);
  found.Show(evidence);
  found.Blame(cause.ToCause());
  return &found;
}

void Settle(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  if (std::ranges::count(ranks.open, rule.key, &storage::Episode::rule_key) == 0) return;
  Finding& found = findings.emplace_back(rule, "", 0, 0);
  found.over = true;
  found.position = absl::ToUnixMicros(ranks.now);
}

double ComputingSeconds(const storage::Timing& timing) {
  return timing.forward_seconds() + timing.backward_seconds() + timing.update_seconds();
}

std::string TimesOf(const storage::RankProgress& rank) {
  const storage::Timing& timing = rank.timing();
  return absl::StrCat("A step of rank ", rank.rank(), " takes ",
                      Brief(1000 * timing.data_seconds()), " ms for data, ",
                      Brief(1000 * timing.forward_seconds()), " forward, ",
                      Brief(1000 * timing.backward_seconds()), " backward and ",
                      Brief(1000 * timing.update_seconds()), " for the update.");
}

absl::Duration LoggingLimit(const Rule& rule, const RankState& rank) {
  return std::max(absl::Seconds(rule.settings.seconds()),
                  3 * absl::Microseconds(rank.progress.longest_pause_us()));
}

std::string AfterStep(const RankState& rank) {
  return rank.progress.has_step() ? absl::StrCat(" after step ", Grouped(rank.progress.step()))
                                  : "";
}

Finding SilenceOf(const Rule& rule, const Ranks& ranks, const RankState& rank, absl::Time since,
                  absl::Duration limit) {
  Finding finding(rule, "", rank.progress.step(), rank.progress.rank());
  finding.position = absl::ToUnixMicros(since);
  finding.Show({"seconds of silence", absl::ToDoubleSeconds(ranks.now - since),
                absl::ToDoubleSeconds(limit)});
  return finding;
}

// An episode ends only on news from after its alert, so servers that know less cannot undo it.
void EndSilences(const Rule& rule, const Ranks& ranks, bool any_rank,
                 std::vector<Finding>& findings) {
  for (const storage::Episode* episode : ranks.open) {
    if (episode->rule_key() != rule.key) continue;
    const absl::Time raised = absl::FromUnixMicros(episode->raised_us());
    const auto is_back = [&](const RankState& rank) {
      if (!any_rank && rank.progress.rank() != episode->rank()) return false;
      // Another process may deliver what a dead rank left.
      if (rank.state == v1::RUN_STATE_LOST) return false;
      return rank.logged() > raised || rank.state == v1::RUN_STATE_FINISHED ||
             (episode->unheard() && rank.heard() > raised);
    };
    if (std::ranges::none_of(ranks.ranks, is_back)) continue;
    Finding& finding = findings.emplace_back(rule, "", 0, episode->rank());
    finding.over = true;
    finding.position = episode->raised_us();
  }
}

}  // namespace outfeed::watchdog
