#ifndef OUTFEED_SERVER_SERVICES_DECODE_SERVICE_H_
#define OUTFEED_SERVER_SERVICES_DECODE_SERVICE_H_

#include "decoder/service/decode_service.h"
#include "server/base/work_pool.h"
#include "server/services/method_table.h"

namespace outfeed {

// Adds every method of decode.proto. All work is done on `pool`, which must outlive the calls.
// The table keeps a copy of `service`.
void AddDecodeMethods(const ctc::DecodeService& service, WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_DECODE_SERVICE_H_
