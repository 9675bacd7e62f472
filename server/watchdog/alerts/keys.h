// The watchdog's keys, all in a run's own partition.

#ifndef OUTFEED_SERVER_WATCHDOG_ALERTS_KEYS_H_
#define OUTFEED_SERVER_WATCHDOG_ALERTS_KEYS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "server/store/bytes.h"
#include "server/store/layout.h"

namespace outfeed::watchdog {

inline std::string WatchdogRecordKey() { return Key(kWatchdogTag, uint8_t{'l'}); }

inline std::string AlertPrefix() { return Key(kWatchdogTag, uint8_t{'a'}); }
inline std::string AlertKey(uint64_t number, uint64_t nonce) {
  return Key(kWatchdogTag, uint8_t{'a'}, number, nonce);
}

inline std::string ProgressPrefix() { return Key(kWatchdogTag, uint8_t{'p'}); }
inline std::string ProgressKey(uint64_t server, uint32_t rank_group, std::string_view attempt_id) {
  return Key(kWatchdogTag, uint8_t{'p'}, server, rank_group).append(attempt_id);
}

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_ALERTS_KEYS_H_
