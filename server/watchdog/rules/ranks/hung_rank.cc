// All ranks have stayed in one place for `seconds`, and for three usual steps.

#include <map>
#include <tuple>
#include <utility>

#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/rules/tensor_info.h"

namespace outfeed::watchdog::hung_rank {

using storage::RankProgress;

constexpr double kUsualSteps = 3;
// How much longer an evaluation, a checkpoint or a compilation may take.
constexpr double kExcuse = 10;

const v1::Standstill& StandstillOf(const RankProgress* rank) {
  return rank->standstill().standstill();
}

std::string PlaceOf(const RankProgress* rank) {
  const v1::Standstill& still = StandstillOf(rank);
  const v1::SourceLine& line = OwnLine(still.stack());
  return absl::StrCat(still.phase() == v1::PHASE_UNSPECIFIED
                          ? ""
                          : absl::StrCat("in the ", PhaseName(still.phase()), " "),
                      "after step ", Grouped(rank->standstill().step()), ", at ", FileAndLine(line),
                      " (`", Shown(line.text().empty() ? line.function() : line.text()), "`)");
}

Diagnosis Diagnose(const RankProgress* odd, const RankProgress* other, size_t others) {
  const v1::Standstill& still = StandstillOf(odd);
  Diagnosis cause = {
      "hung_rank",
      absl::StrCat("Rank ", odd->rank(), " hangs ", PlaceOf(odd), "."),
      {absl::StrCat("It has been there for ", Lasting(absl::Seconds(still.seconds())),
                    ", and a step usually takes ", Brief(still.usual_step_seconds()), " s.")},
      still.waits_for_ranks() ? "Make every rank call the same collectives in the same order, and "
                                "for the same number of steps."
                              : "Mend what that line waits for, or give it a timeout.",
      &OwnLine(still.stack()),
      &still.stack()};
  if (other == nullptr) return cause;
  if (PlaceOf(other) == PlaceOf(odd)) {
    cause.summary = absl::StrCat("All ranks hang ", PlaceOf(odd), ". None stands out.");
  } else {
    cause.evidence.push_back(absl::StrCat(
        "Rank ", other->rank(),
        others > 1 ? absl::StrCat(", like ", Counted(others - 1, "other rank"), ",") : "",
        StandstillOf(other).waits_for_ranks() ? " waits for it " : " is ", PlaceOf(other), "."));
  }
  return cause;
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  if (ranks.Any(v1::RUN_STATE_STOPPED) || ranks.Any(v1::RUN_STATE_FAILED)) return;
  std::map<std::pair<uint64_t, std::string>, std::vector<const RankProgress*>> by_place;
  const RankState* ended = nullptr;
  bool is_training = false;
  bool are_all_due = true;
  for (const RankState& rank : ranks.ranks) {
    if (rank.has_ended()) ended = &rank;
    if (rank.has_ended() || !rank.progress.has_opening()) continue;  // Or else it does not watch.
    if (ranks.IsGone(rank)) return;
    if (!rank.progress.has_standstill()) return Settle(rule, ranks, findings);
    const v1::Standstill& still = StandstillOf(&rank.progress);
    const double limit =
        std::max(rule.settings.seconds(), kUsualSteps * still.usual_step_seconds());
    are_all_due &= still.seconds() >= (still.is_excused() ? kExcuse : 1) * limit;
    is_training |= still.in_loop() || still.waits_for_ranks();
    by_place[{rank.progress.standstill().index(), PlaceOf(&rank.progress)}].push_back(
        &rank.progress);
  }
  if (by_place.empty()) return Settle(rule, ranks, findings);
  if (!are_all_due || !is_training) return;

  // The odd one waits for no other, is one of few, or has left the loop's usual way.
  const auto commonness = [](const auto& place) {
    const v1::Standstill& still = StandstillOf(place.second.front());
    return std::tuple(still.waits_for_ranks(), place.second.size(),
                      still.phase() != v1::PHASE_UNSPECIFIED, place.first.first);
  };
  const auto [rarest, commonest] = std::ranges::minmax_element(by_place, {}, commonness);
  const RankProgress* odd = rarest->second.front();
  const RankProgress* other = commonest->second.back();
  Diagnosis cause = Diagnose(odd, other == odd ? nullptr : other, commonest->second.size());
  uint32_t blamed = odd->rank();
  if (ended != nullptr && StandstillOf(odd).waits_for_ranks()) {
    blamed = ended->progress.rank();
    cause.summary = absl::StrCat("Rank ", blamed, " has ended, and rank ", odd->rank(),
                                 " waits for it ", PlaceOf(odd), ".");
  }
  if (Finding* found =
          Raise(rule, ranks, blamed, odd->standstill().step(),
                {"seconds in one place", StandstillOf(odd).seconds(), rule.settings.seconds()},
                cause, findings)) {
    found->Say(cause.summary);
    found->blames_rank = by_place.size() > 1 || other == odd;
  }
}

const RuleType kRule = {.name = "hung_rank",
                        .priority = 2,
                        .troubles = kHalted,
                        .tells = Tells::kFailure,
                        .seconds = 60,
                        .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::hung_rank
