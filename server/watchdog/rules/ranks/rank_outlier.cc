// A rank's training loss differs from the ranks' median by the factor `limit`, and by more than its
// noise, for `patience` blocks of steps.

#include <deque>
#include <limits>
#include <map>

#include "server/watchdog/rules/events.h"
#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog::rank_outlier {

constexpr int64_t kBlockSteps = 8;
constexpr size_t kMaxBlocks = 48;
constexpr size_t kMaxLosses = 4;

// One loss of one writer.
struct Blocks {
  std::string name;
  size_t slot = 0;
  // By their first steps.
  std::deque<std::pair<int64_t, float>> means;
  // Of the block that is not yet complete.
  int64_t first_step = 0;
  uint64_t points = 0;
  double mean = 0;
  double noise = 0;
  std::optional<double> previous;
};
using State = std::vector<Blocks>;

void OnLoss(const Context& context, const LossEvent& loss) {
  if (!context.history.has_peers) return;
  State& losses = context.WriterState<State>();
  auto blocks = std::ranges::find(losses, loss.slot, &Blocks::slot);
  if (blocks == losses.end()) {
    const bool comes_first = loss.role == ScalarRole::kTotalLoss || context.is_named();
    if (!context.covered || losses.size() >= (comes_first ? 2 : 1) * kMaxLosses) return;
    blocks = losses.insert(losses.end(), {std::string(loss.name), loss.slot});
  }
  loss.ShowNext();
  const int64_t first_step = loss.step & ~(kBlockSteps - 1);
  if (blocks->points > 0 && first_step != blocks->first_step) {
    constexpr double kMost = std::numeric_limits<float>::max();
    blocks->means.emplace_back(blocks->first_step, std::clamp(blocks->mean, -kMost, kMost));
    if (blocks->means.size() > kMaxBlocks) blocks->means.pop_front();
    if (first_step < blocks->first_step) blocks->means.clear();
    blocks->points = 0;
  }
  blocks->first_step = first_step;
  ++blocks->points;
  blocks->mean = blocks->points == 1 ? loss.value
                                     : blocks->mean + (loss.value - blocks->mean) / blocks->points;
  blocks->noise +=
      (std::abs(loss.value - blocks->previous.value_or(loss.value)) - blocks->noise) / 32;
  blocks->previous = loss.value;
}

void Publish(const Context& context, storage::RankProgress& progress) {
  for (const Blocks& blocks : context.WriterState<State>()) {
    storage::LossBlocks& loss = *progress.add_losses();
    loss.set_name(blocks.name);
    loss.set_start(context.history.scalars()[blocks.slot].trend.start());
    loss.set_noise(blocks.noise);
    for (const auto& [first_step, mean] : blocks.means) {
      loss.add_first_steps(first_step);
      loss.add_means(mean);
    }
  }
}

struct RankLoss {
  uint32_t rank = 0;
  const storage::LossBlocks* loss = nullptr;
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

Finding Describe(const Rule& rule, const RankLoss& outlier, int64_t first_step, double mean,
                 double median, size_t others) {
  const storage::LossBlocks& loss = *outlier.loss;
  Finding found(rule, loss.name(), first_step + (kBlockSteps - 1), outlier.rank);
  v1::Evidence& evidence = found.Show({"mean value", mean, 0, median});
  evidence.add_ranks(outlier.rank);
  for (int i = 0; i < loss.means_size() && loss.first_steps(i) <= first_step; ++i) {
    v1::Sample& sample = *evidence.add_lead_up();
    sample.set_step(loss.first_steps(i));
    sample.set_value(loss.means(i));
  }
  found.Say(Shown(loss.name()), " stands apart on rank ", outlier.rank, ": it is about ",
            Brief(mean), " at step ", Grouped(found.alert.step()), ", against ", Brief(median),
            " on the other ", others == 1 ? "rank." : "ranks.");
  return found;
}

Comparison Compare(const Rule& rule, std::vector<RankLoss>& ranks) {
  std::map<int64_t, std::vector<std::pair<RankLoss*, double>>> blocks;
  std::vector<double> noises;
  std::vector<double> starts;
  for (RankLoss& rank : ranks) {
    const storage::LossBlocks& loss = *rank.loss;
    if (loss.means_size() != loss.first_steps_size()) return {};
    // All stages of a pipeline but the last report a loss of 0.
    if (std::ranges::count(loss.means(), 0.0F) == loss.means_size()) continue;
    for (int i = 0; i < loss.means_size(); ++i) {
      if (loss.means(i) != 0) blocks[loss.first_steps(i)].emplace_back(&rank, loss.means(i));
    }
    noises.push_back(loss.noise());
    starts.push_back(std::abs(loss.start()));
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
      const bool apart = std::abs(mean - median) >
                         std::max(least_distance, (1 - 1 / rule.settings.limit()) * larger);
      rank->apart = apart ? rank->apart + 1 : 0;
      if (rank->apart == rule.settings.patience()) {
        comparison.finding = Describe(rule, *rank, first_step, mean, median, entries.size() - 1);
      }
    }
  }
  comparison.lasts = std::ranges::any_of(ranks, &RankLoss::apart);
  return comparison;
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  std::map<std::string_view, std::vector<RankLoss>> series;
  for (const RankState& rank : ranks.ranks) {
    for (const storage::LossBlocks& loss : rank.progress.losses()) {
      if (rule.Covers(loss.name())) series[loss.name()].push_back({rank.progress.rank(), &loss});
    }
  }
  bool is_open = std::ranges::count(ranks.open, rule.key, &storage::Episode::rule_key) > 0;
  bool lasts = false;
  std::optional<int64_t> last_step;
  for (auto& [name, of_ranks] : series) {
    Comparison comparison = Compare(rule, of_ranks);
    lasts |= comparison.lasts;
    last_step = std::max(last_step, comparison.last_step);
    is_open |= comparison.finding.has_value();
    if (comparison.finding.has_value()) findings.push_back(*std::move(comparison.finding));
  }
  if (is_open && !lasts && last_step.has_value()) {
    findings.emplace_back(rule, "", *last_step, 0).over = true;
  }
}

const RuleType kRule = {.name = "rank_outlier",
                        .troubles = kRanksDiffer,
                        .limit = 1.5,
                        .least_limit = 1,
                        .patience = 4,
                        .on_loss = OnLoss,
                        .publish = Publish,
                        .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::rank_outlier
