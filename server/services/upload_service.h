#ifndef OUTFEED_SERVER_SERVICES_UPLOAD_SERVICE_H_
#define OUTFEED_SERVER_SERVICES_UPLOAD_SERVICE_H_

#include "server/base/work_pool.h"
#include "server/services/method_table.h"

namespace outfeed {

// Adds every method of upload.proto. All work is done on `pool`, which must outlive the calls.
void AddUploadMethods(WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_UPLOAD_SERVICE_H_
