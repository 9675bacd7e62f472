#ifndef OUTFEED_SERVER_SERVICES_TRANSFER_METHODS_H_
#define OUTFEED_SERVER_SERVICES_TRANSFER_METHODS_H_

#include "server/api/method_table.h"
#include "server/api/work_pool.h"

namespace outfeed {

struct QueryParts;

// Adds the methods of transfer.proto. The arguments must outlive the table.
void AddTransferMethods(const QueryParts& parts, WorkPool& read_pool, WorkPool& write_pool,
                        MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_TRANSFER_METHODS_H_
