// A series that the user names stays past `above` or `below` for `patience` points.

#include "absl/hash/hash.h"
#include "absl/strings/str_join.h"
#include "formats/text/quote.h"
#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::threshold {

constexpr size_t kMaxStreaks = 1024;
constexpr std::string_view kStatistics[] = {"mean", "std",     "min",
                                            "max",  "abs_max", "zero_fraction"};

// The points in a row that are past a threshold, by a hash of that and the series: of scalars, and
// of tensors.
using Streaks = std::array<absl::flat_hash_map<uint64_t, uint32_t>, 2>;

std::string Identity(const v1::Rule& rule) {
  return absl::StrCat(rule.has_above() ? ">" : "", rule.has_below() ? "<" : "", rule.statistic(),
                      "\n", absl::StrJoin(rule.names(), "\n"));
}

absl::Status Check(const v1::Rule& rule) {
  if (rule.names().empty()) return Wrong("give `names`, the series that it judges");
  if (!rule.has_above() && !rule.has_below()) return Wrong("give `above`, `below` or both");
  if (!std::isfinite(rule.above()) || !std::isfinite(rule.below())) {
    return Wrong("`above` and `below` must be finite");
  }
  if (rule.has_above() && rule.has_below() && rule.below() > rule.above()) {
    return Wrong("every value is above ", rule.above(), " or below ", rule.below(), "; swap them");
  }
  if (!rule.statistic().empty() && std::ranges::count(kStatistics, rule.statistic()) == 0) {
    return Wrong("there is no statistic ", Quoted(rule.statistic()), "; choose from ",
                 absl::StrJoin(kStatistics, ", "));
  }
  return absl::OkStatus();
}

bool Selects(const Rule& rule, std::string_view name, ScalarRole) {
  return rule.settings.statistic().empty() && rule.Covers(name);
}

void OnValue(const Context& context, const Event& event) {
  if (std::isnan(event.value)) return;
  const v1::Rule& settings = context.rule.settings;
  const bool above = settings.has_above() && event.value > settings.above();
  const bool past = above || (settings.has_below() && event.value < settings.below());
  if (context.patience() > 1) {
    auto& streaks = context.WriterState<Streaks>()[event.tensor];
    const auto key = [&] { return absl::HashOf(context.rule.key, event.name); };
    if (past) {
      if (streaks.size() >= kMaxStreaks && !streaks.contains(key())) return;
      uint32_t& streak = streaks[key()];
      if (streak < context.patience()) ++streak;
      if (streak < context.patience()) return;
    } else if (!streaks.empty()) {
      streaks.erase(key());
    }
  }
  if (!past) return context.Pass(event);
  const std::string_view statistic = settings.statistic();
  Finding* found = context.Fail(event, {event.tensor ? statistic : "value", event.value});
  if (found == nullptr) return;
  const double bound = above ? settings.above() : settings.below();
  found->alert.mutable_evidence()->set_limit(bound);
  found->Say(
      event.tensor ? absl::StrCat("The ", statistic, " of ") : "", Shown(event.name), " is ",
      event.value, " ", Place(*found), above ? ", above" : ", below", " the threshold of ", bound,
      context.patience() > 1 ? absl::StrCat(" for ", Counted(context.patience(), "point")) : "",
      ".");
}

void OnScalar(const Context& context, const ScalarEvent& point) { OnValue(context, point); }

double Statistic(std::string_view name, const TensorEvent& tensor) {
  if (name == "mean") return tensor.summary().mean();
  if (name == "std") return tensor.summary().std();
  if (name == "min") return tensor.summary().min();
  if (name == "max") return tensor.summary().max();
  return name == "abs_max" ? tensor.magnitude() : tensor.zero_fraction();
}

void OnTensor(const Context& context, const TensorEvent& tensor) {
  const std::string& statistic = context.rule.settings.statistic();
  if (!context.covered || statistic.empty() || !tensor.has_statistics()) return;
  OnValue(context, {tensor.name, tensor.step, tensor.time_ms, Statistic(statistic, tensor), true});
}

const RuleType kRule = {.name = "threshold",
                        .per_series = true,
                        .priority = 2,
                        .patience = 1,
                        .identity = Identity,
                        .check = Check,
                        .selects = Selects,
                        .on_scalar = OnScalar,
                        .on_tensor = OnTensor};

}  // namespace outfeed::watchdog::threshold
