#ifndef OUTFEED_SERVER_SERVICES_ACCESS_SERVICE_H_
#define OUTFEED_SERVER_SERVICES_ACCESS_SERVICE_H_

#include <string>

#include "server/base/work_pool.h"
#include "server/services/method_table.h"
#include "server/store/store.h"

namespace outfeed {

using ReloadTokens = std::function<absl::Status()>;

// Adds every method of access.proto. New tokens carry `authority_der`, which may be empty. The
// other arguments must outlive the table.
void AddTokenMethods(Store& store, const ReloadTokens& reload, const std::string& authority_der,
                     WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_ACCESS_SERVICE_H_
