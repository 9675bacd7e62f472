#ifndef OUTFEED_SERVER_WATCHDOG_RULES_EPISODES_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_EPISODES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/watchdog/rules/finding.h"

namespace outfeed::watchdog {

// So many series can be in an episode of one rule at a time. Further ones raise no alert.
inline constexpr size_t kMaxOpenEpisodes = 8;

// So many fine points in a row end an episode.
inline constexpr uint32_t kFinePoints = 10;

// The point or tensor that a rule is shown.
struct Event {
  std::string_view name;
  int64_t step = 0;
  int64_t time_ms = 0;
  // Of a point.
  double value = 0;
  bool tensor = false;
};

// One writer's episodes. It turns passed and failed events into a finding when an episode begins,
// and another when the series last at fault has been fine for 10 points, or 3 steps of a tensor. A
// lasting fault is found again now and then, since the rank whose episode it joined may recover.
class Episodes {
 public:
  explicit Episodes(uint32_t rank) : rank_(rank) {}

  uint32_t rank() const { return rank_; }
  void BeginBatch(uint64_t number) { batch_ = number; }

  // If that is news, returns its finding for the caller to describe, before the next call.
  // The first fault of an episode that `stops` is always news.
  [[gnu::cold]] Finding* Fail(const Rule& rule, const Event& event, const Evidence& evidence,
                              bool stops);

  // For the caller to fill in, as Finding::is_aside says. Null if there is no room.
  Finding* AddAside(const Rule& rule, const Event& event);

  // Returns whether an episode of the event's series goes on.
  bool Pass(const Rule& rule, const Event& event) {
    return MayBeOpen(rule) && CountFine(rule, event);
  }

  // False only if the rule is in no episode. It is cheap enough for every point.
  bool MayBeOpen(const Rule& rule) const { return (open_bits_ & BitOf(rule.key)) != 0; }

  // Takes on an episode that this writer began on an earlier connection, unless it has it.
  void Adopt(const Rule& rule, std::string_view name, int64_t step);

  // Has each episode found again at its next fault, since the rules' actions may have changed.
  void ReportAgain();

  // In order. The caller clears them once they are stored.
  std::vector<Finding>& findings() { return findings_; }
  const std::vector<Finding>& findings() const { return findings_; }

 private:
  struct Open {
    std::string name;
    // The last that was judged.
    int64_t step = 0;
    uint32_t fine = 0;
    // Points, or steps of a tensor, at fault; and at how many it reports next.
    uint64_t faults = 0;
    uint64_t next_report = 0;
    bool has_stopped = false;
  };

  static uint64_t BitOf(uint32_t rule_key) { return uint64_t{1} << (rule_key % 64); }
  // Begins it if need be. Null if there is no room.
  Open* Find(const Rule& rule, const std::string& name);
  [[gnu::cold]] bool CountFine(const Rule& rule, const Event& event);
  Finding& Add(const Rule& rule, const Event& event);

  uint32_t rank_;
  uint64_t batch_ = 0;
  // By the rule's key.
  absl::flat_hash_map<uint32_t, std::vector<Open>> open_;
  uint64_t open_bits_ = 0;
  std::vector<Finding> findings_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_EPISODES_H_
