#ifndef OUTFEED_SERVER_DECODE_DECODE_METHODS_H_
#define OUTFEED_SERVER_DECODE_DECODE_METHODS_H_

#include "decoder/service/decode_service.h"
#include "server/api/method_table.h"
#include "server/api/work_pool.h"

namespace outfeed {

// Adds every method of decode.proto. All work is done on `pool`, which must outlive the calls.
// The table keeps a copy of `service`.
void AddDecodeMethods(const ctc::DecodeService& service, WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_DECODE_DECODE_METHODS_H_
