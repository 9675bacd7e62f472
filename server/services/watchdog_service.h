#ifndef OUTFEED_SERVER_SERVICES_WATCHDOG_SERVICE_H_
#define OUTFEED_SERVER_SERVICES_WATCHDOG_SERVICE_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/query/scope.h"
#include "server/services/method_table.h"
#include "server/watchdog/watchdog.h"

namespace outfeed::watchdog {

// What the methods work with. What it refers to must outlive the table.
struct MethodParts {
  QueryParts query;
  Watchdog& watchdog;
};

void AddMethods(const MethodParts& parts, WorkPool& read_pool, WorkPool& write_pool,
                MethodTable& table);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_SERVICES_WATCHDOG_SERVICE_H_
