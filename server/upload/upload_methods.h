#ifndef OUTFEED_SERVER_UPLOAD_UPLOAD_METHODS_H_
#define OUTFEED_SERVER_UPLOAD_UPLOAD_METHODS_H_

#include "server/api/method_table.h"
#include "server/api/work_pool.h"

namespace outfeed {

// Adds every method of upload.proto. All work is done on `pool`, which must outlive the calls.
void AddUploadMethods(WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_UPLOAD_UPLOAD_METHODS_H_
