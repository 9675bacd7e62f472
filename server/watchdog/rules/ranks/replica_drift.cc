// Weights that should be the same on two ranks are `limit` of their size apart.

#include <cmath>
#include <map>
#include <utility>

#include "server/watchdog/rules/ranks.h"

namespace outfeed::watchdog::replica_drift {

using storage::RankAudit;
using storage::RankProgress;

// Of the same steps, oldest first.
using Pairs = std::vector<std::pair<const RankAudit*, const RankAudit*>>;

Pairs Paired(const RankProgress& one, const RankProgress& other) {
  Pairs pairs;
  for (const RankAudit& audit : one.audits()) {
    const auto same = std::ranges::find(other.audits(), audit.index(), &RankAudit::index);
    if (same != other.audits().end() && !audit.replica().sketch().empty() &&
        same->replica().sketch_size() == audit.replica().sketch_size()) {
      pairs.emplace_back(&audit, &*same);
    }
  }
  return pairs;
}

// As a share of their size. NaN if the weights are not finite.
double Distance(const Pairs::value_type& pair) {
  double apart = 0;
  double size = 0;
  for (int i = 0; i < pair.first->replica().sketch_size(); ++i) {
    const double one = pair.first->replica().sketch(i);
    apart = std::hypot(apart, one - pair.second->replica().sketch(i));
    size = std::hypot(size, one);
  }
  return apart / size;
}

bool Differ(double one, double other) { return std::abs(one - other) > 1e-3 * std::abs(one); }

Diagnosis Diagnose(const Pairs& pairs, uint32_t first, uint32_t second, double limit) {
  const auto [one, other] = pairs.back();
  const std::string ranks = absl::StrCat("ranks ", first, " and ", second);
  const std::string apart = absl::StrCat("The weights of ", ranks, " are about ",
                                         Percent(Distance(pairs.back())), " apart.");
  const auto latest_with = [&](auto differs) {
    const auto found = std::ranges::find_if(pairs.rbegin(), pairs.rend(), [&](const auto& pair) {
      return differs(*pair.first, *pair.second);
    });
    return found == pairs.rend() ? Pairs::value_type() : *found;
  };
  const auto backward = latest_with([](const RankAudit& a, const RankAudit& b) {
    return a.has_backward_norm() && b.has_backward_norm() &&
           Differ(a.backward_norm(), b.backward_norm());
  });
  const auto update = latest_with([](const RankAudit& a, const RankAudit& b) {
    return a.has_update_norm() && b.has_update_norm() && Differ(a.update_norm(), b.update_norm());
  });
  const auto rate = latest_with([](const RankAudit& a, const RankAudit& b) {
    return a.has_learning_rate() && b.has_learning_rate() &&
           Differ(a.learning_rate(), b.learning_rate());
  });
  const v1::Replica& replica = one->replica();
  const std::string norms = update.first == nullptr || Brief(update.first->update_norm()) ==
                                                           Brief(update.second->update_norm())
                                ? ""
                                : absl::StrCat("At step ", Grouped(update.first->step()),
                                               " their optimizers got gradients with norms of ",
                                               Brief(update.first->update_norm()), " and ",
                                               Brief(update.second->update_norm()), ".");
  if (replica.bypasses_wrapper() || replica.without_sync() || backward.first != nullptr ||
      (!replica.is_joined() && update.first != nullptr)) {
    return {
        "unsynced_gradients",
        absl::StrCat("Gradients are not averaged over ", ranks,
                     ", so each trains a model of its own."),
        {apart, norms,
         replica.bypasses_wrapper()
             ? "The forward pass does not go through the DistributedDataParallel wrapper."
         : replica.without_sync() ? "The last backward pass before the update runs under `no_sync`."
                                  : ""},
        replica.without_sync() && !replica.bypasses_wrapper()
            ? "Run the last microbatch of each step outside `no_sync`."
            : "Call the DistributedDataParallel wrapper itself, and wrap the model only once all "
              "its parameters are in place.",
        &one->forward_at()};
  }
  if (update.first != nullptr) {
    return {"uneven_gradients",
            absl::StrCat("Gradients are changed differently on ", ranks,
                         " after they have been averaged."),
            {apart, norms, "After the backward pass the norms were equal."},
            "Clip and scale them in the same way on every rank."};
  }
  if (rate.first != nullptr) {
    return {"uneven_learning_rate",
            absl::StrCat("The learning rate differs between ", ranks, "."),
            {apart, absl::StrCat("At step ", Grouped(rate.first->step()), " it was ",
                                 Brief(rate.first->learning_rate()), " and ",
                                 Brief(rate.second->learning_rate()), ".")},
            "Step the scheduler on every rank, and with the same metric."};
  }
  if (pairs.front().first->index() == 0 && Distance(pairs.front()) > limit) {
    return {"started_apart",
            absl::StrCat("The weights of ", ranks, " differed before the first step."),
            {apart},
            "Load or initialise the weights before wrapping the model, or on every rank alike."};
  }
  return {"replicas_apart",
          absl::StrCat("The replicas on ", ranks,
                       " have come apart, although their gradients and learning rates agree."),
          {apart},
          "Look for code that changes the weights or the optimizer's state on only some ranks."};
}

void OnRanks(const Rule& rule, const Ranks& ranks, std::vector<Finding>& findings) {
  const double limit = rule.settings.limit();
  std::map<uint32_t, const RankProgress*> first_of;
  bool are_all_close = true;
  for (const RankState& rank : ranks.ranks) {
    const RankProgress& own = rank.progress;
    if (own.audits().empty()) continue;
    const v1::Replica& replica = own.audits().rbegin()->replica();
    const RankProgress& first = *first_of.try_emplace(replica.weight_group(), &own).first->second;
    if (&first == &own) continue;
    const Pairs pairs = Paired(first, own);
    const auto is_apart = [&](const auto& pair) { return Distance(pair) > limit; };
    are_all_close &= !pairs.empty() && Distance(pairs.back()) <= limit;
    const size_t patience = rule.settings.patience();
    if (pairs.size() <= patience || !std::ranges::all_of(std::span(pairs).last(patience), is_apart))
      continue;
    // With no wrapper, only an equal start says that they are copies.
    if (!replica.is_joined() && (replica.communicates_in_forward() ||
                                 pairs.front().first->index() > 0 || Distance(pairs.front()) != 0))
      continue;
    Raise(rule, ranks, own.rank(), pairs.back().second->step(),
          {"distance between the weights", Distance(pairs.back()), limit},
          Diagnose(pairs, first.rank(), own.rank(), limit), findings);
    return;
  }
  if (are_all_close && !first_of.empty()) Settle(rule, ranks, findings);
}

const RuleType kRule = {.name = "replica_drift",
                        .troubles = kRanksDiffer | kUnsteady,
                        .tells = Tells::kCause,
                        .limit = 1e-4,
                        .greatest_limit = 1,
                        .patience = 3,
                        .on_ranks = OnRanks};

}  // namespace outfeed::watchdog::replica_drift
