#ifndef OUTFEED_SERVER_WATCHDOG_RULES_FINDING_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_FINDING_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/watchdog/rules/rule.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {

// As v1::Evidence. A limit or baseline of 0 is left out.
struct Evidence {
  std::string_view measure;
  double value = 0;
  double limit = 0;
  double baseline = 0;
};

// A rule's word that an episode has begun, or that it is over. Many ranks and servers may say the
// same; RecordFindings makes one alert of it.
struct Finding {
  Finding(const Rule& rule, std::string_view name, int64_t step, uint32_t rank)
      : rule_key(rule.key), per_series(rule.type->per_series), stops(rule.stops), position(step) {
    alert.set_rule(rule.type->name);
    alert.set_name(name);
    alert.set_step(step);
    alert.set_rank(rank);
  }

  v1::Evidence& Show(const Evidence& evidence) {
    v1::Evidence& shown = *alert.mutable_evidence();
    shown.set_measure(evidence.measure);
    shown.set_value(evidence.value);
    if (evidence.limit != 0) shown.set_limit(evidence.limit);
    if (evidence.baseline != 0) shown.set_baseline(evidence.baseline);
    return shown;
  }

  template <typename... Parts>
  void Say(const Parts&... parts) {
    alert.set_message(absl::StrCat(parts...));
  }

  // The cause's summary is also the message.
  void Blame(v1::Cause cause) {
    Say(cause.summary(), " Seen ", Place(alert.step(), alert.rank()), ".");
    *alert.mutable_cause() = std::move(cause);
  }

  uint32_t rule_key;
  bool per_series;
  bool stops;
  // Or else its rank is merely where the trouble showed.
  bool blames_rank = true;
  bool over = false;
  // Its writer has reported this episode before.
  bool reminder = false;
  // The step; or for the rules on silence, the time in microseconds.
  int64_t position;
  // The batch that showed it, and when that was logged by its writer's clock. 0 if none did.
  uint64_t batch = 0;
  int64_t logged_ms = 0;
  // Of a non-finite value.
  v1::Phase phase = v1::PHASE_UNSPECIFIED;
  // For the rules on silence: not even heartbeats came.
  bool unheard = false;
  v1::Alert alert;
  // It raises no alert. It only gives its episode the alert's cause, or only has a note kept.
  bool is_aside = false;
  std::optional<storage::Note> note;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_FINDING_H_
