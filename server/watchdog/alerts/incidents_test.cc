#include "server/watchdog/alerts/incidents.h"

#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

// Each is a rule, and the seconds at which it was raised and resolved. Returns the number of each
// one's leader, and then of the gravest.
std::vector<uint64_t> LeadersOf(
    const std::vector<std::tuple<std::string_view, int, int>>& episodes) {
  storage::WatchdogRecord record;
  for (const auto& [rule, raised, resolved] : episodes) {
    storage::Episode& episode = *record.add_episodes();
    episode.set_number(record.episodes_size());
    episode.set_rule(rule);
    episode.set_raised_us(raised * int64_t{1'000'000});
    episode.set_resolved_us(resolved * int64_t{1'000'000});
    if (rule == "non_finite_loss") episode.set_phase(v1::PHASE_LOSS);
  }
  const Leaders leaders(record);
  std::vector<uint64_t> numbers;
  for (const storage::Episode& episode : record.episodes())
    numbers.push_back(leaders.Of(episode).number());
  numbers.push_back(leaders.Gravest("")->number());
  return numbers;
}

TEST(IncidentsTest, SymptomsGoUnderTheCauseThatLeadsToThem) {
  EXPECT_THAT(
      LeadersOf({{"exploding_gradients", 1, 0}, {"stale_gradients", 2, 0}, {"divergence", 900, 0}}),
      ElementsAre(2, 2, 2, 2));
  EXPECT_THAT(LeadersOf({{"repeated_batches", 1, 0}, {"divergence", 2, 0}}), ElementsAre(1, 2, 1));
  EXPECT_THAT(LeadersOf({{"stale_gradients", 1, 0}, {"eval_mode", 2, 0}}), ElementsAre(1, 2, 1));
}

TEST(IncidentsTest, WhatADivergenceLeadsToGoesWithItButNotTheReverse) {
  EXPECT_THAT(
      LeadersOf({{"divergence", 1, 0}, {"dead_activations", 2, 0}, {"non_finite_loss", 3, 0}}),
      ElementsAre(3, 3, 3, 3));
  EXPECT_THAT(LeadersOf({{"dead_activations", 1, 0}, {"divergence", 2, 0}}), ElementsAre(1, 2, 1));
}

TEST(IncidentsTest, OnlyEpisodesThatOverlapAreOneFault) {
  EXPECT_THAT(LeadersOf({{"loss_spike", 1, 5}, {"divergence", 4, 0}, {"non_finite_loss", 9, 0}}),
              ElementsAre(1, 3, 3, 3));
  EXPECT_THAT(LeadersOf({{"non_finite_loss", 1, 2}, {"eval_mode", 3, 0}}), ElementsAre(1, 2, 2));
}

TEST(IncidentsTest, CrashIsOfAHangOrOfANanJustBefore) {
  EXPECT_THAT(LeadersOf({{"hung_rank", 1, 0}, {"crash", 600, 0}}), ElementsAre(1, 1, 1));
  EXPECT_THAT(LeadersOf({{"non_finite_loss", 1, 0}, {"crash", 2, 0}}), ElementsAre(1, 1, 1));
  EXPECT_THAT(LeadersOf({{"non_finite_loss", 1, 0}, {"crash", 600, 0}}), ElementsAre(1, 2, 2));
}

}  // namespace
}  // namespace outfeed::watchdog
