#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/watchdog/rules/checker.h"
#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

struct RankTrack {
  uint32_t rank = 0;
  const storage::Track* track = nullptr;
  // The latest blocks in a row in which it stood apart.
  uint32_t apart = 0;
};

struct Comparison {
  std::optional<Finding> finding;
  // The last step compared, and whether some rank still stood apart there.
  std::optional<int64_t> last_step;
  bool lasts = false;
};

// The lower one, so that of two ranks it is the higher that stands apart.
double Median(std::vector<double> values) {
  const auto middle = values.begin() + (values.size() - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

Finding Describe(const Rule& rule, const RankTrack& outlier, int64_t first_step, double mean,
                 double median, size_t others) {
  const storage::Track& track = *outlier.track;
  Finding finding(rule, track.name(), first_step + (kBlockSteps - 1), outlier.rank);
  v1::Evidence& evidence = *finding.alert.mutable_evidence();
  evidence.set_measure("mean value");
  evidence.set_value(mean);
  evidence.set_baseline(median);
  evidence.add_ranks(outlier.rank);
  for (int i = 0; i < track.means_size() && track.first_steps(i) <= first_step; ++i) {
    v1::Sample& sample = *evidence.add_lead_up();
    sample.set_step(track.first_steps(i));
    sample.set_value(track.means(i));
  }
  finding.alert.set_message(absl::StrCat(Shown(track.name()), " stands apart on rank ",
                                         outlier.rank, ": it is about ", Brief(mean), " at step ",
                                         Grouped(finding.alert.step()), ", against ", Brief(median),
                                         " on the other ", others == 1 ? "rank." : "ranks."));
  return finding;
}

Comparison Compare(const Rule& rule, std::vector<RankTrack>& tracks) {
  std::map<int64_t, std::vector<std::pair<RankTrack*, double>>> blocks;
  std::vector<double> noises;
  std::vector<double> starts;
  for (RankTrack& rank : tracks) {
    const storage::Track& track = *rank.track;
    if (track.means_size() != track.first_steps_size()) return {};
    // All stages of a pipeline but the last report a loss of 0.
    if (std::ranges::count(track.means(), 0.0F) == track.means_size()) continue;
    for (int i = 0; i < track.means_size(); ++i) {
      if (track.means(i) != 0) blocks[track.first_steps(i)].emplace_back(&rank, track.means(i));
    }
    noises.push_back(track.noise());
    starts.push_back(std::abs(track.start()));
  }
  if (noises.size() < 2) return {};
  // Losses near zero differ by large factors for no reason.
  const double least_distance = std::max(2 * Median(noises), Median(starts) / 20);

  // Some ranks' news may be late, and two of many make no majority.
  const size_t quorum = std::max<size_t>(noises.size() == 2 ? 2 : 3, noises.size() / 2);

  Comparison comparison;
  for (const auto& [first_step, entries] : blocks) {
    if (entries.size() < quorum) continue;
    std::vector<double> means;
    means.reserve(entries.size());
    for (const auto& [rank, mean] : entries) means.push_back(mean);
    const double median = Median(std::move(means));
    comparison.last_step = first_step + (kBlockSteps - 1);
    for (const auto& [rank, mean] : entries) {
      const double larger = std::max(std::abs(mean), std::abs(median));
      const bool apart =
          std::abs(mean - median) > std::max(least_distance, (1 - 1 / rule.limit()) * larger);
      rank->apart = apart ? rank->apart + 1 : 0;
      if (rank->apart == rule.patience()) {
        comparison.finding = Describe(rule, *rank, first_step, mean, median, entries.size() - 1);
      }
    }
  }
  comparison.lasts = std::ranges::any_of(tracks, &RankTrack::apart);
  return comparison;
}

}  // namespace

void JudgeOutliers(const Rules& rules, const Ranks& ranks, std::vector<Finding>& findings) {
  const Rule& rule = rules[RuleKind::kRankOutlier];
  std::map<std::string_view, std::vector<RankTrack>> series;
  for (const RankState& rank : ranks.ranks) {
    for (const storage::Track& track : rank.pulse.tracks()) {
      if (rule.Covers(track.name())) series[track.name()].push_back({rank.pulse.rank(), &track});
    }
  }
  const auto open = std::ranges::find(ranks.open, rule.key, &storage::Episode::rule_key);
  bool is_open = open != ranks.open.end();
  bool lasts = false;
  std::optional<int64_t> last_step;
  for (auto& [name, tracks] : series) {
    Comparison comparison = Compare(rule, tracks);
    lasts |= comparison.lasts;
    last_step = std::max(last_step, comparison.last_step);
    if (comparison.finding.has_value()) findings.push_back(*std::move(comparison.finding));
    is_open |= comparison.finding.has_value();
  }
  if (is_open && !lasts && last_step.has_value()) {
    findings.emplace_back(rule, "", *last_step, 0).over = true;
  }
}

}  // namespace outfeed::watchdog
