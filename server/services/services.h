// Each of these adds the methods of one service to the table. Their arguments must outlive it.

#ifndef OUTFEED_SERVER_SERVICES_SERVICES_H_
#define OUTFEED_SERVER_SERVICES_SERVICES_H_

#include <atomic>

#include "server/base/work_pool.h"
#include "server/services/method_table.h"

namespace outfeed {

struct QueryParts;
struct StreamParts;
class RunWatch;
class Sealer;

void AddIngestMethods(StreamParts& parts, WorkPool& unary_pool, MethodTable& table);

// Tail calls wait on `tail_pool`, and stop waiting once `closing` is set.
void AddQueryMethods(const QueryParts& parts, WorkPool& pool, WorkPool& tail_pool,
                     const std::atomic<bool>& closing, MethodTable& table);

// Changes go to `write_pool`, so that no query can delay a stop.
void AddRunMethods(const QueryParts& parts, RunWatch& watch, Sealer& sealer, WorkPool& read_pool,
                   WorkPool& write_pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_SERVICES_H_
