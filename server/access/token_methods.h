#ifndef OUTFEED_SERVER_ACCESS_TOKEN_METHODS_H_
#define OUTFEED_SERVER_ACCESS_TOKEN_METHODS_H_

#include <string>

#include "server/access/gate.h"
#include "server/api/method_table.h"
#include "server/api/work_pool.h"
#include "server/store/store.h"

namespace outfeed {

// Adds every method of access.proto. New tokens carry `authority_der`, which may be empty. The
// other arguments must outlive the table.
void AddTokenMethods(Store& store, Gate& gate, const std::string& authority_der, WorkPool& pool,
                     MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_ACCESS_TOKEN_METHODS_H_
