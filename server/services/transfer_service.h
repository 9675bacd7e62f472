#ifndef OUTFEED_SERVER_SERVICES_TRANSFER_SERVICE_H_
#define OUTFEED_SERVER_SERVICES_TRANSFER_SERVICE_H_

#include "server/base/work_pool.h"
#include "server/services/method_table.h"

namespace outfeed {

struct QueryParts;

// Adds the methods of transfer.proto. The arguments must outlive the table.
void AddTransferMethods(const QueryParts& parts, WorkPool& read_pool, WorkPool& write_pool,
                        MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_TRANSFER_SERVICE_H_
