// Which alerts are of one fault.

#ifndef OUTFEED_SERVER_WATCHDOG_ALERTS_INCIDENTS_H_
#define OUTFEED_SERVER_WATCHDOG_ALERTS_INCIDENTS_H_

#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "server/watchdog/rules/records.pb.h"

namespace outfeed::watchdog {

// An episode is grouped under one of its attempt that lasted at the same time, shares one of its
// rule's troubles, and tells more. Of symptoms with no known cause, the first leads. A symptom's
// own symptoms go with it. The record must outlive it.
class Leaders {
 public:
  explicit Leaders(const storage::WatchdogRecord& record);

  // It may be the episode itself.
  const storage::Episode& Of(const storage::Episode& episode) const;

  // The number of its leader, or 0 if it leads.
  uint64_t SymptomOf(const storage::Episode& episode) const;

  // The leader of the attempt's gravest fault, or null if it has had no alert.
  const storage::Episode* Gravest(std::string_view attempt_id) const;

 private:
  const storage::WatchdogRecord& record_;
  // By the number of each that does not lead.
  absl::flat_hash_map<uint64_t, const storage::Episode*> leaders_;
};

bool IsNonFinite(const storage::Episode& episode);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_ALERTS_INCIDENTS_H_
